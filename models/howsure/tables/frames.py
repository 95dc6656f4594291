"""From whatever table a caller holds to columns of numbers, dates and labels."""

import datetime
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from howsure.core.errors import InputError, listed
from howsure.core.names import fold, looks_like_id
from howsure.tables.dates import CLOCK, DATE, YEAR_LAST, as_hours, parse_dates

EPOCH = pd.Timestamp(0).as_unit("us")  # in nanoseconds, pandas reaches only from 1677 to 2262
_ROWS_TO_JUDGE = 20  # in fewer rows, every label may be different by chance


def _is_record(row: object) -> bool:
    """One row whose cells have names."""
    if isinstance(row, pd.Series):
        return any(isinstance(name, str) for name in row.index)
    return isinstance(row, Mapping) or hasattr(row, "_fields")


def _is_records(X: object) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and _is_record(X[0])


def has_names(X: object) -> bool:
    """Whether X names its columns, in any of the ways that `as_frame` reads."""
    if isinstance(X, Mapping) or _is_records(X):
        return True
    if isinstance(X, np.ndarray):
        return X.dtype.names is not None
    is_arrow = hasattr(type(X), "column_names")
    return is_arrow or any(isinstance(name, str) for name in getattr(X, "columns", ()))


def as_frame(X: Any) -> pd.DataFrame:
    """A DataFrame with distinct text names; an array's columns are x0, x1 and so on. Arrays are not copied."""
    if hasattr(X, "toarray"):
        raise TypeError("Sparse input is not supported. Pass a dense table, or the raw texts as a text feature.")
    if isinstance(X, Mapping):
        X = pd.DataFrame([dict(X)] if all(np.ndim(value) == 0 for value in X.values()) else dict(X))
    elif _is_records(X):
        X = pd.DataFrame([row._asdict() if isinstance(row, tuple) else dict(row) for row in X])  # type: ignore[attr-defined]
    elif isinstance(X, np.ndarray) and has_names(X):
        X = pd.DataFrame(X)
    elif hasattr(X, "to_pandas") and hasattr(X, "columns"):
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        array = np.asarray(X)
        if array.ndim != 2:
            raise InputError(
                f"X must be a table of rows and columns, but has {array.ndim} dimension(s). "
                "Reshape your data: X.reshape(-1, 1) for one column, or frame[['name']] for one of a DataFrame."
            )
        X = pd.DataFrame(X if isinstance(X, list) else array, copy=False)
    names = [str(name) for name in X.columns] if has_names(X) else [f"x{j}" for j in range(X.shape[1])]
    if len(set(names)) < len(names):
        raise InputError(f"Columns share a name: {listed(pd.Index(names)[pd.Index(names).duplicated()])}.")
    if any(dtype.kind == "c" for dtype in set(X.dtypes)):
        raise InputError("Complex data not supported.")
    return X.set_axis(names, axis=1)


def as_rows(X: Any) -> Any:
    """A Series is one row."""
    return X.to_frame().T.infer_objects() if isinstance(X, pd.Series) else X


def as_column(values: Any, what: str, rows: int) -> pd.Series:
    """The target or the weights as a Series with one value per row."""
    if values is None:
        raise InputError(f"Fitting requires {what} to be passed, but the target {what} is None.")
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if not isinstance(values, pd.Series):
        name = values.columns[0] if has_names(values) and hasattr(values, "columns") else None
        array = np.asarray(values)
        if array.dtype.kind == "U" and isinstance(values, list):
            array = np.array(values, dtype=object)  # or a NaN among strings becomes the label "nan"
        if array.ndim == 2 and array.shape[1] == 1 and what == "y":
            from sklearn.exceptions import DataConversionWarning

            warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 3)
            array = array[:, 0]
        if array.ndim != 1:
            raise InputError(f"{what} must be one column, but has the shape {array.shape}.")
        values = pd.Series(array, name=name, copy=False)
    if len(values) != rows:
        raise InputError(f"X has {rows:,} rows but {what} has {len(values):,}.")
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    return values


def kind_of(column: pd.Series) -> str | None:
    """Whether a column holds "number", "date" or "label"; None if it is empty."""
    dtype = column.dtype
    if not len(column) or (pd.isna(column.iloc[0]) and column.isna().all()):
        return None
    if isinstance(dtype, pd.CategoricalDtype) or types.is_bool_dtype(dtype):
        return "label"
    if types.is_numeric_dtype(dtype) or dtype.kind == "m":
        return "number"
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return "date"
    head = column.iloc[:200].tolist()
    if 4 * sum(isinstance(cell, str) and cell[:3].isalpha() and not cell[-1].isdigit() for cell in head) > 3 * len(
        head
    ):
        return "label"  # the usual case, without the patterns below
    values = column.dropna().iloc[:10_000]
    if isinstance(values.iloc[0], datetime.date):
        return "date"
    if types.infer_dtype(values) in ("integer", "floating", "mixed-integer-float", "decimal"):
        return "number"
    # Text that is mostly measurements or dates is such a column, badly read. Taking it for labels would be wrong.
    text = values.astype("str")
    if text.str.fullmatch(DATE).mean() > 0.5:
        return "date"
    if text.str.fullmatch(CLOCK).mean() > 0.5:
        return "number"
    numeric = text[text.str.fullmatch(r" *[-+]?(0|[1-9]\d{0,14})([.,]\d+)?([eE][-+]?\d+)? *")]
    measured = numeric.str.contains("[.,]").any() or numeric.nunique() > _ROWS_TO_JUDGE
    coded = text.str.fullmatch(r"0\d+").any()
    return "number" if 2 * len(numeric) >= len(text) and measured and not coded else "label"


def cell_error(column: pd.Series, bad: np.ndarray, problem: str) -> InputError:
    """An error that points to the first bad cell, counting rows from 1."""
    position = int(np.argmax(bad))
    value = column.iloc[position]
    row = column.index[position] if isinstance(column.index, pd.RangeIndex) else position
    shown = repr(value) if isinstance(value, str) else value
    return InputError(f"Column {str(column.name or 'y')!r} has {shown} in row {row + 1}: {problem}.")


def as_numbers(column: pd.Series) -> np.ndarray:
    """Floats with NaN for empty cells. Dates count days from 1970, durations count days, and times as text hours."""
    if column.dtype.kind == "m":
        return (column / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
    if types.is_numeric_dtype(column.dtype):
        numbers = column.to_numpy(float, na_value=np.nan)
    elif kind_of(column) == "date":
        return as_numbers(as_dates(column) - EPOCH)
    else:
        cells = column.astype(object).mask(column.isna() | column.astype("str").str.strip().eq(""))
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        if np.isnan(numbers).all():
            numbers = as_hours(cells.astype("str").fillna("").reset_index(drop=True)).to_numpy(float)
        if (words := np.isnan(numbers) & cells.notna().to_numpy()).any():
            raise cell_error(column, words, "a number is needed. Mend the cell, or make the column categorical")
    if (infinite := np.isinf(numbers)).any():
        raise cell_error(column, infinite, "infinite values cannot be modelled")
    return numbers


def as_dates(column: pd.Series) -> pd.Series:
    """Times in UTC without a zone."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).dt.as_unit("us")
    text = column.astype("str").reset_index(drop=True).fillna("")
    if (unclear := text.str.fullmatch(YEAR_LAST).to_numpy()).any():
        raise cell_error(column, unclear, "convert such dates first, with read_table or pandas.to_datetime")
    dates = parse_dates(text, dayfirst=False)
    if (bad := (dates.isna() & text.ne("")).to_numpy()).any():
        raise cell_error(column, bad, "a date is needed")
    return dates


def label_text(value: object) -> str:
    """The one spelling of a label: 3.0 is 3, since a column of whole numbers turns to floats at its first gap."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value)).strip().replace("\0", "")


def factorize(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the column's distinct labels, or -1 for an empty cell, and those labels."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise TypeError(f"In column {column.name!r}, each argument must be a string or a number.") from None
    labels = [label_text(value) for value in values.tolist()]
    if "" in labels or len(set(labels)) < len(labels):
        merged, distinct = pd.factorize(np.array([label or None for label in labels], dtype=object))
        return np.append(merged, -1)[codes], list(distinct)
    return codes, labels


MISSING, UNSEEN = -1, -2


def _loosely(label: str) -> str:
    return fold(label).removesuffix(".0").removesuffix(".")


def level_codes(column: pd.Series, levels: Sequence[str]) -> np.ndarray:
    """Each row's position in `levels`, MISSING or UNSEEN. Case and a full stop may differ if only one fits."""
    codes, labels = factorize(column)
    position = {level: index for index, level in enumerate(levels)}
    found = [position.get(label, UNSEEN) for label in labels]
    if UNSEEN in found:
        loose: dict[str, int] = {}
        for index, level in enumerate(levels):
            key = _loosely(level)
            loose[key] = UNSEEN if key in loose else index
        found = [loose.get(_loosely(label), UNSEEN) if code == UNSEEN else code for label, code in zip(labels, found)]
    return np.array([*found, MISSING])[codes]


def require_workable(name: str, values: np.ndarray, limit: float) -> None:
    """Refuse numbers above `limit`, or that differ by less than one over it: their squares would not be numbers."""
    low, high = float(np.nanmin(values, initial=np.inf)), float(np.nanmax(values, initial=-np.inf))
    if low <= high and max(-low, high) > limit:
        raise InputError(f"Column {name!r} has values beyond {limit:g}, too large to compute with. Use a larger unit.")
    if 0 < high - low < 1 / limit:
        raise InputError(
            f"Column {name!r} varies by less than {1 / limit:g}, too little to compute with. Use a smaller unit."
        )


def label_problem(rows: float, levels: Sequence[str], distinct: float | None = None) -> str | None:
    """Why a column with these labels in so many rows is no categorical feature, if it is none.

    If `levels` are only some of its labels, `distinct` is the number of all.
    """
    distinct = len(levels) if distinct is None else distinct
    if rows < _ROWS_TO_JUDGE or distinct <= rows / 2:
        return None
    if np.mean([label.count(" ") >= 3 or len(label) > 40 for label in levels[:: len(levels) // 500 + 1]]) > 0.5:
        return "looks like free text"
    return "looks like a row id" if distinct > 0.9 * rows else None


def is_numeric_id(name: str, values: np.ndarray) -> bool:
    """Distinct whole numbers under a name such as id, user_id or index."""
    return looks_like_id(name) and len(np.unique(values)) == len(values) > 2 and bool((values % 1 == 0).all())
