"""What an answer needs of a fit: its response to the inputs, drawn jointly at any rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from howsure.core.arithmetic import unit_positions
from howsure.core.errors import InputError
from howsure.core.names import column_name
from howsure.core.settings import Settings

_MOST_ROWS = 20_000  # that percentiles are taken from


def in_own_order(X: pd.DataFrame, y: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """Rows of one case each, sorted by the target, so that evenly spaced ones stand for all in any order."""
    order = np.lexsort((*(X[name].rank().to_numpy() for name in X.columns[:30]), y))
    return X.iloc[order[unit_positions(weights[order], _MOST_ROWS)]].reset_index(drop=True)


@dataclass
class Surface(ABC):
    """A response is a regression's curve, or a class's probability."""

    X: pd.DataFrame  # from `in_own_order`, with numbers as floats, dates as dates and labels as text
    inputs: list[str]  # those of its columns that can be asked about
    classes: list[str] | None  # whose probabilities are the outputs. A curve is one output
    settings: Settings
    time_unit: pd.Timedelta

    @abstractmethod
    def means(self, X: pd.DataFrame) -> np.ndarray:
        """(rows, outputs)."""

    @abstractmethod
    def draws(self, blocks: Sequence[pd.DataFrame]) -> Iterator[np.ndarray]:
        """(rows, outputs, draws) for each block, joint within it."""

    def asked(self, inputs: Sequence[str | int] | str | None) -> list[str]:
        if inputs is None:
            return self.inputs
        return [column_name(name, self.inputs) for name in ([inputs] if isinstance(inputs, str) else inputs)]

    def some(self, most: int) -> pd.DataFrame:
        return self.X.iloc[unit_positions(np.ones(len(self.X)), most)].reset_index(drop=True)

    def is_label(self, name: str) -> bool:
        return self.X[name].dtype.kind not in "fM"

    def is_count(self, name: str) -> bool:
        """Whether the model takes only whole numbers for it."""
        return False

    def averaged(self, by_row: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(rows, draws) to draws of the average over the whole table, with the error of having taken only some rows."""
        if by_row.shape[1] == 1:
            return by_row.mean(axis=0)
        error = by_row.std(axis=0) * np.sqrt(max(1 / len(by_row) - 1 / len(self.X), 0))
        return by_row.mean(axis=0) + error * rng.standard_normal(len(error))

    def summary(self, draws: np.ndarray) -> dict[str, float]:
        lower, upper = np.quantile(draws, self.settings.tails)
        return {"mean": draws.mean(), "lower": lower, "upper": upper, "p_positive": np.mean(draws > 0)}

    def class_of(self, output: int) -> dict[str, str]:
        return {} if self.classes is None else {"class": self.classes[output]}


def one_row(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    if len(frame) != 1:
        raise InputError(f"{name} must be one row, such as a dict, but it has {len(frame)}.")
    return frame
