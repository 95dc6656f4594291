"""The words and levels that most surely point to one class."""

import numpy as np
import pandas as pd
from scipy.special import polygamma, psi

from howsure.core.arithmetic import ranks_within
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.naive_bayes.blocks.dirichlet import Dirichlet
from howsure.naive_bayes.spec import Spec

_DRAWS = 1000
_COLUMNS = ["column", "level", "class", "count", "log_ratio", "lower", "upper"]


def _listed(block: Dirichlet, spec: Spec, most: int, settings: Settings) -> pd.DataFrame:
    """Each class's likeliest `most`, by a Normal approximation, with their figures from exact Beta draws."""
    a, sums = block.posterior.clip(1e-9), block.sums[:, block.owner].clip(2e-9)
    others, other_sums = (each.sum(axis=0) - each for each in (a, sums))
    centre = psi(a) - psi(sums) - psi(others) + psi(other_sums)
    bound = centre - 2 * np.sqrt(polygamma(1, a) + polygamma(1, others))
    k, rough = bound.argmax(axis=0), bound.max(axis=0)
    levels = np.flatnonzero(ranks_within(k, -rough) < 2 * most / len(a) + 5)
    rng, names, rows = settings.rng(Stream.TELLING), [level for own in block.levels for level in own], []
    for j in levels:
        p = block.posterior[None, :, j] / sums[:, j]
        if not settings.is_point:
            p = rng.beta(a[:, j], (sums[:, j] - a[:, j]).clip(1e-9), (_DRAWS, len(a))).clip(1e-300)
        shares = np.where(np.arange(len(a)) == k[j], 0, spec.tally.weights + 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.log(p[:, k[j]]) - np.log(p @ shares / shares.sum())
        figures = np.full(3, ratio[0]) if settings.is_point else np.quantile(ratio, [0.5, *settings.tails])
        rows.append((block.columns[block.owner[j]], names[j], spec.classes[k[j]], block.counts[k[j], j], *figures))
    return pd.DataFrame(rows, columns=_COLUMNS)


def telling(spec: Spec, most: int, settings: Settings) -> pd.DataFrame:
    parts = [_listed(block, spec, most, settings) for block in spec.blocks if isinstance(block, Dirichlet)]
    table = pd.concat(parts) if parts else pd.DataFrame(columns=_COLUMNS)
    table = table[table["log_ratio"] > 0].sort_values(["lower", "count"], ascending=False, kind="stable")
    turns = table.groupby("class").cumcount().to_numpy()
    table = table.iloc[np.argsort(turns, kind="stable")[:most]].sort_values("class", kind="stable")
    return table.set_index(["column", "level"])
