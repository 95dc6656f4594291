"""The Gaussian process's own checks."""

from typing import Any

import numpy as np
import pandas as pd

from howsure.core.errors import listed
from howsure.core.finding import Finding, Picture, count, judged
from howsure.core.streams import Stream
from howsure.core.wording import number
from howsure.gp.prediction import prediction_draws
from howsure.gp.solvers.sizing import MEAN_TOLERANCE
from howsure.inference.space import as_theta, log_prior

_SIGNIFICANT = 0.01


def _some_rows(fit: Any, most: int) -> tuple[pd.DataFrame, pd.Series]:
    X, y = fit.training_rows()
    rows = np.sort(fit.settings_.rng(Stream.CHECKED_ROWS).permutation(len(X))[:most])
    return X.iloc[rows], y.iloc[rows]


def model(fit: Any) -> Finding:
    state = fit.state_
    text = f"A Gaussian process with the kernel {state.kernel}, a {state.mean} mean and Normal noise. "
    text += (
        "A length scale is how far an input must move for the curve to change much; the amplitude and "
        "the noise are sds of the target."
    )
    if dates := [item for item in state.inputs.items if item.kind == "date"]:
        text += (
            f" Length scales and periods of {listed(item.name for item in dates)} are in "
            f"{dates[0].unit}s (--time-unit)."
        )
    if state.mean == "linear":
        text += " The intercept is the mean at the inputs' averages."
    if fit.settings_.method == "mle":
        return Finding("model", "info", text + " Maximum likelihood uses no priors.")
    if not fit.draws_.is_point:
        text += (
            f" Predictions mix {min(prediction_draws(state), np.prod(fit.draws_.shape))} evenly spaced posterior draws."
        )
    note = f"Lower and upper enclose {fit.settings_.ci_prob:.0%} of each prior. Replace one with --prior."
    return Finding("model", "info", text, table=fit.prior_table(), table_note=note)


def approximation(fit: Any) -> Finding | None:
    state = fit.state_
    if state.approximation is None:
        return None
    accuracy = state.accuracy
    text = f"The posterior comes from {state.approximation}"
    text += ", chosen after smaller bases fell short. " if accuracy.enlargements else ". "
    text += (
        f"Trained on the same {accuracy.rows:,} rows as the exact GP, its means at other rows differ by "
        f"{accuracy.mean_error:.2%} of a new observation's sd (the tolerance is {MEAN_TOLERANCE:.0%}), and its "
        f"sds by {accuracy.sd_error:.2%}."
    )
    text += (
        "" if accuracy.settled else " The length scales were still shrinking at the largest basis, so detail is lost."
    )
    advice = "Use --approximation exact (with --method map if that is too slow), a smoother kernel, or fewer inputs."
    return judged("approximation", accuracy.is_good, text, advice)


def _surprises(y: np.ndarray, simulated: np.ndarray, statistics: dict[str, Any]) -> list[str]:
    """The statistics of the data that lie beyond nearly all of the simulated sets'."""
    shares = {name: np.mean(measure(simulated, axis=0) < measure(y, axis=0)) for name, measure in statistics.items()}
    return [name for name, share in shares.items() if min(share, 1 - share) < _SIGNIFICANT / 2]


def prior_predictive(fit: Any) -> Finding | None:
    from howsure import plots

    if fit.settings_.method == "mle":
        return None
    X, y = _some_rows(fit, 100)
    odd = _surprises(y.to_numpy(), fit.prior_predictive(X, 400), {"mean": np.mean, "spread": np.std})
    text = "Data simulated from the priors alone have means and spreads that include the real ones."
    if odd:
        text = f"The priors make the data's {' and '.join(odd)} very unlikely."
    caption = (
        "Curves that the model thought possible before it saw the target. They should be "
        "varied, and on the data's scale."
    )
    picture = Picture(plots.prior_curves(fit), "Grey curves drawn from the priors, behind the data", caption)
    advice = "Check the units of your --prior options, or leave them out for defaults that follow the data's scale."
    return judged("prior predictive", not odd, text, advice, figures=[picture])


def predictions(fit: Any, beside: Any) -> Finding:
    from howsure import plots

    inputs, level = fit.state_.inputs, f"{fit.settings_.ci_prob:.0%}"
    bands = f"The dark band holds the curve with {level} probability, and the light band a new observation."
    bands += (
        f" Dashed and dotted lines are {beside.settings_.label}'s mean and its band for the curve." if beside else ""
    )
    if len(inputs.items) == 1:
        pictures = [
            Picture(
                plots.curve(fit, beside),
                "The fitted curve with its bands and the data",
                bands + " Thin lines are possible curves.",
            )
        ]
    else:
        caption = (
            f"The target along each input, strongest first, with the others at their median or commonest level. {bands}"
        )
        pictures = [Picture(plots.slices(fit, beside), "The fitted curve along each input", caption)]
    if len(inputs.items) == len(inputs.measured) == 2:
        caption = "Left, the predicted mean. Right, how unsure the curve is: darker where data (dots) are sparse."
        pictures.insert(0, Picture(plots.maps(fit), "Maps of the mean and of the curve's sd", caption))
    if len(fit.state_.covariance.terms) > 1:
        caption = (
            "What each term of the kernel adds. Terms can trade a level between them, so "
            "each is less sure than their sum."
        )
        pictures.append(Picture(plots.components(fit), "Each term of the kernel with its band", caption))
    parts = fit.variance_parts(_some_rows(fit, 200)[0]).mean()
    shares = parts / parts.sum()
    text = (
        "At the training inputs, a new observation has an sd of about "
        f"{number(float(np.sqrt(parts.sum())))}. Of that variance, "
        f"{shares['noise']:.0%} is noise, {shares['function']:.0%} is doubt about the curve, and "
        f"{shares['hyperparameters']:.1%} "
        "is doubt about the hyperparameters, which a point estimate leaves out."
    )
    return Finding("uncertainty", "info", text, figures=pictures)


def next_points(fit: Any) -> Finding:
    table = fit.suggest(3)
    for position, item in enumerate(fit.state_.inputs.items):
        if item.kind == "numeric":  # digits follow the input's range, or the year 2009 would read 2010
            table.isetitem(position, [number(value, (item.high - item.low) / 10) for value in table.iloc[:, position]])
    text = (
        f"Measuring at these three points would remove about {table['variance_reduction'].iloc[-1]:.0%} of the "
        "curve's variance over the inputs' range."
    )
    if len(fit.state_.inputs.items) > 1:
        text += (
            " Some combinations of inputs may be impossible; give howsure suggest a table "
            "of --candidates to avoid them."
        )
    return Finding("where to measure next", "info", text, table=table.iloc[:, max(0, table.shape[1] - 15) :])


def posterior_predictive(fit: Any) -> Finding:
    from howsure import plots

    held = fit._conditionals()
    rng, y = fit.settings_.rng(Stream.POSTERIOR_CHECK), held.y
    draws = rng.integers(len(held.residuals), size=400)
    simulated = (y - held.residuals[draws] + np.sqrt(held.variances[draws]) * rng.standard_normal((400, len(y)))).T
    odd = _surprises(y, simulated, {"mean": np.mean, "spread": np.std})
    text = f"Data simulated from the fit differ from the real data in {' and '.join(odd)}." if odd else ""
    caption = (
        "Each thin line is one simulated data set, each row given the others. The data's line should run among them."
    )
    picture = Picture(
        plots.replicates(y, simulated[:, :30], fit.table_.target, fit.settings_.label),
        "Cumulative distributions",
        caption,
    )
    text = text or "Data simulated from the fit have the mean and spread of the real data."
    return judged(
        "posterior predictive",
        not odd,
        text,
        "Try another --kernel or --mean, or transform the target.",
        figures=[picture],
    )


def performance(fit: Any) -> Finding:
    loo = fit.loo()
    baseline, rows = float(loo.table["observed"].std()), count(len(loo.table), "row")
    rows = f"a seeded sample of {rows}" if len(loo.table) < loo.total_rows else rows
    text = (
        f"Leaving out each of {rows} in turn, the typical error (RMSE) is {number(loo.rmse)}, "
        f"against {number(baseline)} for "
        f"always predicting the mean. The {fit.settings_.ci_prob:.0%} intervals hold {loo.coverage:.0%} of those rows."
    )
    if not loo.held_out:
        text += " The point estimate had seen every row, so these figures flatter it; the contrast's are held out."
    if unreliable := int((loo.pareto_k > loo.good_k).sum()):
        text += f" For {count(unreliable, 'influential row')} the estimate is rough (Pareto k above {loo.good_k:.2g})."
    note = f"The expected log predictive density is {number(loo.elpd, 5 * loo.se)} \u00b1 {number(loo.se, 5 * loo.se)}."
    advice = "The fit is no better than a flat line. Add informative inputs or rows, or try another --kernel."
    finding = judged("held-out performance", loo.rmse < 0.99 * baseline, text, advice)
    finding.text += "\n\n" + note
    return finding


def calibration(fit: Any) -> Finding:
    from arviz_stats.base import array_stats

    from howsure import plots

    loo = fit.loo()
    pit = np.sort(loo.table["pit"].to_numpy()).clip(1e-12, 1 - 1e-12)
    p = float(array_stats.uniformity_test(pit)[0])
    gap = float(np.abs(pit - (np.arange(len(pit)) + 0.5) / len(pit)).max())
    is_good = p >= _SIGNIFICANT or gap < 0.05
    text = f"Held-out values fall {'about' if is_good else 'not'} where their predictive distributions say they should "
    text += f"(LOO-PIT is at most {gap:.2f} from uniform; ArviZ's test gives {_p(p)})."
    caption = (
        "Left: points near the diagonal are well predicted. Right: the line should stay within the grey 99% pointwise "
        "band. Above and then below zero means intervals too wide for most rows; the reverse, too narrow."
    )
    picture = Picture(plots.loo_pit(loo, fit.settings_.label), "Held-out predictions and their calibration", caption)
    advice = (
        "The noise is probably not one Normal for all rows. Give each row's sd with "
        "--known-noise, or transform the target."
    )
    return judged("calibration", is_good, text, advice, figures=[picture])


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def residuals(fit: Any) -> Finding:
    from scipy import stats

    from howsure import plots

    table = fit.loo().table
    if len(table) < 20:
        return Finding("residuals", "not applicable", "Fewer than 20 rows cannot show changing noise or heavy tails.")
    z = ((table["observed"] - table["mean"]) / table["sd"]).to_numpy()
    X = fit.training_rows()[0].loc[table.index, fit.state_.inputs.names]
    sides = {str(name): column for name, column in X.items()} | {"held-out prediction": table["mean"]}
    found = {}
    for name, column in sides.items():
        bins = pd.qcut(column.rank(), min(5, len(z) // 10), duplicates="drop") if column.dtype.kind in "fiM" else column
        groups = [
            group for _, group in pd.Series(np.abs(z), column.index).groupby(bins, observed=True) if len(group) >= 5
        ]
        if len(groups) > 1:
            sizes = [np.sqrt(np.mean(group**2)) for group in groups]
            found[name] = (stats.kruskal(*groups).pvalue * len(sides), max(sizes) / min(sizes))
    uneven = {name: ratio for name, (p, ratio) in found.items() if p < _SIGNIFICANT and ratio > 1.5}
    worst = max(uneven, key=uneven.__getitem__) if uneven else min(found, key=found.__getitem__, default=X.columns[0])
    problems, advice = [], []
    if uneven:
        problems.append(
            f"The noise changes with {worst}: residuals are {uneven[worst]:.1f} times larger in some ranges than in "
            "others. Intervals are too wide in the calm ranges and too narrow in the noisy ones."
        )
        advice.append(
            "Give each row's noise sd with --known-noise COLUMN, or model the logarithm of a positive target."
        )
    if (excess := stats.kurtosis(z)) > 1 and stats.kurtosistest(z, alternative="greater").pvalue < _SIGNIFICANT:
        rows = listed(table.index[np.argsort(-np.abs(z))[:3]] + 1)
        problems.append(
            f"The residuals have heavy tails (excess kurtosis {excess:.1f}); the largest are in rows {rows}."
        )
        advice.append("Check the rows with the largest residuals for errors, or try --kernel matern32.")
    caption = (
        "Held-out residuals in sds. About 95% should lie in the grey band, evenly from left to "
        "right; on the right, along the line."
    )
    figure = plots.residuals(z, {name: sides[name] for name in (worst, "held-out prediction")}, fit.settings_.label)
    text = " ".join(problems) or "The residuals show neither noise that changes with an input nor heavy tails."
    return judged(
        "residuals",
        not problems,
        text,
        " ".join(advice),
        figures=[Picture(figure, "Scatter plots of residuals", caption)],
    )


def prediction_sensitivity(fit: Any) -> Finding | None:
    """Reweight the draws to a prior raised to 1/2 and to 2, and see how the held-out predictions move."""
    if fit.draws_.is_point:
        return None
    held = fit._conditionals()
    density = log_prior(fit.state_.parameters, as_theta(fit.draws_.subset(held.most_draws)))
    moments = []
    for power in (1, 0.5, 2):
        weights = np.exp((power - 1) * density - np.max((power - 1) * density))
        weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
        mean = np.average(held.residuals, 0, weights)
        moments.append((mean, np.sqrt(np.average(held.variances + (held.residuals - mean) ** 2, 0, weights))))
    (mean, sd), *others = moments
    shift = max(np.mean(np.abs(other - mean) / sd) for other, _ in others)
    stretch = max(np.mean(np.abs(other / sd - 1)) for _, other in others)
    text = (
        f"With priors half or twice as strong, predicted means move by {shift:.0%} of their sd on "
        f"average, and the sds by {stretch:.0%}."
    )
    advice = "These few rows leave much to the priors. State what you know with --prior, or collect more rows."
    return judged("sensitivity of predictions", max(shift, stretch) < 0.2, text, advice)
