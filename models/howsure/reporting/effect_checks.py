"""Findings that say which inputs matter, and by how much."""

import pandas as pd

from howsure.core.finding import Check, Finding, Picture, Section
from howsure.core.wording import cell_text, interval, number
from howsure.figures.posterior import intervals
from howsure.figures.style import label
from howsure.fit import Fit
from howsure.reporting.contrast_checks import made_contrast
from howsure.review import POINTS

_TOLD, _CURVED = 3, 2.0  # an effect is called curved if its swing is this many times its size
_MOVE = ["from", "to", "class"]


def _sentence(fit: Fit, name: str, row: pd.Series) -> str:
    response = f"the probability of {row['class']}" if "class" in row else fit.table_.target
    move = f"{name} from {cell_text(row['from'])} to {cell_text(row['to'])}"
    if row["swing"] > _CURVED * max(abs(row["effect"]), row["upper"] - row["lower"]):
        return (
            f"Moving {move} swings {response} by about {number(row['swing'])} along the way, and changes it by "
            f"{interval(row, 'effect')} in all."
        )
    return f"Moving {move} changes {response} by {interval(row, 'effect')}."


def _is_clear(table: pd.DataFrame) -> pd.Series:
    return table["lower"] * table["upper"] > 0


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    names = [f"{name}: {cell_text(row['from'])} to {cell_text(row['to'])}" for name, row in table.iterrows()]
    if "class" in table and table["class"].nunique() > 1:
        names = [f"{name} ({own})" for name, own in zip(names, table["class"])]
    return table.set_axis(names)


def _axis(fit: Fit, table: pd.DataFrame) -> str:
    if "class" not in table:
        return f"change in {fit.table_.target}"
    return f"change in the probability of {table['class'].iloc[0] if table['class'].nunique() == 1 else 'the class'}"


def _picture(fit: Fit, table: pd.DataFrame, caption: str) -> Picture:
    words = f"{fit.settings_.ci_prob:.0%} interval"
    return Picture(
        lambda: intervals(_labelled(table), label(_axis(fit, table), 60), 0, words), "Each input's effect", caption
    )


def effects(fit: Fit) -> Finding | None:
    if (table := fit._review.effects).empty:
        return None
    told = table[_is_clear(table) | (table["swing"] > _CURVED * (table["upper"] - table["lower"]))].head(_TOLD)
    text = " ".join(_sentence(fit, name, row) for name, row in told.iterrows()) or "No input has a clear effect."
    text += (
        f"\n\nEach effect is averaged over the rows, with a {fit.settings_.ci_prob:.0%} interval. It is what the model "
        "predicts if that input alone were different, which need not be what changing it would cause."
    )
    caption = "Numbers move from their 10th to their 90th percentile, and labels between their most different levels."
    picture = _picture(fit, table.rename(columns={"effect": fit.settings_.label}), caption)
    shown = table.assign(**{end: table[end].map(cell_text) for end in ("from", "to")})
    note = (
        "The swing is the response's range along the way. It ranks the inputs, so that a curved effect is not missed."
    )
    return Finding("effects", "info", text, table=shown, table_note=note, figures=[picture])


def interactions(fit: Fit) -> Finding | None:
    if len(names := fit._review.effects.index[:4]) < 2:
        return None
    table = fit.interactions(list(names))
    if (clear := table[_is_clear(table)]).empty:
        return Finding("interactions", "info", "None of the strongest inputs clearly changes another's effect.")
    (name, other), row = clear.index[0], clear.iloc[0]
    text = f"The effect of {name} changes by {interval(row, 'effect')} as {other} makes its own move."
    note = "On a bounded or transformed scale, even inputs that add up there change each other's effects."
    return Finding("interactions", "info", text, table=clear, table_note=note)


def side_by_side(fit: Fit) -> Finding | None:
    if (contrast := made_contrast(fit)) is None or not (names := list(fit._review.effects.index[:6])):
        return None
    table = fit._review.by_method("full Bayes")._review.effects.reindex(names).dropna(subset="effect")
    table, move = table.rename(columns={"effect": "full Bayes"}), table.columns.intersection(_MOVE)
    for method in POINTS:
        other = contrast.fits[method].effects(names).reindex(table.index)
        table[method] = other["effect"].where((other[move] == table[move]).all(axis=1))
    caption = (
        "The line is full Bayes' interval. A point estimate has no mark where it ranks other levels or classes first."
    )
    text = "The strongest effects, by each method."
    return Finding("effects side by side", "info", text, figures=[_picture(fit, table, caption)])


CHECKS = [
    Check(Section.EFFECTS, "effects", effects, only_informs=True),
    Check(Section.EFFECTS, "interactions", interactions, only_informs=True),
    Check(Section.CONTRAST, "effects side by side", side_by_side, only_informs=True),
]
