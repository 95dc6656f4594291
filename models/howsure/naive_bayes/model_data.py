"""The data of Naive Bayes' two PyMC models, as plain arrays."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from howsure.inference.model_data import ModelData
from howsure.naive_bayes.blocks.added import Added
from howsure.naive_bayes.blocks.base import Block
from howsure.naive_bayes.spec import Spec

_MOST_REPEATED_ROWS = 10_000_000  # a weighted row is repeated as often as it stands for


def statistics_data(blocks: list[Block]) -> ModelData:
    return ModelData.joined(block.statistics_data() for block in blocks)


def variable_names(spec: Spec) -> Iterator[tuple[str, Block, int]]:
    """Each term's observed variable, such as x1_island, with its block and its position there."""
    position = {name: j for j, name in enumerate(spec.tally.empty_cells)}
    for block in spec.blocks:
        for term, (name, columns) in enumerate(block.terms.items()):
            yield f"x{position[columns[0]]}_{''.join(c if c.isalnum() else '_' for c in name)}", block, term


def rows_data(spec: Spec, frame: pd.DataFrame, labels: np.ndarray) -> ModelData:
    """The textbook blocks have counted every value, and the added ones none that is wild."""
    tame = dict(zip(spec.blocks, spec.encode(frame)))
    encoded = {block: data if isinstance(block, Added) else block.encode(frame) for block, data in tame.items()}
    cells = [block.cells_data(name, encoded[block], term) for name, block, term in variable_names(spec)]
    return ModelData.joined([ModelData(observed={"y": (("row",), labels)}), *cells])


def training_data(spec: Spec) -> ModelData | None:
    """None unless the fit holds every row, with whole weights."""
    tally = spec.tally
    weights = tally.marks["weight"].to_numpy()
    if len(weights) < tally.rows_used or (weights % 1).any() or weights.sum() > _MOST_REPEATED_ROWS:
        return None
    rows = np.repeat(np.arange(len(weights)), weights.astype(int))
    return rows_data(spec, tally.sample.iloc[rows], tally.marks["label"].to_numpy()[rows])
