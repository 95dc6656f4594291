"""Empty inputs. Each borrows values from the training rows that are most like its own row in the other inputs."""

from dataclasses import replace

import numpy as np

from howsure.core.arithmetic import some_positions
from howsure.core.parallel import BATCH_CELLS, chunks
from howsure.core.streams import Stream
from howsure.gp.inputs import Inputs
from howsure.gp.rows import Rows

DONORS = 20  # enough to show the spread of a cell's likely values
_MOST_CANDIDATES = 2000
_UNRELATED = 1e3  # the distance between rows that have no filled input in common


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """scikit-learn's `nan_euclidean_distances`, whose import takes longer than a prediction."""
    has_a, has_b, a, b = 1.0 - np.isnan(a), 1.0 - np.isnan(b), np.nan_to_num(a), np.nan_to_num(b)
    squares, shared = np.maximum(a**2 @ has_b.T + has_a @ (b**2).T - 2 * a @ b.T, 0), has_a @ has_b.T
    return np.where(shared > 0, np.sqrt(squares * a.shape[1] / np.maximum(shared, 1)), _UNRELATED)


class Donors:
    """The training rows, which may have gaps of their own. Their order and their units do not matter."""

    def __init__(self, inputs: Inputs, X: np.ndarray) -> None:
        self.inputs, self.pools = inputs, []
        self.scale = np.concatenate([np.full(item.width, 0.5 if item.levels else item.sd) for item in inputs.items])
        rng, order = Stream.DONORS.same_for_all(), np.lexsort(X.T)
        for place in inputs.places:
            having = order[~np.isnan(X[order, place.start])]
            self.pools.append(X[rng.permutation(having[some_positions(len(having), _MOST_CANDIDATES, rng)])])

    def completions(self, X: np.ndarray) -> np.ndarray:
        """(DONORS, rows, columns): the rows with their gaps filled from the nearest donor, the second nearest..."""
        result = np.repeat(X[None], DONORS, axis=0)
        for place, pool in zip(self.inputs.places, self.pools):
            lacking = np.flatnonzero(np.isnan(X[:, place.start]))
            for part in chunks(len(lacking), BATCH_CELLS / len(pool)) if len(lacking) else ():
                distances = _distances(X[lacking[part]] / self.scale, pool / self.scale)
                distances = distances.round(5) + np.linspace(0, 1e-6, len(pool))
                nearest = np.argpartition(distances, min(DONORS, len(pool)) - 1, axis=1)
                result[:, lacking[part], place] = pool[nearest[:, np.arange(DONORS) % len(pool)].T, place]
        return result

    def filled(self, X: np.ndarray) -> np.ndarray:
        """With the donors' mean, or their commonest level, in each gap."""
        X, lacking = X.copy(), np.flatnonzero(np.isnan(X).any(axis=1))
        for part in chunks(len(lacking), BATCH_CELLS / (DONORS * X.shape[1])):
            own = X[lacking[part]]
            means = self.completions(own).mean(axis=0)
            for item, place in zip(self.inputs.items, self.inputs.places):
                if item.levels:
                    means[:, place] = item.indicators(means[:, place].round(9).argmax(axis=1))
            X[lacking[part]] = np.where(np.isnan(own), means, own)
        return X


def with_gaps_filled(inputs: Inputs, rows: Rows) -> Rows:
    if not inputs.gappy:
        return rows
    empty = np.isnan(rows.X[:, [inputs.places[j].start for j in inputs.gappy]])
    return replace(rows, X=Donors(inputs, rows.X).filled(rows.X), empty=empty)


def as_given(inputs: Inputs, rows: Rows) -> np.ndarray:
    """The training inputs with their gaps empty again."""
    X = rows.X.copy() if inputs.gappy else rows.X
    for j, empty in zip(inputs.gappy, rows.empty.T):
        X[empty, inputs.places[j]] = np.nan
    return X
