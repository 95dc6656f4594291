"""A figure laid out again for a phone."""

import math
import textwrap
from copy import deepcopy

from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator

from howsure.figures.style import WIDTH, finish
from howsure.figures.svg import NotebookFigure


def narrowed(figure: Figure) -> Figure | None:
    """A copy half as wide, with its panels in fewer columns. Colour bars and ArviZ's panels cannot be moved."""
    if not isinstance(figure, NotebookFigure) or any(axis.get_label() == "<colorbar>" for axis in figure.axes):
        return None
    figure = deepcopy(figure)
    old_rows, old_columns = figure.axes[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
    columns = 1 if old_columns < 3 or len(figure.axes) <= 3 else 2
    rows = math.ceil(len(figure.axes) / columns)
    grid, height = figure.add_gridspec(rows, columns), figure.get_figheight() / old_rows
    height *= figure.get_figwidth() / WIDTH
    for place, axis in enumerate(figure.axes):
        axis.set_subplotspec(grid[place])
        if len(axis.get_shared_y_axes().get_siblings(axis)) > 1:
            axis.tick_params(labelleft=place % columns == 0)
        if isinstance(axis.xaxis.get_major_locator(), MaxNLocator):
            axis.locator_params("x", nbins=4 // columns + 1)
        if isinstance(axis.xaxis.get_major_locator(), FixedLocator):
            names = [text.get_text() for text in axis.get_xticklabels()]
            axis.set_xticks(axis.get_xticks(), names, rotation=30, ha="right", fontsize=8)
        if isinstance(axis.yaxis.get_major_locator(), FixedLocator):
            names = [textwrap.fill(text.get_text(), 24) for text in axis.get_yticklabels()]
            axis.set_yticks(axis.get_yticks(), names, fontsize=8)
            height *= 1.2 ** (1 / len(figure.axes))
        axis.xaxis.label.set_text(textwrap.fill(axis.get_xlabel(), 30))
    figure.set_size_inches(WIDTH / 2, rows * height * (0.8 if old_columns > 1 else 1) + 0.3 * bool(figure.legends))
    return finish(figure, bool(figure.legends))
