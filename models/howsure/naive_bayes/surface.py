"""Class probabilities as a surface that answers questions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from howsure.answers.surface import Surface
from howsure.core.parallel import chunks
from howsure.naive_bayes.prediction import Predictor
from howsure.naive_bayes.spec import Spec
from howsure.tables import frames

_MOST_CLASSES = 10  # the largest, unless another is asked for
_HELD_CELLS = 20_000  # rows times classes


def typed(frame: pd.DataFrame, kinds: dict[str, str]) -> pd.DataFrame:
    """A tally holds dates as days, and a column of 0 and 1 as numbers."""
    columns = {}
    for name, kind in kinds.items():
        if kind in ("categorical", "text"):
            codes, levels = frames.factorize(frame[name])
            columns[name] = pd.array(levels, dtype="str").take(codes, allow_fill=True)
        else:
            x = frames.as_numbers(frame[name])
            columns[name] = frames.EPOCH + pd.to_timedelta((x * 86400).round(), unit="s") if kind == "date" else x
    return pd.DataFrame(columns, index=range(len(frame)))


def usual_outputs(spec: Spec) -> list[int]:
    return [1] if len(spec.classes) == 2 else sorted(np.argsort(-spec.tally.weights, kind="stable")[:_MOST_CLASSES])


@dataclass
class Probabilities(Surface):
    predictor: Predictor
    outputs: list[int]

    def is_count(self, name: str) -> bool:
        return self.predictor.spec.kinds[name] == "count"

    def means(self, X: pd.DataFrame) -> np.ndarray:
        return np.exp(self.predictor.log_proba(X)[:, self.outputs])

    def draws(self, blocks: Sequence[pd.DataFrame]) -> Iterator[np.ndarray]:
        for part in chunks(len(blocks), _HELD_CELLS / len(self.outputs) / max(map(len, blocks))) if blocks else ():
            drawn = self.predictor.over_draws(pd.concat(blocks[part], ignore_index=True), lambda p: p[:, self.outputs])
            yield from np.split(np.concatenate(drawn), np.cumsum([len(block) for block in blocks[part]])[:-1])
