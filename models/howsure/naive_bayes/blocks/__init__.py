"""The blocks that `features` can name. Their order here is that of a row's evidence."""

from howsure.naive_bayes.blocks import categorical, count, gaussian, text
from howsure.naive_bayes.blocks.base import Block

BLOCKS: dict[str, type[Block]] = {
    "gaussian": gaussian.Gaussian,
    "count": count.Count,
    "categorical": categorical.Categorical,
    "text": text.Text,
}


def block_for(kind: str) -> type[Block]:
    """A column of dates is modelled as numbers of days."""
    return BLOCKS["gaussian" if kind == "date" else kind]
