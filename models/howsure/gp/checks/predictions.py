"""Findings that show the fitted curve, and where it is least sure."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from howsure.core.finding import Finding, Picture
from howsure.core.wording import cell_text, count, number
from howsure.gp import plots
from howsure.gp.checks.forecasts import outlook
from howsure.gp.series import plots as series_plots
from howsure.gp.series.backtest import horizon
from howsure.tables.reader import as_typed

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess


def _bands(fit: "GaussianProcess") -> str:
    whose = " Both are for a new group." if fit.spec_.inputs.group is not None else ""
    level = f"{fit.settings_.ci_prob:.0%}"
    return f"The dark band holds the curve with {level} probability, and the light band a new observation.{whose}"


def _which_series(fit: "GaussianProcess") -> str:
    series, shown = len(np.unique(fit.spec_.inputs.groups_of(fit.spec_.rows.X))), series_plots.PANELS
    return f"These are the first {shown} of {series} series." if series > shown else ""


def opening(fit: "GaussianProcess") -> Picture:
    inputs = fit.spec_.inputs
    if fit.spec_.is_series:
        caption = f"The latest values, and the forecast with its {fit.settings_.ci_prob:.0%} band."
        caption = f"{caption} {_which_series(fit)}".strip()
        return Picture(lambda: series_plots.forecast(fit), "The series and its forecast", caption)
    caption = _bands(fit)
    if len(inputs.own) > 1:
        caption = f"Along the strongest input, with the data moved to typical values of the others. {caption}"
    return Picture(lambda: plots.strongest(fit), "The fitted curve with its bands and the data", caption)


def forecast(fit: "GaussianProcess") -> Finding | None:
    if not fit.spec_.is_series:
        return None
    table = series_plots.ahead(fit, horizon(fit.spec_)).rename(columns={"obs_lower": "lower", "obs_upper": "upper"})
    keys = list(table.columns[: 1 + (fit.spec_.inputs.group is not None)])
    times = as_typed(table[keys], fit.table_.reading)[keys[-1]]
    table[keys[-1]] = times.map(lambda time: f"{time:.7g}" if isinstance(time, float) else cell_text(time))
    table = table.set_index(keys)[["mean", "lower", "upper"]]
    return Finding("forecast", "info", outlook(fit), table=table, table_note=_which_series(fit))


def _pictures(fit: "GaussianProcess") -> Iterator[Picture]:
    beside, inputs, bands = fit._review.beside, fit.spec_.inputs, _bands(fit)
    if beside:
        bands += f" Dashed and dotted lines are {beside.settings_.label}'s mean and its band for the curve."
    if len(inputs.items) == len(inputs.measured) == 2 and not fit.spec_.is_series:
        caption = "The predicted mean, and how unsure the curve is: darker where data (dots) are sparse."
        yield Picture(lambda: plots.maps(fit), "Maps of the mean and of the curve's sd", caption)
    if len(inputs.items) == 1:
        caption = f"{bands} Thin lines are possible curves."
        yield Picture(lambda: plots.curve(fit, beside), "The fitted curve with its bands and the data", caption)
    elif not fit.spec_.is_series or len(inputs.own) > 1:
        caption = "The target along each input, strongest first, with the others at their median or commonest level."
        yield Picture(lambda: plots.slices(fit, beside), "The fitted curve along each input", f"{caption} {bands}")
    if len(fit.spec_.covariance.terms) > 1:
        caption = "What each term of the kernel adds. They can trade a level, so each is less sure than their sum."
        yield Picture(lambda: plots.components(fit), "Each term of the kernel with its band", caption)


def uncertainty(fit: "GaussianProcess") -> Finding:
    X, where = fit._review.some_cases(200).X, "At the training inputs"
    if fit.spec_.is_series:
        X, where = (
            series_plots.future_rows(fit, horizon(fit.spec_)),
            f"Over the next {count(horizon(fit.spec_), 'step')}",
        )
    parts = fit.variance_parts(X).mean()
    shares = parts / parts.sum()
    text = (
        f"{where}, a new observation has an sd of about "
        f"{number(float(np.sqrt(parts.sum())))}. Of that variance, "
        f"{shares['noise']:.0%} is noise, {shares['function']:.0%} is doubt about the curve, and "
        f"{shares['hyperparameters']:.1%} "
        "is doubt about the hyperparameters, which a point estimate leaves out."
    )
    return Finding("uncertainty", "info", text, figures=list(_pictures(fit)))


def next_points(fit: "GaussianProcess") -> Finding | None:
    if fit.spec_.is_series:
        return None
    table = fit.suggest(3)
    for position, item in enumerate(fit.spec_.inputs.items):
        if item.kind == "numeric" and (table.iloc[:, position] % 1).any():  # or 2009.3 would read 2010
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
