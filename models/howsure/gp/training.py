"""From the user's table to the inputs and rows that a GP is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from howsure.core.errors import InputError
from howsure.core.limits import LIMITS
from howsure.core.names import column_name
from howsure.core.table import TrainingTable
from howsure.gp.copies import copied_rows
from howsure.gp.inputs import WORKABLE_SIZE, Input, Inputs, choose_inputs, is_empty
from howsure.gp.kernels.base import Kernel
from howsure.gp.rows import Rows
from howsure.tables import frames
from howsure.tables.groups import looks_like_groups, numbers_groups

KNOWN_NOISE = "known noise"


@dataclass(frozen=True)
class Columns:
    """What the user said about the table's columns."""

    kernel: Kernel
    mean: str
    known_noise: str | int | None
    categorical: Sequence[str | int] | None
    time_unit: str
    fills_gaps: bool
    group: str | int | None
    finds_groups: bool  # whether numbers that look like groups are read as labels


@dataclass(frozen=True)
class Training:
    table: TrainingTable
    inputs: Inputs
    rows: Rows  # with NaN in their gaps
    skipped: np.ndarray


def known_variance(frame: pd.DataFrame, name: str | None) -> np.ndarray:
    if name is None or name not in frame:
        return np.zeros(len(frame))
    sds = frames.as_numbers(frame[name])
    if (sds < 0).any():
        raise frames.cell_error(frame[name], sds < 0, "a noise sd cannot be negative")
    frames.require_workable(name, np.r_[0, np.nanmax(sds, initial=1)], WORKABLE_SIZE)
    return sds**2


def _require_rows(used: np.ndarray) -> None:
    if used.sum() < 2:
        raise InputError(f"The table has {used.sum()} sample(s) with a target and inputs; a GP needs 2 rows.")


def prepare(table: TrainingTable, frame: pd.DataFrame, target: pd.Series, columns: Columns) -> Training:
    if frames.kind_of(target) == "date":
        raise InputError(f"The target {table.target!r} holds dates, and regression needs numbers.")
    y = frames.as_numbers(target)
    frames.require_workable(table.target, y, WORKABLE_SIZE)
    noise_name = None if columns.known_noise is None else column_name(columns.known_noise, table.names)
    known = known_variance(frame, noise_name)
    used = ~np.isnan(y + known)
    _require_rows(used)

    asked = [columns.categorical] if isinstance(columns.categorical, str) else columns.categorical or ()
    categorical = {column_name(name, table.names) for name in asked}
    group = None if columns.group is None else column_name(columns.group, table.names)
    categorical |= {group} if group else set()
    named = {column_name(name, table.names) for leaf in columns.kernel.leaves() for name in leaf.columns}
    names, left_out = [name for name in table.names if name != noise_name], {}
    for name in (name for name in names if columns.finds_groups and name not in named | categorical):
        if numbers_groups(frame[name]) and looks_like_groups(frame[name]):
            categorical.add(name)
            if frame[name].nunique() > LIMITS["levels of a GP input"]:
                left_out[name] = "looks like too many groups"
    if all(leaf.columns for leaf in columns.kernel.leaves()) and columns.mean != "linear":
        left_out = {name: "is not named in the kernel" for name in names if name not in {*named, group}}
    kinds, unusable = choose_inputs(frame[[name for name in names if name not in left_out]], categorical, named)
    empty = {name: is_empty(frame[name], kind) for name, kind in kinds.items()}
    if group and (lacking := is_empty(frame[group], "label") & used).any():
        raise frames.cell_error(frame[group], lacking, "every row needs its group")
    used = used & ~(np.all if columns.fills_gaps else np.any)(list(empty.values()), axis=0)
    _require_rows(used)
    if not used.all():  # what is left of a column may have one value
        frame = frame[used]
        kinds, flat = choose_inputs(frame[list(kinds)], categorical, set(kinds))
        unusable |= flat
    if group in unusable:
        raise InputError(f"The groups' column {group!r} {unusable[group]}, so it tells no rows apart.")
    if lost := named & set(unusable):
        raise InputError(f"The kernel names the column {min(lost)!r}, which {unusable[min(lost)]}.")

    def encoded(frame: pd.DataFrame) -> tuple[Inputs, Rows]:
        items = (Input.of(frame[name], kind, columns.time_unit) for name, kind in kinds.items())
        inputs = Inputs([replace(item, is_group=item.name == group) for item in items])
        return inputs, Rows.of(inputs.encode(frame), y[used], known[used])

    inputs, rows = encoded(frame)
    if (copied := copied_rows(rows)).any():
        used[np.flatnonzero(used)[copied]] = False
        inputs, rows = encoded(frame[~copied])
    described = replace(
        table,
        kinds={item.name: item.kind for item in inputs.items} | ({noise_name: KNOWN_NOISE} if noise_name else {}),
        left_out=left_out | unusable,
        empty_cells={name: int(gaps.sum()) for name, gaps in (empty | {table.target: np.isnan(y)}).items()},
        rows_given=len(used),
        rows_used=len(rows),
        copied_rows=int(copied.sum()),
    )
    return Training(described, inputs, rows, np.flatnonzero(~used))
