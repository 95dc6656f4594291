"""Real data beside simulated data."""

from typing import TYPE_CHECKING

import numpy as np

from howsure.figures.style import COLOURS, INK, finish, label, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def replicates(observed: np.ndarray, simulated: np.ndarray, name: str, method: str = "full Bayes") -> "Figure":
    """The cumulative distribution of the data among those of simulated (rows, sets)."""
    figure, (axis,) = new_figure(height=2.5)
    levels = np.linspace(0, 1, min(len(observed), 100))
    for values in simulated.T:
        axis.plot(np.quantile(values, levels), levels, color=COLOURS[method], lw=0.6, alpha=0.4, label="simulated data")
    axis.plot(np.quantile(observed, levels), levels, color=INK, lw=1.8, label="data")
    axis.set(xlabel=label(name), ylabel="share of rows below")
    return finish(figure)
