"""Checks that read each row's prediction from the other rows."""

from typing import TYPE_CHECKING

import numpy as np

from howsure.core.finding import SIGNIFICANT, Finding, Picture, judged
from howsure.core.streams import Stream
from howsure.core.wording import count, either, number, p_value
from howsure.figures import replication
from howsure.gp import plots
from howsure.gp.checks import forecasts
from howsure.gp.checks.choices import (
    bounds_advice,
    count_advice,
    known_noise_advice,
    noise_advice,
    student_advice,
    transform_advice,
)
from howsure.gp.checks.observation import is_discounted
from howsure.gp.observations.student import Student
from howsure.inference.space import as_theta, log_prior
from howsure.inference.surprises import replication_problems, replication_text

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess

_REPLICATES = 1000  # enough to place a statistic beyond one in 200 of them
_WILD_SHARE = 0.01
_PIT_GAP = 0.05  # with many rows, a smaller departure from uniform is clear but harmless
_USEFUL = 0.99  # of the target's sd: a held-out error above this is no gain
_MOVED = 0.2  # of a prediction's sd


def posterior_predictive(fit: "GaussianProcess") -> Finding:
    held, rng = fit._conditionals(), fit.settings_.rng(Stream.POSTERIOR_CHECK)
    sets = [held.belief.draw_each(rng)]
    while len(sets) * len(sets[0]) < _REPLICATES:
        sets.append(held.belief.draw_each(rng))
    simulated = rng.permutation(np.vstack(sets))[:_REPLICATES].T
    ends = np.array([-np.inf, np.inf])
    if isinstance(fit.spec_.observation, Student):  # its wildest values would decide every statistic
        ends = np.quantile(simulated, [_WILD_SHARE, 1 - _WILD_SHARE], axis=1)
    problems = replication_problems(held.y.clip(*ends), simulated.T.clip(*ends).T)
    advice = "Try another --kernel or --mean."
    if len(np.unique(held.y)) == 2:
        advice = "A target with two values is a class: use howsure classify."
    elif problems.keys() & {"steps", "negatives", "skew"}:
        advice = either(count_advice(fit), transform_advice(fit), bounds_advice(fit), "try another --kernel")
    elif "tails" in problems:
        advice = either(student_advice(fit), "check the rows with the largest errors")
    caption = (
        "Each thin line is one simulated data set, each row given the others. The data's line should run among them."
    )
    picture = Picture(
        lambda: replication.replicates(held.y, simulated[:, :30], fit.table_.target, fit.settings_.label),
        "Cumulative distributions",
        caption,
    )
    return judged("posterior predictive", not problems, replication_text(problems), advice, figures=[picture])


def performance(fit: "GaussianProcess") -> Finding:
    if fit.spec_.is_series:
        return forecasts.performance(fit)
    loo = fit.loo()
    baseline, rows = float(loo.table["observed"].std()), count(len(loo.table), "row")
    rows = f"a sample of {rows}" if len(loo.table) < loo.total_rows else rows
    how = (
        f"Holding out {rows} in whole groups of {fit._review.group}"
        if loo.folds
        else f"Leaving out each of {rows} in turn"
    )
    text = (
        f"{how}, the typical error (RMSE) is {number(loo.rmse)}, against "
        f"{number(baseline)} for always predicting the mean. The {fit.settings_.ci_prob:.0%} intervals hold "
        f"{loo.coverage:.0%} of those rows.{loo.caveats}"
    )
    kept = loo.table[~is_discounted(fit)[loo.table.index]]
    error, baseline = np.sqrt(np.mean((kept["observed"] - kept["mean"]) ** 2)), kept["observed"].std()
    if len(kept) < len(loo.table):
        text += f" Without the discounted rows, the RMSE is {number(error)} against {number(baseline)}."
    elpd, se = (number(value, 5 * loo.se) for value in (loo.elpd, loo.se))
    text += f"\n\nThe expected log predictive density is {elpd} \u00b1 {se}."
    advice = "The fit is no better than a flat line. Add informative inputs or rows, or try another --kernel."
    return judged("held-out performance", error < _USEFUL * baseline, text, advice)


def calibration(fit: "GaussianProcess") -> Finding:
    from arviz_stats.base import array_stats

    loo = fit.loo(groups=False)
    pit = np.sort(loo.table["pit"].to_numpy()).clip(1e-12, 1 - 1e-12)
    p = float(array_stats.uniformity_test(pit)[0])
    gap = float(np.abs(pit - (np.arange(len(pit)) + 0.5) / len(pit)).max())
    is_good = p >= SIGNIFICANT or gap < _PIT_GAP
    text = f"Held-out values fall {'about' if is_good else 'not'} where their predictive distributions say they should "
    text += f"(LOO-PIT is at most {gap:.2f} from uniform; ArviZ's test gives {p_value(p)})."
    if fit.spec_.is_series:
        text += " Each is predicted from both its past and its future, so this checks the noise and not the forecasts."
    caption = (
        "Left: points near the diagonal are well predicted. Right: the line should stay within the grey 99% pointwise "
        "band. Above and then below zero means intervals too wide for most rows; the reverse, too narrow."
    )
    picture = Picture(
        lambda: plots.loo_pit(loo, fit.settings_.label), "Held-out predictions and their calibration", caption
    )
    ways = (way(fit) for way in (transform_advice, noise_advice, student_advice, known_noise_advice))
    remedies = either(*ways, "check the rows with the largest errors")
    advice = f"The noise probably does not have the shape that the model gives it. {remedies}"
    if is_discounted(fit).any():
        advice = "Wild rows make the tails heavier than the other rows need. Mend or drop the discounted rows."
    return judged("calibration", is_good, text, advice, figures=[picture])


def prediction_sensitivity(fit: "GaussianProcess") -> Finding | None:
    """Reweight the draws to a prior raised to 1/2 and to 2, and see how the held-out predictions move."""
    if fit.draws_.is_point:
        return None
    held = fit._conditionals()
    density = log_prior(fit.spec_.parameters, as_theta(fit.draws_.subset(held.most_draws)))
    mean, sd = held.belief.mean(), held.belief.sd()
    shift = stretch = 0.0
    for power in (0.5, 2):
        weights = np.exp((power - 1) * density - np.max((power - 1) * density)).clip(1e-300)
        weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
        other = held.belief.weighted(np.log(weights / weights.sum())[:, None])
        shift = max(shift, float(np.mean(np.abs(other.mean() - mean) / sd)))
        stretch = max(stretch, float(np.mean(np.abs(other.sd() / sd - 1))))
    text = (
        f"With priors half or twice as strong, predicted means move by {shift:.0%} of their sd on "
        f"average, and the sds by {stretch:.0%}."
    )
    return judged("sensitivity of predictions", max(shift, stretch) < _MOVED, text, fit._review.sensitivity_advice)
