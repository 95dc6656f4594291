"""Whether the held-out residuals are of one size, and Normal."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri

from howsure.core.errors import listed
from howsure.core.finding import SIGNIFICANT, Finding, Picture, judged
from howsure.core.wording import either
from howsure.gp import plots
from howsure.gp.checks.choices import known_noise_advice, noise_advice, student_advice, transform_advice
from howsure.gp.checks.observation import is_discounted

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess

LEAST_ROWS = 20
_UNEVEN, _HEAVY = 1.5, 1.0  # a ratio of sds and an excess kurtosis: below these, intervals are hardly affected


def standard_residuals(fit: "GaussianProcess") -> pd.Series:
    """Only a Normal prediction has one sd to measure in. Otherwise they are Normal scores of the PIT."""
    table = fit.loo(groups=False).table
    if fit.spec_.observation.has_the_curves_mean and not fit.spec_.observation.hidden:
        return (table["observed"] - table["mean"]) / table["sd"]
    return ndtri(table["pit"].clip(1e-12, 1 - 1e-12))


def _unevenness(sizes: pd.Series, column: pd.Series) -> tuple[float, float] | None:
    """Over a column's levels or fifths: the p-value that the sizes differ, and the ratio of the extremes."""
    from scipy.stats import kruskal

    bins = pd.qcut(column.rank(), min(5, len(sizes) // 10), duplicates="drop") if column.dtype.kind in "fiM" else column
    groups = [group for _, group in sizes.groupby(bins, observed=True) if len(group) >= 5]
    if len(groups) < 2:
        return None
    typical = [np.sqrt(np.mean(group**2)) for group in groups]
    return kruskal(*groups).pvalue, max(typical) / min(typical)


def residuals(fit: "GaussianProcess") -> Finding:
    from scipy import stats

    z, spec = standard_residuals(fit), fit.spec_
    if len(z) < LEAST_ROWS:
        return Finding(
            "residuals", "not applicable", f"Fewer than {LEAST_ROWS} rows cannot show changing noise or heavy tails."
        )
    X = spec.inputs.decode(fit._conditionals().X).set_axis(z.index)
    sides = {str(name): column for name, column in X.items()} | {
        "held-out prediction": fit.loo(groups=False).table["mean"]
    }
    found = {name: result for name, column in sides.items() if (result := _unevenness(z.abs(), column))}
    uneven = {name: ratio for name, (p, ratio) in found.items() if p * len(sides) < SIGNIFICANT and ratio > _UNEVEN}
    worst = max(uneven, key=uneven.__getitem__) if uneven else min(found, key=found.__getitem__, default=X.columns[0])
    problems, advice = [], []
    if uneven:
        problems.append(
            f"The noise changes with {worst}: residuals are {uneven[worst]:.1f} times larger in some ranges than in "
            "others. Intervals are too wide in the calm ranges and too narrow in the noisy ones."
        )
        last = "check the known noise's column" if spec.rows.known.any() else "look for an input that explains it"
        advice.append(either(noise_advice(fit), transform_advice(fit), known_noise_advice(fit) or last))
    kept = z.mask(is_discounted(fit)[z.index], 0)  # the discounted rows have their own finding
    if (excess := stats.kurtosis(kept)) > _HEAVY and stats.kurtosistest(
        kept, alternative="greater"
    ).pvalue < SIGNIFICANT:
        rows = listed(z.abs().nlargest(3).index + 1)
        problems.append(
            f"The residuals have heavy tails (excess kurtosis {excess:.1f}); the largest are in rows {rows}."
        )
        is_rough = any((factor.leaf.smoothness or np.inf) < 2 for factor in spec.covariance.factors)
        advice.append(
            either(
                "check the rows with the largest residuals for errors",
                student_advice(fit),
                None if is_rough else "try --kernel matern32",
            )
        )
    caption = (
        "Held-out residuals in sds. About 95% should lie in the grey band, evenly from left to "
        "right; on the right, along the line."
    )
    shown = {name: sides[name] for name in (worst, "held-out prediction")}
    picture = Picture(
        lambda: plots.residuals(z.to_numpy(), shown, fit.settings_.label), "Scatter plots of residuals", caption
    )
    text = (
        " ".join(problems)
        or "Beside the noise that the model expects, the residuals are even in size, with no heavy tails."
    )
    return judged("residuals", not problems, text, " ".join(advice), figures=[picture])
