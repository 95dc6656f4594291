"""The full joint table of a few categorical columns: the model without the naive assumption."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from howsure.core.errors import InputError, unknown
from howsure.core.limits import check_limit
from howsure.core.names import column_name
from howsure.core.settings import Settings
from howsure.tables import frames

PRIOR_ROWS = 32


class JointTable:
    """The joint distribution of a few categorical columns, which answers any marginal or conditional query.

    Build one with `from_rows`, `from_counts` or `from_probabilities`.

    Parameters
    ----------
    table : table
        The columns.
    weights : ndarray
        Each row's number of cases, or its probability.
    counted : bool, default True
        Whether the weights are counts, which gives the answers a posterior.
    concentration : float, optional
        Each cell's Dirichlet prior. The default is 1, and less for over 32 cells, so that it never outweighs 32 rows.
    ci_prob : float, default 0.95
        The probability inside an interval.

    Examples
    --------
    >>> from howsure import JointTable
    >>> days = {"sky": ["sun", "sun", "rain"], "sail": ["yes", "no", "no"]}
    >>> JointTable.from_rows(days)
    JointTable(sky, sail; 4 cells)
    """

    def __init__(
        self,
        table: Any,
        weights: np.ndarray,
        counted: bool = True,
        concentration: float | None = None,
        ci_prob: float = 0.95,
    ) -> None:
        frame = frames.as_frame(table)
        self.levels = {str(name): sorted(frames.factorize(column)[1]) for name, column in frame.items()}
        shape = [len(levels) for levels in self.levels.values()]
        check_limit("joint table cells", math.prod(shape), "Choose fewer columns, or use NaiveBayes.")
        codes = np.array([frames.level_codes(frame[name], levels) for name, levels in self.levels.items()])
        complete = (codes >= 0).all(axis=0)
        if not codes.size or not weights[complete].sum() > 0:
            raise InputError("A joint table needs at least one row with every cell filled and a weight above zero.")
        if concentration is not None and not concentration > 0:
            raise InputError(f"concentration must be above 0, not {concentration!r}.")
        cells = np.ravel_multi_index(tuple(codes[:, complete]), shape)
        self.cells = np.bincount(cells, weights[complete], math.prod(shape)).reshape(shape)
        self.rows_left_out, self.counted, self._tails = int((~complete).sum()), counted, Settings(ci_prob=ci_prob).tails
        self.concentration = concentration or min(1.0, PRIOR_ROWS / self.cells.size)

    @classmethod
    def from_rows(cls, table: Any, **options: Any) -> "JointTable":
        """From one row for each case. Rows with an empty cell are left out, and counted in `rows_left_out`.

        Parameters
        ----------
        table : table
            The columns.
        **options
            `concentration` and `ci_prob`, as for the constructor.

        Returns
        -------
        JointTable

        Examples
        --------
        >>> from howsure import JointTable
        >>> days = {"sky": ["sun", "sun", "rain"], "sail": ["yes", "no", "no"]}
        >>> JointTable.from_rows(days).query("sail")["rows"].tolist()
        [2.0, 1.0]
        """
        frame = frames.as_frame(table)
        return cls(frame, np.ones(len(frame)), **options)

    @classmethod
    def from_counts(cls, table: Any, count: str, **options: Any) -> "JointTable":
        """From one row for each combination of levels.

        Parameters
        ----------
        table : table
            The columns.
        count : str
            The column with each row's number of cases.
        **options
            `concentration` and `ci_prob`, as for the constructor.

        Returns
        -------
        JointTable

        Examples
        --------
        >>> from howsure import JointTable
        >>> days = {"sky": ["sun", "sun", "rain"], "sail": ["yes", "no", "no"]}
        >>> JointTable.from_counts(days | {"n": [6, 1, 3]}, "n").query("sail")["probability"].tolist()
        [0.4, 0.6]
        """
        return cls(*_without(table, count), **options)

    @classmethod
    def from_probabilities(
        cls, table: Any, probability: str, total: float | None = None, **options: Any
    ) -> "JointTable":
        """From stated probabilities, which may be rounded.

        Parameters
        ----------
        table : table
            The columns.
        probability : str
            The column with each row's probability.
        total : float, optional
            The number of cases behind them, which gives the answers a posterior.
        **options
            `concentration` and `ci_prob`, as for the constructor.

        Returns
        -------
        JointTable

        Examples
        --------
        >>> from howsure import JointTable
        >>> days = {"sky": ["sun", "sun", "rain"], "sail": ["yes", "no", "no"]}
        >>> JointTable.from_probabilities(days | {"p": [0.5, 0.25, 0.25]}, "p").query("sky")["probability"].tolist()
        [0.25, 0.75]
        """
        frame, p = _without(table, probability)
        if abs(p.sum() - 1) > 0.02:
            raise InputError(f"The probabilities sum to {p.sum():.4g}, not 1. For counts, use from_counts.")
        return cls(frame, p / p.sum() * (total or 1), total is not None, **options)

    def query(self, target: str | Sequence[str], given: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """P(target | given), for each level of the target.

        Parameters
        ----------
        target : str or list of str
            The column or columns to ask about.
        given : dict, optional
            The level of each column that is known.

        Returns
        -------
        DataFrame
            `probability` is the table's own ratio, and `naive` is unsmoothed Naive Bayes' answer from the same table.
            With counts there are also the posterior `mean`, `lower` and `upper`, and the matching `rows`.

        Examples
        --------
        >>> from howsure import JointTable
        >>> days = {"sky": ["sun", "sun", "rain"], "sail": ["yes", "no", "no"]}
        >>> JointTable.from_rows(days).query("sail", {"sky": "sun"})["probability"].tolist()
        [0.5, 0.5]
        """
        names = list(self.levels)
        targets = [column_name(name, names) for name in ([target] if isinstance(target, str) else target)]
        conditions = {}
        for wanted, value in (given or {}).items():
            name = column_name(wanted, names)
            conditions[name] = int(frames.level_codes(pd.Series([value]), self.levels[name])[0])
            if conditions[name] < 0:
                raise unknown(f"level of {name}", value, self.levels[name])
        if len({*targets, *conditions}) < len(targets) + len(conditions) or not targets:
            raise InputError("Name at least one target, and use each column once, as a target or as a condition.")

        def margin(fixed: Mapping[str, int]) -> np.ndarray:
            part = self.cells[tuple(slice(fixed[n], fixed[n] + 1) if n in fixed else slice(None) for n in names)]
            part = np.moveaxis(part, [names.index(name) for name in targets], range(len(targets)))
            return part.reshape(math.prod(part.shape[: len(targets)]), -1).sum(axis=1)

        matching, overall = margin(conditions), margin({})
        with np.errstate(invalid="ignore"):
            naive = overall * math.prod(np.nan_to_num(margin({n: level}) / overall) for n, level in conditions.items())
            columns = {"probability": matching / matching.sum()}
            if self.counted:
                pooled = math.prod(len(self.levels[name]) for name in names if name not in (*targets, *conditions))
                a = matching + self.concentration * pooled
                lower, upper = (np.nan_to_num(betaincinv(a, a.sum() - a, tail), nan=1) for tail in self._tails)
                columns |= {"mean": a / a.sum(), "lower": lower, "upper": upper, "rows": matching}
            columns["naive"] = naive / naive.sum()
        index = pd.MultiIndex.from_product([self.levels[name] for name in targets], names=targets)
        return pd.DataFrame(columns, index if len(targets) > 1 else index.get_level_values(0))

    def parameter_counts(self, target: str) -> dict[str, int]:
        """The number of free parameters of this table, and of Naive Bayes.

        Parameters
        ----------
        target : str
            The column that Naive Bayes would predict.

        Returns
        -------
        dict

        Examples
        --------
        >>> from howsure import JointTable
        >>> days = {"sky": ["sun", "sun", "rain"], "sail": ["yes", "no", "no"]}
        >>> JointTable.from_rows(days).parameter_counts("sail")
        {'joint': 3, 'naive': 3}
        """
        classes = len(self.levels[name := column_name(target, list(self.levels))])
        within = sum(len(levels) - 1 for other, levels in self.levels.items() if other != name)
        return {"joint": self.cells.size - 1, "naive": classes - 1 + classes * within}

    def __repr__(self) -> str:
        return f"JointTable({', '.join(self.levels)}; {self.cells.size:,} cells)"


def _without(table: Any, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    frame = frames.as_frame(table)
    column = frame[name := column_name(name, list(frame.columns))]
    values = frames.as_numbers(column)
    if (bad := ~(values >= 0)).any():
        raise frames.cell_error(column, bad, "a number from 0 up is needed")
    return frame.drop(columns=name), values
