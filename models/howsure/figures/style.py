"""The look that all figures share, set on each figure and never in matplotlib's global settings."""

import math
import re
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


# Okabe and Ito's colours, one for each method throughout, and Paul Tol's for classes and chains.
COLOURS = {"full Bayes": "#0072B2", "MAP": "#D55E00", "MLE": "#009E73", "calibrated": "#CC79A7", "prior": "#8A939C"}
CLASS_COLOURS = ["#332288", "#DDAA33", "#882255", "#44AA99", "#999933", "#88CCEE"]
INK, WIDTH = "#1d2329", 8.0
MARKERS = {"full Bayes": "o", "MAP": "D", "MLE": "x", "calibrated": "s"}
_WIDE_FONTS = ("Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Noto Sans Devanagari", "Arial Unicode MS")


def label(text: object, most: int = 34) -> str:
    """A user's text, made short and safe: no control characters, no mathtext, and not hidden from legends."""
    clean = re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", str(text))
    if len(clean) > most:
        clean = clean[: most * 3 // 5] + "\u2026" + clean[-(most * 2 // 5 - 1) :]
    return re.sub("^_", " _", clean).replace("$", r"\$")


def new_figure(panels: int = 1, columns: int = 3, height: float = 2.6, **options: Any) -> tuple["Figure", list[Any]]:
    """A page-wide figure and its axes. `height` is that of one row, in inches."""
    from howsure.figures.svg import NotebookFigure

    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    figure = NotebookFigure(figsize=(WIDTH, height * rows + 0.4), layout="constrained")
    figure.get_layout_engine().set(wspace=0.06, hspace=0.06)  # type: ignore[union-attr, call-arg]
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for axis in axes[panels:]:
        axis.remove()
    for axis in axes[:panels]:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=9)
        axis.locator_params(nbins=8 if columns == 1 else 4)
    return figure, axes[:panels]


@cache
def _fonts() -> list[str]:
    from matplotlib import font_manager

    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed), "sans-serif"]


def finish(figure: "Figure", legend: bool = True) -> "Figure":
    """Add one legend for all panels, and fonts for other scripts where they are installed."""
    from matplotlib.text import Text

    figure.legends.clear()
    entries = {name: handle for axis in figure.axes for handle, name in zip(*axis.get_legend_handles_labels())}
    if legend and entries:
        room = 13 * figure.get_figwidth()  # in letters
        columns = len(entries) if sum(len(name) + 8 for name in entries) < room else int(room // 35) + 1
        figure.legend(
            list(entries.values()), list(entries), loc="outside upper center", ncols=columns, frameon=False, fontsize=9
        )
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily(_fonts())
    return figure
