"""Figures of held-out probabilities, class by class."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import betaincinv

from howsure.figures.style import CLASS_COLOURS, COLOURS, finish, label, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from howsure.inference.elpd import LeaveOneOut

_EDGES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95])
_LEAST_ROWS, _BARS = 5, 20


def _classes(loo: "LeaveOneOut", rarest: bool) -> Iterator[tuple[str, str, np.ndarray, np.ndarray, np.ndarray]]:
    """Colour, name, each row's probability of it, whether the row is of it, and the rows' weights."""
    sizes = loo.per_class["rows"][loo.per_class["rows"] > 0]
    names = (sizes.nsmallest if rarest else sizes.nlargest)(len(CLASS_COLOURS)).index
    for colour, name in zip(CLASS_COLOURS, (name for name in sizes.index if name in names)):
        p, is_own = loo.table[f"p[{name}]"].to_numpy(), (loo.table["observed"] == name).to_numpy()
        yield colour, label(name, 22), p, is_own, loo.table["weight"].to_numpy()


def separation(loo: "LeaveOneOut") -> "Figure":
    """For the rows of each of the largest classes, the held-out probability that they gave their own class."""
    found = list(_classes(loo, rarest=False))
    figure, (axis,) = new_figure(height=2.4 + 0.2 * len(found))
    for place, (colour, _, p, is_own, weights) in enumerate(found):
        shares, edges = np.histogram(p[is_own], _BARS, (0, 1), weights=weights[is_own])
        axis.bar(edges[:-1], -0.85 * shares / shares.max(), 1 / _BARS, place, align="edge", color=colour, ec="white")
        axis.axhline(place, color=COLOURS["prior"], lw=0.6)
    names = [f"{name} ({weights[is_own].sum():,.0f} rows)" for _, name, _, is_own, weights in found]
    axis.set_yticks(np.arange(len(found)) - 0.4, names)
    axis.set(xlabel="held-out probability of the row's true class", xlim=(0, 1), ylim=(len(found) - 1, -1))
    return finish(figure)


def precision_recall(loo: "LeaveOneOut") -> "Figure":
    """For each of the smallest classes, as the threshold on its held-out probability falls."""
    from sklearn.metrics import precision_recall_curve

    figure, (axis,) = new_figure(height=2.8)
    for colour, name, p, is_own, weights in _classes(loo, rarest=True):
        precision, recall, _ = precision_recall_curve(is_own, p, sample_weight=weights, drop_intermediate=True)
        axis.plot(recall, precision, drawstyle="steps-post", color=colour, label=name)
        axis.axhline(np.average(is_own, weights=weights), color=colour, lw=0.7, ls=":")
    axis.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.03))
    return finish(figure)


def reliability(loo: "LeaveOneOut") -> "Figure":
    """For each of the smallest classes, how often rows were of it against the probability that they got."""
    found = list(_classes(loo, rarest=True))
    figure, axes = new_figure(len(found), 2 if len(found) in (2, 4) else 3, 2.3, sharey=True)
    for axis, (colour, name, p, is_own, weights) in zip(axes, found):
        rows, stated, hits = (np.bincount(np.digitize(p, _EDGES), weights * each) for each in (1, p, is_own))
        rows, stated, hits = (each[rows >= min(_LEAST_ROWS, rows.max())] for each in (rows, stated, hits))
        axis.axline((0, 0), slope=1, color=COLOURS["prior"], lw=0.8)
        ends = (betaincinv(hits + 0.5, rows - hits + 0.5, tail) for tail in (0.025, 0.975))
        axis.vlines(stated / rows, *ends, color=colour, alpha=0.45)
        axis.plot(stated / rows, hits / rows, "o", ms=4, color=colour)
        axis.set(xlabel=f"probability of {name}", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    axes[0].set_ylabel("share that was")
    return finish(figure)
