"""Findings that show the fitted curve, and where it is least sure."""

from typing import TYPE_CHECKING

import numpy as np

from howsure.core.finding import Finding, Picture
from howsure.core.wording import number
from howsure.gp import plots

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess


def uncertainty(fit: "GaussianProcess") -> Finding:
    beside = fit._review.beside
    inputs, level = fit.spec_.inputs, f"{fit.settings_.ci_prob:.0%}"
    bands = f"The dark band holds the curve with {level} probability, and the light band a new observation."
    bands += (
        f" Dashed and dotted lines are {beside.settings_.label}'s mean and its band for the curve." if beside else ""
    )
    if len(inputs.items) == 1:
        pictures = [
            Picture(
                lambda: plots.curve(fit, beside),
                "The fitted curve with its bands and the data",
                bands + " Thin lines are possible curves.",
            )
        ]
    else:
        caption = (
            f"The target along each input, strongest first, with the others at their median or commonest level. {bands}"
        )
        pictures = [Picture(lambda: plots.slices(fit, beside), "The fitted curve along each input", caption)]
    if len(inputs.items) == len(inputs.measured) == 2:
        caption = "Left, the predicted mean. Right, how unsure the curve is: darker where data (dots) are sparse."
        pictures.insert(0, Picture(lambda: plots.maps(fit), "Maps of the mean and of the curve's sd", caption))
    if len(fit.spec_.covariance.terms) > 1:
        caption = (
            "What each term of the kernel adds. Terms can trade a level between them, so "
            "each is less sure than their sum."
        )
        pictures.append(Picture(lambda: plots.components(fit), "Each term of the kernel with its band", caption))
    parts = fit.variance_parts(fit._review.some_cases(200).X).mean()
    shares = parts / parts.sum()
    text = (
        "At the training inputs, a new observation has an sd of about "
        f"{number(float(np.sqrt(parts.sum())))}. Of that variance, "
        f"{shares['noise']:.0%} is noise, {shares['function']:.0%} is doubt about the curve, and "
        f"{shares['hyperparameters']:.1%} "
        "is doubt about the hyperparameters, which a point estimate leaves out."
    )
    return Finding("uncertainty", "info", text, figures=pictures)


def next_points(fit: "GaussianProcess") -> Finding | None:
    if fit.spec_.is_series:
        return None
    table = fit.suggest(3)
    for position, item in enumerate(fit.spec_.inputs.items):
        if item.kind == "numeric":  # digits follow the input's range, or the year 2009 would read 2010
            table.isetitem(position, [number(value, item.extent / 10) for value in table.iloc[:, position]])
    text = (
        f"Measuring at these three points would remove about {table['variance_reduction'].iloc[-1]:.0%} of the "
        "curve's variance over the inputs' range."
    )
    if len(fit.spec_.inputs.items) > 1:
        text += (
            " Some combinations of inputs may be impossible; give howsure suggest a table "
            "of --candidates to avoid them."
        )
    return Finding("where to measure next", "info", text, table=table.iloc[:, max(0, table.shape[1] - 15) :])
