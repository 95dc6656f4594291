"""The rows that a tally holds, dealt into folds or thinned. A row of weight 3 is treated like three rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from howsure.core.arithmetic import ranks_within
from howsure.core.splits import by_groups
from howsure.core.streams import Stream
from howsure.naive_bayes.blocks.coding import lengths
from howsure.naive_bayes.tally import Tally

MOST_ROWS = 5000  # that weights are fitted on
_MOST_CASES = 50_000
_SORTED_COLUMNS = 30


def in_fixed_order(tally: Tally, kinds: Mapping[str, str]) -> Tally:
    """With a small pool sorted by its cells, so that the order of the user's rows decides nothing."""
    if len(tally.pool) > MOST_ROWS:
        return tally
    # A text is saved as a bag of words, and must sort as it did before.
    names = list(kinds)[:_SORTED_COLUMNS]
    keys = [lengths(tally.pool[name]) if kinds[name] == "text" else tally.pool[name].rank() for name in names]
    order = np.lexsort([tally.pool_marks["label"], *keys])
    pool, marks = (each.iloc[order].reset_index(drop=True) for each in (tally.pool, tally.pool_marks))
    return replace(tally, pool=pool, pool_marks=marks)


def cases(weights: np.ndarray) -> np.ndarray:
    """Each row's position as often as it stands for. Large weights are scaled down, but no row is lost."""
    return np.repeat(np.arange(len(weights)), np.ceil(weights * min(1, _MOST_CASES / weights.sum())).astype(int))


def folds(tally: Tally, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The weight that each fold keeps of every row, and the weight that it holds out. No seed changes them."""
    weights, labels = (tally.pool_marks[name].to_numpy() for name in ("weight", "label"))
    if tally.group is not None:
        yield from by_groups(weights, labels, count, tally.pool[tally.group]).parts
        return
    rows = cases(weights)
    # Each class is dealt round from the fold of its first row, so that the classes' names decide nothing.
    _, first, own = np.unique(labels[rows], return_index=True, return_inverse=True)
    places = (first[own] + ranks_within(own, Stream.CHOOSING.same_for_all().random(len(rows)))) % count
    copies = np.bincount(rows, minlength=len(weights))
    for fold in range(count):
        held = np.bincount(rows[places == fold], minlength=len(weights))
        yield weights * (copies - held) / copies.clip(1), weights * held / copies.clip(1)


@dataclass(frozen=True)
class Picked:
    rows: np.ndarray
    weights: np.ndarray  # which restore the classes' shares


def picked(tally: Tally, weights: np.ndarray, most: int) -> Picked:
    """At most `most` of the rows that have some of these weights, as evenly from the classes as they allow."""
    labels, keys, own = (tally.pool_marks[name].to_numpy() for name in ("label", "key", "weight"))
    rows = np.flatnonzero(weights > 0)
    if len(rows) > most:
        rows = rows[np.lexsort((keys[rows], ranks_within(labels[rows], keys[rows])))[:most]]
    classes = len(tally.classes)
    pooled, given = (np.bincount(labels, each, classes) for each in (own, weights))
    taken = np.bincount(labels[rows], weights[rows], classes)
    seen, factors = taken > 0, np.ones(classes)
    factors[seen] = tally.weights[seen] / pooled[seen] * given[seen] / taken[seen]
    # A table of large counts tells as much as the table of rows that it stands for, which would have been thinned.
    factors *= min(1, MOST_ROWS / taken.sum()) / np.exp(np.log(factors[seen]).mean())
    return Picked(rows, weights[rows] * factors[labels[rows]])
