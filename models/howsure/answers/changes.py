"""The difference between two rows, and slopes."""

from typing import Any

import numpy as np
import pandas as pd

from howsure.answers.surface import Surface
from howsure.core.errors import InputError
from howsure.core.parallel import chunks
from howsure.core.streams import Stream

_STEP = 0.05  # of an input's sd, to each side
_BLOCK_ROWS = 128
_COLUMNS = ["mean", "lower", "upper", "p_positive"]


def _largest(changes: np.ndarray) -> int:
    """The output of (rows, outputs, draws) that changes most."""
    return int(np.abs(changes.mean(axis=2)).mean(axis=0).argmax())


def difference(surface: Surface, both: pd.DataFrame) -> pd.Series:
    drawn = next(surface.draws([both]))
    output = _largest(change := drawn[:1] - drawn[1:])
    return pd.Series(surface.summary(change[0, output]), name=surface.class_of(output).get("class"))


def _around(surface: Surface, rows: pd.DataFrame, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows a small step down and then up, and the width of that in the input's units."""
    known, x = surface.X[name].dropna(), rows[name]
    step, is_date = pd.Series(_STEP * known.std(), x.index), known.dtype.kind == "M"
    if not is_date and known.min() > 0:  # it may be on a log scale
        step = step.mask(x > 0, np.minimum(step, _STEP * x))
    low, high = (x, x + 1) if surface.is_count(name) else (x - step, x + step)
    if not is_date and known.min() >= 0:
        low = low.mask((low < 0) & (x >= 0), x)
    width = (high - low) / (surface.time_unit if is_date else 1)
    return pd.concat([rows.assign(**{name: end}) for end in (low, high)]), width.to_numpy()


def slopes(surface: Surface, names: list[str], at: pd.DataFrame | None) -> pd.DataFrame:
    """At each of some rows, or averaged over the training rows."""
    if not (names := [name for name in names if not surface.is_label(name)]):
        raise InputError("Only a number or a date has a slope. For labels, use effects.")
    rng, found = surface.settings.rng(Stream.AVERAGES), dict[Any, dict[str, Any]]()
    pieces = [surface.some(_BLOCK_ROWS)] if at is None else [at.iloc[part] for part in chunks(len(at), _BLOCK_ROWS)]
    jobs = [(name, rows[rows[name].notna()]) for name in names for rows in pieces if rows[name].notna().any()]
    steps, outputs = [_around(surface, rows, name) for name, rows in jobs], dict[str, int]()
    for (name, rows), (_, width), drawn in zip(jobs, steps, surface.draws([block for block, _ in steps])):
        rises = (drawn[len(rows) :] - drawn[: len(rows)]) / width[:, None, None]
        output = outputs.setdefault(name, _largest(rises))
        each: dict[Any, np.ndarray] = {(row, name): own for row, own in zip(rows.index, rises[:, output])}
        if at is None:
            each = {name: surface.averaged(rises[:, output], rng)}
        found |= {key: surface.summary(own) | surface.class_of(output) for key, own in each.items()}
    index = (
        pd.Index(list(found), name="input") if at is None else pd.MultiIndex.from_tuples(found, names=["row", "input"])
    )
    table = pd.DataFrame(list(found.values()), index, [*_COLUMNS, *surface.class_of(0)])
    return table if at is None else table.sort_index(level="row", sort_remaining=False, kind="stable")
