"""Which columns are features, of what kind, and with which priors. All of it follows from the merged tally."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from howsure.core.errors import InputError
from howsure.core.limits import LIMITS
from howsure.core.priors import Prior, PriorBook
from howsure.naive_bayes.blocks import BLOCKS, block_for
from howsure.naive_bayes.statistics import ColumnCounts, ColumnMoments, Counts, Moments, Statistics
from howsure.naive_bayes.tally import Tally
from howsure.tables import frames

_WORKABLE_SIZE = 1e140  # squares of such numbers, summed over many rows, are still finite


def choose_features(tally: Tally, asked: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The kind of each feature, and the reason for each column left out."""
    kinds, left_out, not_binary = {}, {}, set(tally.not_binary)
    for name in (name for name in tally.empty_cells if name != tally.group):
        if name in tally.forgotten or name not in tally.kinds:
            left_out[name] = tally.forgotten.get(name, "is empty")
        elif problem := _problem(tally, name, name in asked):
            left_out[name] = problem
        elif tally.kinds[name] == "gaussian" and name not in asked and name not in not_binary:
            kinds[name] = "categorical"
        else:
            kinds[name] = tally.kinds[name]
    return kinds, left_out


def _problem(tally: Tally, name: str, is_asked: bool) -> str | None:
    block = block_for(tally.kinds[name])
    statistics = tally.statistics[block.kind]
    if isinstance(statistics, ColumnCounts) and name in statistics.overflowed:
        return _why_so_many_levels(tally, name, is_asked)
    if (
        isinstance(statistics, ColumnMoments)
        and not _WORKABLE_SIZE**-2 < statistics.overall(name).m2 < _WORKABLE_SIZE**2
    ):
        overflowed = not np.isfinite(statistics.overall(name).m2)
        frames.require_workable(
            name, np.array([0, np.inf]) if overflowed else tally.sample[name].to_numpy(), _WORKABLE_SIZE
        )
    if block.is_constant(statistics, name):
        return "has one value"
    if is_asked:
        return None
    if isinstance(statistics, ColumnCounts):
        counts = statistics.by_column[name]
        return frames.label_problem(max(counts.counts.sum(), tally.rows_used - tally.empty_cells[name]), counts.levels)
    if isinstance(statistics, ColumnMoments) and len(tally.kinds) > 1:
        is_id = _counts_up(statistics.overall(name)) or frames.is_numeric_id(name, tally.sample[name].to_numpy())
        return "looks like a row id" if is_id else None
    return None


def _why_so_many_levels(tally: Tally, name: str, is_asked: bool) -> str:
    """Ids and free text are left out, like shorter ones. A real feature with that many levels is refused."""
    sample, rows = tally.sample[name].dropna(), tally.rows_used - tally.empty_cells[name]
    levels = list(sample.unique())
    # Both rows of a repeat are in the sample with the square of the chance that one is.
    repeats = (len(sample) - len(levels)) * (rows / max(len(sample), 1)) ** 2
    if not is_asked and (problem := frames.label_problem(rows, levels, rows - repeats)):
        return problem
    raise InputError(
        f"Too many levels of a categorical feature in {name!r}: the limit is "
        f"{LIMITS['levels of a categorical feature']:,}. Leave it out with --ignore."
    )


def _counts_up(pooled: Moments) -> bool:
    """With exactly the mean and variance of 0, 1, 2, ... or 1, 2, 3, ..."""
    n, first = pooled.n, pooled.mean - (pooled.n - 1) / 2
    return bool(
        n >= 20 and abs(pooled.m2 / (n * (n**2 - 1) / 12) - 1) < 1e-9 and min(abs(first), abs(first - 1)) < 1e-6
    )


def feature_statistics(tally: Tally, kinds: Mapping[str, str]) -> dict[str, Statistics]:
    """For each kind of block in use, the statistics of its features in the table's order."""
    available = dict(tally.statistics)
    if binary := [name for name, kind in kinds.items() if kind != tally.kinds[name]]:
        numbers = available["gaussian"]
        assert isinstance(numbers, ColumnMoments)
        converted = ColumnCounts({name: _zeros_and_ones(numbers.by_class(name)) for name in binary})
        available["categorical"] = available.get("categorical", ColumnCounts({})) + converted
    columns = {kind: [name for name in kinds if block_for(kinds[name]) is block] for kind, block in BLOCKS.items()}
    return {kind: available[kind].select(names) for kind, names in columns.items() if names}


def _zeros_and_ones(column: Moments) -> Counts:
    ones = np.round(column.n * column.mean, 9)
    return Counts(["0", "1"], np.c_[np.round(column.n, 9) - ones, ones])


def prior_names(tally: Tally, kinds: Mapping[str, str]) -> dict[str, list[str]]:
    """Each parameter, with the columns that may be given a prior for it.

    A column that is left out may have any: a fold or an early batch can make any column constant.
    """
    names: dict[str, list[str]] = {"class_share": []}
    for block in BLOCKS.values():
        if columns := [name for name in tally.empty_cells if name not in kinds or block_for(kinds[name]) is block]:
            names |= dict.fromkeys(block.parameters, columns)
    return names


def resolve_priors(
    tally: Tally, kinds: Mapping[str, str], book: PriorBook, keep_priors: bool
) -> dict[str, dict[str, Any]]:
    """parameter -> column -> prior. Without `keep_priors` (maximum likelihood), only fixed values are taken."""

    def final(name: str, column: str | None, default: Any) -> Any:
        spec = book.get(name, column, default)
        return spec if keep_priors or not isinstance(spec, Prior) else default

    statistics = feature_statistics(tally, kinds)
    resolved: dict[str, dict[str, Any]] = {"class_share": {"": final("class_share", None, Prior("Dirichlet", a=1))}}
    for column, kind in kinds.items():
        block = block_for(kind)
        for name, default in block.default_priors(statistics[block.kind], column).items():
            resolved.setdefault(name, {})[column] = final(name, column, default)
            block.check_prior(name, column, resolved[name][column])
    return resolved
