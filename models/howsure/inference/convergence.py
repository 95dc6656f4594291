"""ArviZ's convergence statistics, and the verdict they give."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from howsure.core.arithmetic import sorted_quantiles
from howsure.core.draws import Draws

# (warn, fail). The first of each pair is the advice of Vehtari et al. 2021 and, for E-BFMI, ArviZ's default.
R_HAT = (1.01, 1.05)
ESS = (400, 100)
BFMI = (0.3, 0.2)
DIVERGENT_SHARE = DEEP_SHARE = 0.01
PARETO_K = 0.7
# Exact draws are independent by construction, so a spread of this many elements stands for all.
EXACT_ELEMENTS = 100


def statistics(draws: Draws, tails: tuple[float, float]) -> pd.DataFrame:
    """Rank R-hat, bulk and tail ESS and the mean's Monte Carlo error, for free elements, indexed by position."""
    positions = np.flatnonzero(draws.free_mask() & (not draws.is_point))
    if draws.route == "exact" and len(positions) > EXACT_ELEMENTS:
        positions = positions[np.linspace(0, len(positions) - 1, EXACT_ELEMENTS).astype(int)]
    table = pd.DataFrame(index=positions, columns=["ess_bulk", "ess_tail", "r_hat", "mcse_mean"], dtype=float)
    chains, length = draws.shape
    if not len(positions) or length < 4:
        return table
    from arviz_stats.base import array_stats

    x = np.moveaxis(draws.matrix()[..., positions], -1, 0)
    spread = x.std(axis=(1, 2), keepdims=True)
    usable = np.isfinite(spread[:, 0, 0]) & (np.ptp(x, axis=(1, 2)) > 0)
    if usable.any():
        # ArviZ takes a range below 1e-15 for a constant, whatever the unit.
        x = (x[usable] - x[usable].mean(axis=(1, 2), keepdims=True)) / spread[usable]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            table.loc[usable, "ess_bulk"] = array_stats.ess(x, method="bulk")
            table.loc[usable, "ess_tail"] = array_stats.ess(x, method="tail", prob=tails)
            halves = x if chains > 1 else x[..., : length // 2 * 2].reshape(len(x), 2, -1)
            table.loc[usable, "r_hat"] = array_stats.rhat(halves) if halves.shape[-1] >= 4 else np.nan
            table.loc[usable, "mcse_mean"] = array_stats.mcse(x) * spread[usable, 0, 0]
    return table


@dataclass
class Convergence:
    verdict: str
    problems: list[str]
    figures: dict[str, float]
    table: pd.DataFrame


def judge(draws: Draws, tails: tuple[float, float]) -> Convergence:
    """Tail ESS is taken at `tails`, the quantiles that the fit reports. A sampler and its fit ask the same twice."""
    if tails not in draws.verdicts:
        draws.verdicts[tails] = _judged(draws, tails)
    return draws.verdicts[tails]


def _judged(draws: Draws, tails: tuple[float, float]) -> Convergence:
    table = statistics(draws, tails)
    if draws.is_point or table.empty:
        return Convergence("not applicable", [], {}, table)
    labels = draws.labels()
    found: list[tuple[str, bool]] = []
    figures = {}
    if (broken := table.isna().any(axis=1)).any():
        found.append((f"the statistics of {labels[table.index[broken.argmax()]]} cannot be computed", True))
    if not broken.all():
        figures["r_hat"] = worst = table["r_hat"].max()
        if worst > R_HAT[0]:
            label = labels[int(table["r_hat"].idxmax())]
            found.append((f"R-hat of {label} is {worst:.3f}, above {R_HAT[0]}", worst > R_HAT[1]))
        for column, name in (("ess_bulk", "bulk"), ("ess_tail", "tail")):
            figures[column] = worst = table[column].min()
            if worst < ESS[0]:
                label = labels[int(table[column].idxmin())]
                found.append((f"{name} ESS of {label} is {worst:.0f}, below {ESS[0]}", worst < ESS[1]))
    if draws.pareto_k is not None:
        figures["pareto_k"] = draws.pareto_k
        if not draws.pareto_k <= PARETO_K:
            found.append((f"the sampler's weights have Pareto k {draws.pareto_k:.2f}, above {PARETO_K}", False))
    if "diverging" in draws.stats:
        found += _nuts_problems(draws.stats, figures)
    # Too few exact draws give rough intervals, but there is nothing to converge.
    failed = any(severe for _, severe in found) and not (draws.route == "exact" and np.isfinite(draws.matrix()).all())
    return Convergence("fail" if failed else "warn" if found else "pass", [text for text, _ in found], figures, table)


def combined(stages: list[Convergence]) -> Convergence:
    """The worst of a fit's stages."""
    verdict = max((stage.verdict for stage in stages), key=["not applicable", "pass", "warn", "fail"].index)
    figures: dict[str, float] = {}
    for name, value in (pair for stage in stages for pair in stage.figures.items()):
        figures[name] = (min if name in ("ess_bulk", "ess_tail", "bfmi") else max)(value, figures.get(name, value))
    return Convergence(verdict, [problem for stage in stages for problem in stage.problems], figures, stages[0].table)


def _nuts_problems(stats: dict[str, np.ndarray], figures: dict[str, float]) -> list[tuple[str, bool]]:
    from arviz_stats.base import array_stats

    found = []
    figures["divergences"] = diverged = int(stats["diverging"].sum())
    if diverged:
        found.append((f"{diverged} transitions diverged", stats["diverging"].mean() > DIVERGENT_SHARE))
    figures["at_max_depth"] = deep = int(np.sum(stats.get("reached_max_treedepth", 0)))
    if deep > DEEP_SHARE * stats["diverging"].size:
        found.append((f"{deep} transitions reached the maximum tree depth", False))
    if "energy" in stats and stats["energy"].shape[1] > 1:
        figures["bfmi"] = bfmi = float(np.min(array_stats.bfmi(stats["energy"])))
        if not bfmi >= BFMI[0]:
            found.append((f"E-BFMI is {bfmi:.2f}, below {BFMI[0]}", not bfmi >= BFMI[1]))
    return found


def summarise(draws: Draws, tails: tuple[float, float], convergence: Convergence) -> pd.DataFrame:
    """One row per element: mean, sd, equal-tailed interval, and ArviZ's statistics where they apply."""
    x = np.ascontiguousarray(draws.matrix().reshape(np.prod(draws.shape), -1).T)
    varies = draws.free_mask() & (x.shape[1] > 1)
    table = pd.DataFrame(
        {"mean": np.where(varies, x.mean(axis=1), x[:, 0]), "sd": np.nan, "lower": np.nan, "upper": np.nan}
    )
    if varies.any():
        x = np.sort(x[varies], axis=1)
        table.loc[varies, "sd"] = x.std(axis=1, ddof=1)
        table.loc[varies, ["lower", "upper"]] = sorted_quantiles(x, tails).T
    return table.join(convergence.table).set_axis(pd.Index(draws.labels(), name="parameter"))
