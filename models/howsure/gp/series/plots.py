"""Figures of a series."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from howsure.figures.style import COLOURS, INK, finish, label, new_figure
from howsure.gp.plots import draw_bands, typical_rows
from howsure.gp.series.backtest import horizon
from howsure.gp.series.future import axis_of, next_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from howsure.gp.estimator import GaussianProcess

PANELS, _SHOWN_STEPS, _SHOWN_HORIZONS = 3, 150, 4


def future_rows(fit: "GaussianProcess", steps: int) -> pd.DataFrame:
    """The first few groups' next steps, with any other input at a typical value."""
    rows = next_rows(fit.spec_, steps).head(PANELS * steps)
    return pd.concat([rows, fit.spec_.inputs.decode(typical_rows(fit, len(rows))).drop(columns=rows.columns)], axis=1)


def ahead(fit: "GaussianProcess", steps: int) -> pd.DataFrame:
    rows = future_rows(fit, steps)
    table = fit._cached(f"{steps} ahead", lambda: fit.predict_table(rows))
    return pd.concat([rows.iloc[:, : 1 + (fit.spec_.inputs.group is not None)], table], axis=1)


def forecast(fit: "GaussianProcess", steps: int | None = None) -> "Figure":
    """The latest values and the forecast with its band, for up to three groups. By default, two seasons ahead."""
    spec, axis = fit.spec_, axis_of(fit.spec_)
    steps = steps or min(2 * horizon(spec), max(len(axis.times) // 4, 1))
    table, times, groups = ahead(fit, steps), spec.rows.X[:, axis.column], spec.inputs.groups_of(spec.rows.X)
    count = len(table) // steps
    figure, axes = new_figure(count, 1, 2.8 if count == 1 else 1.3)
    for group, panel in enumerate(axes):
        own, future = np.flatnonzero(groups == group), table.iloc[group * steps : (group + 1) * steps]
        first = np.unique(times[own])[-max(_SHOWN_STEPS, _SHOWN_HORIZONS * steps) :][0]
        own = (own := own[times[own] >= first])[np.argsort(times[own], kind="stable")]
        style = "-" if len(np.unique(times[own])) == len(own) else "."
        panel.plot(axis.item.decode(times[own, None]), spec.rows.y[own], style, color=INK, lw=1, ms=2, label="data")
        draw_bands(panel, fit, future[axis.item.name], future.drop(columns="curve_lower"))
        if count > 1:
            panel.set_title(label(future.iloc[0, 0]), fontsize=10, loc="left")
            panel.set_xlabel("")
    figure.supylabel(label(fit.table_.target), fontsize=10)
    return finish(figure)


def by_horizon(table: pd.DataFrame, naive: str, method: str) -> "Figure":
    figure, (axis,) = new_figure(height=2.3)
    axis.plot(table.index, table["rmse"], "o-", color=COLOURS[method], label=method)
    axis.plot(table.index, table["naive_rmse"], "s--", color=COLOURS["prior"], label=naive)
    axis.set(xlabel="steps ahead", ylabel="RMSE", ylim=(0, 1.1 * axis.get_ylim()[1]))
    return finish(figure)
