"""Checks of the model as it was set up: its rows, its priors and its solver."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from howsure.core.errors import listed
from howsure.core.finding import Finding, Picture, judged
from howsure.core.limits import LIMITS
from howsure.core.wording import count, either, shortened
from howsure.gp import plots
from howsure.gp.prediction import prediction_draws
from howsure.gp.solvers.accuracy import CURVE_TOLERANCE, DENSITY_TOLERANCE, MEAN_TOLERANCE
from howsure.inference.surprises import level_surprises

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess

_LOST_SHARE = 0.2
_PRIOR_ROWS, _PRIOR_SETS = 100, 400
_MEANINGS = {
    "student": "The amplitude is an sd and the noise a scale; the fewer the degrees of freedom, the heavier its tails.",
    "count": "The amplitude is an sd, and the noise is the share by which rows' rates differ: 0 is Poisson.",
}


def empty_inputs(fit: "GaussianProcess") -> Finding | None:
    table = fit.table_
    lost = table.rows_given - table.rows_used - table.copied_rows - table.empty_cells[table.target]
    if (filled := int(fit.spec_.rows.empty.any(axis=1).sum())) and lost <= _LOST_SHARE * table.rows_given:
        text = (
            f"The fit used {count(filled, 'row')} with an empty input. Each gap took a typical value "
            "from similar rows, "
            "and gap_noise is how much less such a row is trusted."
        )
        return Finding("empty inputs", "info", text)
    if lost <= _LOST_SHARE * table.rows_given:
        return None
    gaps = pd.Series({name: table.empty_cells.get(name, 0) for name in fit.spec_.inputs.names}).nlargest(3)
    can_drop = len(gaps) > 1 and gaps.any()
    drop = f"drop the emptiest columns with --ignore ({listed(gaps[gaps > 0].index)})" if can_drop else None
    text = f"Empty inputs cost more than a fifth of the rows: {lost:,} of {table.rows_given:,}."
    return Finding(
        "empty inputs",
        "warn",
        text,
        either("use --fill-gaps" if not fit.spec_.fills_gaps else None, drop, "fill the gaps by hand"),
    )


def model(fit: "GaussianProcess") -> Finding:
    spec, formulas = fit.spec_, fit._review.formulas()
    text = f"A Gaussian process with the kernel {shortened(spec.kernel)}, a {spec.mean} mean and "
    text += f"{spec.observation.words}. A length scale is how far an input must move for the curve to change much. "
    text += _MEANINGS.get(spec.observation.name, "The amplitude and the noise are sds of the target.")
    if dates := [item for item in spec.inputs.items if item.kind == "date"]:
        text += (
            f" Length scales and periods of {listed(item.name for item in dates)} are in "
            f"{dates[0].unit}s (--time-unit)."
        )
    if logged := [item.name for item in spec.inputs.items if item.is_log]:
        text += f" Length scales of {listed(logged)} are in natural logarithms."
    if not spec.observation.has_the_curves_mean:
        text += " Here those are on the curve's own scale. All predictions are in the target's units."
    if spec.mean == "linear":
        text += " The intercept is the mean at the inputs' averages."
    if fit.settings_.method == "mle":
        return Finding("model", "info", text + " Maximum likelihood uses no priors.", formulas=formulas)
    if not fit.draws_.is_point:
        text += (
            f" Predictions mix {min(prediction_draws(spec), np.prod(fit.draws_.shape))} evenly spaced posterior draws."
        )
    table = fit._review.priors_to_read()
    note = f"Lower and upper enclose {fit.settings_.ci_prob:.0%} of each prior. Replace one with --prior."
    return Finding("model", "info", text, table=table, table_note=note, formulas=formulas)


def approximation(fit: "GaussianProcess") -> Finding | None:
    spec = fit.spec_
    if (accuracy := spec.accuracy) is None:
        return None
    text = f"The posterior comes from {spec.approximation}"
    text += ", chosen after smaller bases fell short. " if accuracy.enlargements else ". "
    text += (
        f"Trained on the same {accuracy.rows:,} rows as the exact GP, its means at other rows differ by "
        f"{accuracy.mean_error:.2%} of a new observation's sd (the tolerance is {MEAN_TOLERANCE:.0%}), and its "
        f"sds by {accuracy.sd_error:.2%}."
    )
    if accuracy.curve_error is not None:
        text += (
            f" The means' error is {accuracy.curve_error:.1%} of the curve's own sd (the tolerance is "
            f"{CURVE_TOLERANCE:.0%})."
        )
    if accuracy.density_error is not None:
        text += f" Its likelihood loses {accuracy.density_error:.3f} nats a row (the tolerance is {DENSITY_TOLERANCE})."
    if not accuracy.settled:
        text += " The length scales were still shrinking at the largest basis, so detail is lost."
    exact = "use --approximation exact" + ("" if fit.settings_.is_point else " (with --method map if that is too slow)")
    advice = either(
        exact if len(spec.rows) <= LIMITS["rows for the exact GP"] else None,
        "use --approximation auto" if fit.approximation != "auto" else None,
        "leave out inputs that matter little" if len(spec.inputs.items) > 1 else None,
        "fit parts of the inputs' range one by one",
    )
    return judged("approximation", accuracy.is_good, text, advice)


def prior_predictive(fit: "GaussianProcess") -> Finding | None:
    if fit.settings_.method == "mle":
        return None
    cases = fit._review.some_cases(_PRIOR_ROWS)
    odd = level_surprises(cases.y.to_numpy(), fit.prior_predictive(cases.X, _PRIOR_SETS))
    text = "Data simulated from the priors alone have means and spreads that include the real ones."
    if odd:
        text = f"The priors make the data's {' and '.join(odd)} very unlikely."
    caption = (
        "Curves that the model thought possible before it saw the target. They should be "
        "varied, and on the data's scale."
    )
    picture = Picture(lambda: plots.prior_curves(fit), "Grey curves drawn from the priors, behind the data", caption)
    return judged("prior predictive", not odd, text, fit._review.conflict_advice, figures=[picture])
