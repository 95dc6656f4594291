"""Words and numbers that stand for no value."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from howsure.core.errors import InputError

ALWAYS_MISSING = (
    *("n/a", "N/A", "NaN", "nan", "NAN", "null", "NULL", "<NA>", "NaT", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
)
# Beside numbers or dates these mean "missing". Among labels they may be real: NA is North America, None a cover.
MISSING_NUMBER = ("na", "n/a", "n.a.", "none", "null", "nil", "nan", "missing", "-", "--", "\u2013", "\u2014", ".")
_SENTINEL = re.compile(r"-?99+(\.9+)?|-9(\.9+)?|-?(7777+|8888+)|-3276[78]|65535|1e\+[23]0")
_GAP, _LEAST_OTHERS, _LEAST_POSITIVE = 3.0, 5, 20  # a sentinel is this many of the others' ranges away from them


def _numbers_among(words: Sequence[str]) -> np.ndarray:
    return pd.to_numeric(np.array([word.replace(",", ".") for word in words], dtype=object), errors="coerce")


def without_sentinels(name: str, column: pd.Series, missing: Sequence[str], keep: Sequence[str]) -> pd.Series:
    """Empty the numbers that are called missing, and refuse one such as -999 that stands apart from all others."""
    if (
        len(missing)
        and (
            chosen := column.isin(_numbers_among(missing).astype(column.dtype if column.dtype.kind == "f" else float))
        ).any()
    ):
        column = column.mask(chosen)
    others, suspects = column, list[str]()
    while ends := {end for end in (others.min(), others.max()) if _SENTINEL.fullmatch(str(end).removesuffix(".0"))}:
        others, suspects = others[~others.isin(ends)], suspects + [str(end).removesuffix(".0") for end in ends]
    if not suspects or others.count() < _LEAST_OTHERS:
        return column
    low, high = float(others.min()), float(others.max())
    for text in sorted(suspects):
        value = float(text)
        is_only_negative = value < -9 and low >= 0 and others.count() >= _LEAST_POSITIVE
        if (
            is_only_negative or max(low - value, value - high) > _GAP * (high - low) > 0
        ) and value not in _numbers_among(keep):
            raise InputError(
                f"Column {name!r} has {text}, while its other values lie from {low:g} to {high:g}. "
                f"Pass --missing {text} if it means no value, or --keep {text} if it was measured."
            )
    return column
