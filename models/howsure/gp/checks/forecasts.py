"""Findings about a series: how its forecasts have fared, and how sure the next ones are."""

from typing import TYPE_CHECKING

from howsure.core.finding import Finding, Picture, judged
from howsure.core.wording import count, interval, number
from howsure.gp.series import plots
from howsure.gp.series.backtest import horizon
from howsure.gp.validation import is_refitted

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess

# A few origins are a small sample, and on a random walk nothing beats the naive forecast.
_WORSE, _LEAST_COVERED = 1.25, 0.75


def performance(fit: "GaussianProcess") -> Finding:
    found, level = fit._review.backtest, fit.settings_.ci_prob
    scores, table = found.scores, found.by_horizon()
    naive = f"repeating the last {found.season} steps" if found.season > 1 else "repeating the last value"
    text = (
        f"Forecasting up to {count(found.rows['ahead'].max(), 'step')} ahead from {count(found.origins, 'past origin')}"
        f", the typical error (RMSE) is {number(scores['rmse'])}, against {number(scores['naive_rmse'])} for {naive}. "
        f"The {level:.0%} intervals held {scores['coverage']:.0%} of what came."
    )
    note = "Each forecast was fitted to its own past alone."
    if not is_refitted(fit):
        note = "Each forecast is given only its own past, but its parameters have seen the whole of this long series."
    if len(fit.spec_.inputs.own) > 1:
        note += " It was told the other inputs' true values."
    is_good = scores["rmse"] <= _WORSE * scores["naive_rmse"] and scores["coverage"] >= _LEAST_COVERED * level
    advice = "The series may have changed its ways. Fit its later part alone, or add an input that marks the change."
    if not fit.spec_.is_recursive and not fit.spec_.steps:
        advice = "Leave the kernel open, without --textbook, so that the fit can take a trend and seasons."
    caption = "The typical error of past forecasts, by how far ahead they looked. Lower is better."
    picture = Picture(lambda: plots.by_horizon(table, naive, fit.settings_.label), "Errors by horizon", caption)
    return judged("held-out performance", is_good, text, advice, table=table, table_note=note, figures=[picture])


def outlook(fit: "GaussianProcess") -> str:
    """A sentence on the first series' forecast."""
    steps = horizon(fit.spec_)
    table = plots.ahead(fit, steps).iloc[:steps]
    first, last = (interval(row, ends=("obs_lower", "obs_upper")) for _, row in table.iloc[[0, -1]].iterrows())
    whose = f" of {table.iloc[0, 0]}" if fit.spec_.inputs.group is not None else ""
    return (
        f"With {fit.settings_.ci_prob:.0%} intervals, the next value{whose} is {first}, and that "
        f"{count(steps, 'step')} ahead is {last}."
    ) + " The other inputs are taken to be typical." * (len(fit.spec_.inputs.own) > 1)
