"""The spanning tree of the pairs of columns that depend most on each other within the classes (Chow and Liu)."""

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from howsure.naive_bayes.statistics import Labelled

_CLEAR = 5.0  # nats of mutual information, beyond what chance gives


def _information(cells: np.ndarray, sizes: list[int], rows: Labelled) -> np.ndarray:
    """Each pair's log likelihood ratio against independence within the classes, less half its degrees of freedom."""
    starts = np.cumsum([0, *sizes[:-1]])
    indicators = np.zeros((len(cells), sum(sizes) + 1), dtype=np.float32)
    np.put_along_axis(indicators, np.where(cells < 0, -1, cells + starts), 1, axis=1)

    def by_column(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts, axis=0)

    found = np.zeros((len(sizes), len(sizes)))
    for k in np.unique(rows.labels):
        own = indicators[rows.labels == k, :-1]
        counts = ((own.T * rows.weights[rows.labels == k].astype(np.float32)) @ own).astype(float)
        margins = by_column(counts).T  # each cell's count where a second column is filled
        totals, apart = by_column(margins), by_column(xlogy(margins, margins))
        degrees = (by_column((margins > 0).astype(int)) - 1).clip(0)
        found += by_column(by_column(xlogy(counts, counts)).T) + xlogy(totals, totals) - apart - apart.T
        found -= degrees * degrees.T / 2
    return found


def dependent_pairs(cells: np.ndarray, sizes: list[int], rows: Labelled) -> list[tuple[int, int]]:
    """(child, parent) positions among (n, columns) cells, which form a forest."""
    from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

    information = np.triu(_information(cells, sizes, rows), 1).round(6)
    tree = minimum_spanning_tree(sparse.csr_array(np.where(information > _CLEAR, -information, 0)))
    pairs = []
    for root in np.unique(connected_components(tree, directed=False)[1], return_index=True)[1]:
        order, parents = breadth_first_order(tree, root, directed=False)
        pairs += [(int(child), int(parents[child])) for child in order[1:]]
    return pairs
