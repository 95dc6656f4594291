"""From tables, batches and Dask partitions to one tally."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from howsure.core.errors import InputError, require_choice
from howsure.core.names import column_name, match_columns
from howsure.core.table import TrainingTable
from howsure.fit import describe_table, require_width, split_target
from howsure.naive_bayes.blocks import BLOCKS
from howsure.naive_bayes.tally import Tally
from howsure.tables import frames
from howsure.tables.groups import numbers_groups

NUMBER = "number"  # a numeric feature whose shape is left open


def split_rows(X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
    """Features, labels and weights. The last two may be given as names of X's columns."""
    frame, target = split_target(X, y)
    if sample_weight is None:
        return frame, target, np.ones(len(frame))
    if isinstance(sample_weight, str):
        frame, sample_weight = split_target(frame, sample_weight)
    column = frames.as_column(sample_weight, "sample_weight", len(frame))
    column = column.rename(column.name or "sample_weight")
    weights = frames.as_numbers(column)
    if (bad := ~(weights >= 0)).any():
        raise frames.cell_error(column, bad, "a weight must be a number from 0 up")
    return frame, target, np.ascontiguousarray(weights)


def asked_families(features: Any, names: list[str]) -> dict[str, str]:
    if features is not None and not isinstance(features, Mapping):
        raise InputError(
            f"features must map columns to families, such as {{'ward': 'categorical'}}, not be {features!r}."
        )
    for kind in (features or {}).values():
        require_choice("feature family", kind, [*BLOCKS, NUMBER])
    return {column_name(name, names): kind for name, kind in (features or {}).items()}


def asked_kinds(features: Any, names: list[str]) -> dict[str, str]:
    return {name: "gaussian" if kind == NUMBER else kind for name, kind in asked_families(features, names).items()}


@dataclass(frozen=True)
class Counted:
    table: TrainingTable
    tally: Tally


@dataclass(frozen=True)
class Counter:
    features: Any
    classes: Sequence[Any]  # to add to those that the rows have
    cores: int | None
    group: str | int | None
    finds_groups: bool  # whether numbers that look like groups are read as labels

    def count(self, X: Any, y: Any, sample_weight: Any, so_far: Counted | None = None, start: int = 0) -> Counted:
        frame, target, weights = split_rows(X, y, sample_weight)
        table, known = describe_table(X, frame, target), {}
        if so_far is not None:
            first, known, start = so_far.table, so_far.tally.kinds, so_far.tally.rows_given
            if first.named and table.named:
                frame = frame[match_columns(first.names, table.names)]
            require_width(frame, first, "NaiveBayes")
            frame, table = frame.set_axis(first.names, axis=1), replace(first, reading=table.reading or first.reading)
        groups = [name for name in frame if self.finds_groups and name not in known and numbers_groups(frame[name])]
        stated = dict.fromkeys(groups, "categorical") | known | asked_kinds(self.features, table.names)
        if self.group is not None:
            stated[column_name(self.group, table.names)] = "categorical"
        tally = Tally.of(frame, target, weights, stated, start, self.cores, self.classes)
        return Counted(table, tally if so_far is None else so_far.tally + tally)

    def count_dask(self, X: Any, y: Any, sample_weight: Any) -> Counted:
        import dask

        def parts(column: Any) -> list[Any]:
            if column is None or isinstance(column, str):
                return [column] * X.npartitions
            if getattr(column, "npartitions", None) != X.npartitions:
                raise InputError("With a Dask DataFrame, give y and the weights as column names or as its own Series.")
            return column.to_delayed()

        # The sample of rows goes by their positions, so those are needed first.
        starts = np.cumsum([0, *X.map_partitions(len).compute()]).tolist()
        count = dask.delayed(replace(self, cores=1).count)
        results = [
            count(*part, None, start) for *part, start in zip(X.to_delayed(), parts(y), parts(sample_weight), starts)
        ]
        tallies = [result.tally for result in results]
        while len(tallies) > 1:
            tallies = [reduce(operator.add, tallies[j : j + 2]) for j in range(0, len(tallies), 2)]
        return Counted(*dask.compute(results[0].table, tallies[0]))
