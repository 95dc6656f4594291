"""Figures as SVG, for pages and notebooks."""

import io
import warnings

import matplotlib
from matplotlib.figure import Figure


class NotebookFigure(Figure):
    def _repr_svg_(self) -> str:
        """So that a notebook shows it without pyplot."""
        return as_svg(self).decode()


def as_svg(figure: Figure) -> bytes:
    """Text stays text, so the browser draws any script. Dense marks become pixels, which bounds the size."""
    for axis in figure.axes:
        for line in axis.lines:
            line.set_rasterized(len(line.get_xydata()) > 500)  # type: ignore[arg-type]
        for marks in axis.collections:
            marks.set_rasterized(marks.get_rasterized() or len(marks.get_offsets()) > 400)  # type: ignore[arg-type]
    stream = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "howsure"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(stream, format="svg", dpi=130, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return stream.getvalue()
