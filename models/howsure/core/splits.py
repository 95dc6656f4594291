"""Ways to hold rows out: one by one, in whole groups, or after a point in time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from howsure.core.streams import Stream

FOLDS, LEAST_GROUPS = 5, 3


@dataclass(frozen=True)
class Splits:
    parts: list[tuple[np.ndarray, np.ndarray]]  # the weight that each fold keeps of every row, and that it scores
    words: str
    clusters: list[np.ndarray] | None = None  # for each fold, the same number for rows whose errors go together


def by_rows(weights: np.ndarray, strata: np.ndarray, folds: int, rng: np.random.Generator) -> Splits:
    """A row's copies are dealt round the folds, stratum by stratum."""
    order = np.lexsort((rng.random(len(weights)), strata))
    copies = np.ceil(weights[order])
    first = np.cumsum(copies) - copies
    parts = []
    for fold in range(folds):
        dealt = (first + copies - 1 - fold) // folds - (first - 1 - fold) // folds
        held = np.zeros(len(weights))
        held[order] = dealt * weights[order] / copies
        if held.any():
            parts.append((weights - held, held))
    return Splits(parts, f"{len(parts)}-fold cross-validation")


def by_groups(weights: np.ndarray, strata: np.ndarray, folds: int, groups: pd.Series) -> Splits:
    """Groups are dealt round by their heaviest stratum. Neither a seed nor the order of the rows changes the folds."""
    codes, cells = pd.factorize(groups, sort=True)[0], int(strata.max()) + 1
    totals = np.bincount(codes * cells + strata, weights, (codes.max() + 1) * cells).reshape(-1, cells)
    heaviest, present = pd.factorize(totals.argmax(axis=1))[0], totals.any(axis=1)
    order = np.lexsort((Stream.CHOOSING.same_for_all().random(len(totals)), heaviest, ~present))
    places = np.argsort(order)[codes] % folds
    parts = [(weights * (places != fold), weights * (places == fold)) for fold in range(min(folds, int(present.sum())))]
    return Splits(parts, f"{len(parts)} folds that leave out whole groups of {groups.name}", [codes] * len(parts))


def by_origin(times: np.ndarray, horizon: int, folds: int) -> Splits:
    """Each fold keeps the past of one origin and scores the `horizon` steps after it. Half the steps are kept."""
    steps = np.searchsorted(distinct := np.unique(times[~np.isnan(times)]), times)
    last = len(distinct) - horizon
    spacing = int(np.clip((last - len(distinct) // 2) // (folds - 1), 1, horizon))
    origins = [origin for origin in last - spacing * np.arange(folds)[::-1] if origin >= len(distinct) / 2]
    parts = [(1.0 * (steps < origin), 1.0 * ((origin <= steps) & (steps < origin + horizon))) for origin in origins]
    words = f"{len(parts)} rolling origins, each forecasting {horizon} steps from its own past,"
    return Splits(parts, words, [np.full(len(times), origin // horizon) for origin in origins])
