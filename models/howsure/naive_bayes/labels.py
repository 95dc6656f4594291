"""The classes of a target, as the user's own values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from howsure.core.errors import InputError
from howsure.core.limits import check_limit
from howsure.tables import frames

_FEW_CLASSES = 20  # up to this many numbers may well be grades or codes


def sorted_classes(labels: Sequence[Any]) -> list[Any]:
    """Labels with one spelling are one class, for which the first of them stands."""
    distinct = {frames.label_text(label): label for label in reversed(labels)}
    distinct.pop("", None)
    if all(isinstance(label, int | float) for label in distinct.values()):
        return sorted(distinct.values())
    return [distinct[text] for text in sorted(distinct)]


def positions_in(classes: Sequence[Any], labels: Sequence[Any]) -> np.ndarray:
    """-1 for a blank label."""
    index = {frames.label_text(label): k for k, label in enumerate(classes)}
    return np.array([index.get(frames.label_text(label), -1) for label in labels], dtype=int)


def find_classes(target: pd.Series, also: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """The sorted classes, and each row's position among them or -1."""
    codes, values = pd.factorize(target)
    found = _as_python(values)
    if any(isinstance(label, float) and not label.is_integer() for label in found):
        raise InputError(f"Unknown label type: the target {target.name or 'y'!r} is continuous. Use regression for it.")
    check_limit("classes", len(found), "If the target is a measurement, use regression.")
    added = pd.Index(also) if isinstance(also, np.ndarray) else pd.Index(list(also), dtype=object)
    classes = sorted_classes([*found, *_as_python(added)])
    check_limit("classes", len(classes))
    return classes, np.append(positions_in(classes, found), -1)[codes]


def _as_python(values: pd.Index) -> list[Any]:
    return [value.item() if isinstance(value, np.generic) else value for value in values.tolist()]


def as_array(classes: Sequence[Any]) -> np.ndarray:
    """In the dtype that NumPy would give y itself, but with text as objects."""
    kinds = set(map(type, classes))
    if len(kinds) == 1 and kinds <= {bool, int, float}:
        return np.array(classes)
    if len(kinds) == 1 and kinds <= {pd.Timestamp, pd.Timedelta}:
        return pd.Index(classes).to_numpy()
    return np.fromiter(classes, dtype=object, count=len(classes))


def refuse_measurements(target: str, labels: Sequence[str], rows: float) -> None:
    """Numbers that arrive as text get past `find_classes`."""
    if len(labels) <= _FEW_CLASSES:
        return
    text = pd.Series(labels, dtype="str")
    decimals, numbers = (text.str.fullmatch(pattern).mean() > 0.5 for pattern in (r"-?\d*[.,]\d+", r"-?[\d.,]+"))
    if decimals or (numbers and 2 * len(labels) > rows):
        raise InputError(
            f"The target {target!r} has {len(labels)} different values. For a measurement, use howsure regress "
            "(GaussianProcess)."
        )
