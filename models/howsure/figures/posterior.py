"""Figures of parameters and chains."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from howsure.core.draws import Draws, group
from howsure.core.errors import InputError, unknown
from howsure.figures.style import CLASS_COLOURS, COLOURS, INK, MARKERS, WIDTH, finish, label, new_figure
from howsure.inference.posterior import Posterior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EVEN = 5.0  # a flat Dirichlet's shares reach at most this many times as far above their median as below


def _elements(stages: Sequence[Draws], names: Sequence[str] | None, most: int) -> dict[str, np.ndarray]:
    """The named elements, or the first free ones, as (chain, draw)."""
    found = {name: values for draws in stages for name, values in draws.free_elements().items()}
    for name in set(names or ()) - set(found):
        raise unknown("free parameter", name, found)
    if not found:
        raise InputError("The fit has no free parameter to plot.")
    return {name: found[name] for name in names or list(found)[:most]}


def histograms(
    panels: Mapping[str, Mapping[str, np.ndarray]], marks: Mapping[str, float] | None = None, mark: str = "observed"
) -> "Figure":
    """For each panel, one histogram per named set of draws, each scaled to its own peak, and an optional line."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    figure, axes = new_figure(len(panels), 2 if len(panels) == 4 else 3, 1.8)
    for axis, (title, sets) in zip(axes, panels.items()):
        shown = [np.quantile(values, [0.025, 0.975]) for values in sets.values()]
        if marks:
            shown.append(np.full(2, marks[title]))
        low, high = np.min(shown), np.max(shown)
        logarithmic = min(values.min() for values in sets.values()) > 0 < low and high > 30 * low
        middle = np.median(next(iter(sets.values())))
        if high <= 1 and high - middle < _EVEN * (middle - low):  # a flat prior on a share would seem to favour 1
            logarithmic = False
        for name, values in sets.items():
            ends = np.quantile(values, [0.005, 0.995] if len(sets) == 1 or name != "prior" else [0.02, 0.98])
            edges = (np.geomspace if logarithmic else np.linspace)(ends[0], ends[1] + 1e-12 * abs(ends[1]), 31)
            heights = np.histogram(values, edges)[0]
            axis.stairs(
                heights / max(int(heights.max()), 1),
                edges,
                fill=True,
                alpha=0.6,
                color=COLOURS[name],
                label=name,
                lw=0.8,
                ec=COLOURS[name],
            )
        if marks:
            axis.axvline(marks[title], color=COLOURS.get(mark, INK), label=mark)
        if logarithmic:
            axis.set_xscale("log")
            axis.xaxis.set(major_locator=LogLocator(numticks=4), minor_formatter=NullFormatter())
            axis.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_title(label(title), fontsize=9)
        axis.set_yticks([])
        axis.spines["left"].set_visible(False)
    return finish(figure)


def prior_posterior(fit: Posterior, names: Sequence[str] | None = None) -> "Figure":
    """Each parameter before and after the data."""
    prior = _elements([fit.prior_draws_] if fit.prior_draws_ else [], names, 9)
    posterior = _elements([fit.draws_], list(prior), 9)
    if fit.draws_.is_point:
        marks = {name: values.item() for name, values in posterior.items()}
        return histograms({name: {"prior": values} for name, values in prior.items()}, marks, fit.settings_.label)
    return histograms({name: {"prior": values, "full Bayes": posterior[name]} for name, values in prior.items()})


def _arviz_figure(plot: str, fit: Posterior, names: Sequence[str] | None) -> "Figure":
    import arviz_plots
    import xarray as xr
    from matplotlib import pyplot

    elements = _elements(fit.stages_, names, 4)
    length = min(values.shape[1] for values in elements.values())
    step = 1
    if plot == "plot_rank":  # its test takes the draws to be independent, and a repeated draw for a fault
        effective = fit.summary().loc[list(elements), ["ess_bulk", "ess_tail"]].min(axis=None)
        step = int(np.clip(np.nan_to_num(2 * np.prod(fit.draws_.shape) / effective, nan=1), 1, max(1, length // 25)))
    posterior = group({f"p{j}": ((), values[:, :length:step]) for j, values in enumerate(elements.values())}, {})
    chains, rows = posterior.sizes["chain"], (len(elements) + 1) // 2
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # between ArviZ and xarray
        collection = getattr(arviz_plots, plot)(
            xr.DataTree.from_dict({"posterior": posterior}),
            backend="matplotlib",
            col_wrap=2,
            color=[CLASS_COLOURS[chain % len(CLASS_COLOURS)] for chain in range(chains)],
            figure_kwargs={"figsize": (WIDTH, 1.8 * rows + 0.2), "layout": "constrained"},
        )
    figure = collection.viz["figure"].item()
    pyplot.close(figure)
    for axis, name in zip(figure.axes, elements):
        axis.set_title(label(name, 48), fontsize=9)
        axis.xaxis.label.set_fontsize(9)
        axis.yaxis.label.set_fontsize(9)
        axis.tick_params(labelsize=9)
        for line in axis.lines:
            line.set_linewidth(0.5 if plot == "plot_trace" else 1)
        for text in axis.texts:
            text.set_fontsize(8)
    return finish(figure, legend=False)


def ranks(fit: Posterior, names: Sequence[str] | None = None) -> "Figure":
    """ArviZ's rank plot: each chain's ranks among all draws, as a difference from uniform."""
    return _arviz_figure("plot_rank", fit, names)


def traces(fit: Posterior, names: Sequence[str] | None = None) -> "Figure":
    """ArviZ's trace plot."""
    return _arviz_figure("plot_trace", fit, names)


def intervals(
    table: pd.DataFrame,
    axis_label: str,
    line: float | None = None,
    interval: str = "interval",
    extra: Mapping[str, str] | None = None,
) -> "Figure":
    """A row each: `lower` to `upper` as a line, and a mark for each column that is named after a method.

    `extra` maps another column to mark to its name in the legend.
    """
    figure, (axis,) = new_figure(height=0.27 * len(table) + 0.8)
    y, methods = np.arange(len(table)), [name for name in MARKERS if name in table]
    if (table["upper"] > table["lower"]).any():
        axis.hlines(y, table["lower"], table["upper"], color=COLOURS[methods[0]], lw=2.5, alpha=0.45, label=interval)
    for name in methods:
        hollow = {"mfc": "none"} if name == "MAP" else {}
        axis.plot(
            table[name].where(np.isfinite(table[name])),
            y,
            MARKERS[name],
            color=COLOURS[name],
            ms=6,
            label=name,
            **hollow,
        )
    for column, name in (extra or {}).items():
        axis.plot(table[column], y, "^", color=INK, mfc="none", label=name)
    if line is not None:
        axis.axvline(line, color=COLOURS["prior"], lw=0.8, zorder=0)
    axis.set_yticks(y, [label(name, 44) for name in table.index])
    axis.set(ylim=(len(table) - 0.4, -0.6), xlabel=axis_label)
    return finish(figure)
