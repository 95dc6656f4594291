"""Numbers and lists as text. A number gets as many digits as its uncertainty supports."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

# In a row with an interval, these are on the interval's scale.
_ON_SCALE = {"mean", "sd", "lower", "upper", "evidence", "observed", "full Bayes", "MAP", "MLE", "probability", "naive"}
_ON_SCALE |= {"effect", "swing"}
_DECIMALS = {"r_hat": 3, "ess_bulk": 0, "ess_tail": 0}


def count(amount: float, noun: str) -> str:
    if round(amount) != 1:
        noun += "es" if noun.endswith("ss") else "s"
    return f"{amount:,.0f} {noun}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def either(*ways: str | None) -> str:
    """One sentence of advice, from those ways that are open."""
    *first, last = [way for way in ways if way]
    text = f"{', '.join(first)}, or {last}" if first else last
    return f"{text[0].upper()}{text[1:]}."


def in_order(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Rows about no column first, and then by the order of the columns that their labels name."""
    rank = {name: position for position, name in enumerate(columns)}

    def place(label: str) -> int:
        inside = label.partition("[")[2].removesuffix("]")
        last = inside.rpartition(", ")[2]
        return rank.get(inside, rank.get(last, rank.get(last.partition("=")[0], -1)))

    return table.iloc[np.argsort([place(label) for label in table.index], kind="stable")]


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


def shortened(text: str) -> str:
    """With each long decimal cut to four significant digits, or to its whole part if that has more."""

    def cut(found: re.Match[str]) -> str:
        return f"{value:.0f}" if 1000 <= (value := float(found[0])) < 1e9 else f"{value:.4g}"

    return re.sub(r"(?<![\w.])\d+\.\d{2,}(e[-+]\d+)?(?![\w.])", cut, text)


def interval(row: Any, column: str = "mean", ends: tuple[str, str] = ("lower", "upper")) -> str:
    """Such as "3.1 (2.4 to 3.9)"."""
    lower, upper = row[ends[0]], row[ends[1]]
    if not upper > lower:
        return number(row[column])
    return f"{number(row[column], upper - lower)} ({number(lower, upper - lower)} to {number(upper, upper - lower)})"


def cell_text(value: Any) -> str:
    return shortened(f"{value:.12g}") if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    has_interval = {"lower", "upper"} <= set(table.columns)
    ends = table[["lower", "upper"]].to_numpy() if has_interval else [(math.nan, math.nan)] * len(table)
    fractional = {name: column.dtype.kind == "f" and (column.dropna() % 1 > 0).any() for name, column in table.items()}

    def cell(value: Any, column: Any, lower: float, upper: float) -> str:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return "" if value is None or value is pd.NaT else str(value).removesuffix(" 00:00:00")
        if column in _DECIMALS and math.isfinite(value):
            return f"{value:.{_DECIMALS[column]}f}"
        if column not in _ON_SCALE or not has_interval or not math.isfinite(value):
            return number(value, abs(value) / 10 if fractional[column] and abs(value) < 100 else None)
        if not upper > lower:
            return f"{value:.7g}"  # a fixed value or a point estimate
        # A small end of an interval that excludes zero must not round to zero.
        return number(value, min(upper - lower, 10 * abs(value)) if lower * upper > 0 else upper - lower)

    rows = zip(table.astype(object).to_numpy(), ends)
    cells = [[cell(value, column, *pair) for value, column in zip(row, table.columns)] for row, pair in rows]
    return pd.DataFrame(cells, table.index, table.columns, dtype=object)
