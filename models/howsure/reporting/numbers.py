"""Numbers as text, with as many digits as their uncertainty supports."""

import math
from numbers import Real

import pandas as pd

# In a row with an interval, these are on the interval's scale.
_ON_SCALE = {"mean", "sd", "lower", "upper", "evidence", "observed", "full Bayes", "MAP", "MLE", "probability", "naive"}
_DECIMALS = {"r_hat": 3, "ess_bulk": 0, "ess_tail": 0}


def number(value: float, width: float | None = None) -> str:
    """Rounded to the second digit of `width`, or else to three significant digits. Whole numbers stay whole."""
    if math.isnan(value):
        return "\u2013"
    if math.isinf(value):
        return "\u221e" if value > 0 else "-\u221e"
    if width is None or not 0 < width < math.inf:
        if float(value).is_integer() and abs(value) < 1e15:
            return f"{int(value):,}" if abs(value) >= 10_000 else str(int(value))
        width = abs(value) / 10
    last = math.floor(math.log10(width)) - 1
    if value == 0 or (-7 < last < 7 and abs(value) < 1e12):
        return f"{round(value, -last) + 0.0:.{min(max(-last, 0), 6)}f}"
    digits = math.floor(math.log10(abs(value))) - last
    return f"{value:.{min(max(digits, 0), 15)}e}"


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    widths = table["upper"] - table["lower"] if {"lower", "upper"} <= set(table.columns) else [None] * len(table)

    def cell(value: object, column: object, width: float | None) -> str:
        if isinstance(value, bool) or not isinstance(value, Real):
            return "" if value is None or value is pd.NaT else str(value).removesuffix(" 00:00:00")
        if column in _DECIMALS and math.isfinite(value):
            return f"{value:.{_DECIMALS[str(column)]}f}"
        if column in _ON_SCALE and not (width or 0) > 0 and width is not None and math.isfinite(value):
            return f"{value:.7g}"  # a fixed value or a point estimate
        return number(float(value), width if column in _ON_SCALE else None)

    rows = [
        [cell(v, c, width) for v, c in zip(row, table.columns)]
        for row, width in zip(table.astype(object).values, widths)
    ]
    return pd.DataFrame(rows, table.index, table.columns, dtype=object)
