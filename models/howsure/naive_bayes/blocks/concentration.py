"""Dirichlet priors that the counts choose: centred on the shares of all classes together, with a learned strength."""

from dataclasses import dataclass

import numpy as np

_ROWS_A_CELL = np.geomspace(0.01, 1000, 21)  # the strengths that are tried
LEAST_ROWS_A_CELL = 0.09  # for all but words: with less, one empty cell of a table could rule out a class
_SMOOTHING = 0.5  # of the pooled shares, so that an unseen cell keeps some


@dataclass(frozen=True)
class Pooled:
    """A Dirichlet prior worth `strength` rows. Counts have the classes first and the cells last."""

    strength: float

    def per_count(self, counts: np.ndarray) -> np.ndarray:
        """What each row has added to the prior of its own cell. Leaving the row out must take that back too."""
        return self.strength / (counts.sum(axis=0) + _SMOOTHING).sum(axis=-1, keepdims=True)

    def alpha(self, counts: np.ndarray) -> np.ndarray:
        return self.per_count(counts) * (counts.sum(axis=0) + _SMOOTHING)

    def __str__(self) -> str:
        return f"Dirichlet(a={self.strength:.3g} \u00d7 the shares of all classes together)"


def learned_strength(counts: np.ndarray, least: float = 0.0, drops_unseen: bool = False) -> tuple[float, float]:
    """The strength that best predicts each count from the others, and by how many nats it beats the pooled shares.

    `least` is the weakest prior allowed, in rows for each cell. If a cell that no other row has is no evidence, as with
    levels and words, it is not predicted here either.
    """
    pooled = counts.sum(axis=0) + _SMOOTHING
    seen = np.nonzero(counts * (counts.sum(axis=0) > 1) if drops_unseen else counts)
    count, one = counts[seen], np.minimum(counts[seen], 1)
    total = counts.sum(axis=-1)[seen[:-1]] - one
    centre = (pooled[seen[1:]] - one) / (pooled.sum(axis=-1)[seen[1:-1]] - one)
    strengths = counts.shape[-1] * _ROWS_A_CELL[least <= _ROWS_A_CELL]
    gains = np.log(((count - one) / centre + strengths[:, None]) / (total + strengths[:, None])) @ count
    return float(strengths[gains.argmax()]), float(gains.max())
