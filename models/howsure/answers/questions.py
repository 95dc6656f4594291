"""The questions that both estimators answer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import pandas as pd

from howsure.answers import changes, effects
from howsure.answers.surface import Surface, one_row
from howsure.core.errors import unknown
from howsure.tables.frames import UNSEEN, level_codes


class Questions(ABC):
    """A regression answers about its curve, in the target's units, and a classifier about a class's probability."""

    @abstractmethod
    def _surface(self, of: Any) -> Surface: ...

    @abstractmethod
    def _typed(self, X: Any) -> pd.DataFrame:
        """New rows in the form of the surface's own."""

    @abstractmethod
    def _levels(self) -> dict[str, list[str]]:
        """Of each input that holds labels, but for the groups."""

    def _asked_rows(self, X: Any) -> pd.DataFrame:
        """An answer has no note, so a mistyped label would pass for a new level."""
        rows = self._typed(X)
        for name, levels in self._levels().items():
            if (unseen := level_codes(rows[name], levels) == UNSEEN).any():
                raise unknown(f"level of {name} called", rows[name][unseen].iloc[0], levels)
        return rows

    def effects(self, inputs: Sequence[str] | None = None, of: Any = None) -> pd.DataFrame:
        """Each input's effect, averaged over the training rows, with the strongest first.

        A number moves from its 10th to its 90th percentile. A label moves between its two levels, or from the one with
        the lowest response to that with the highest. With `group`, the effects are those on the shared curve.

        Parameters
        ----------
        inputs : list of str, optional
            The inputs to ask about; by default all but texts and the groups.
        of : label, optional
            For a classifier, the class whose probability is meant. By default the second of two, or the one of several
            that moves most.

        Returns
        -------
        DataFrame
            By input: the `effect` with `lower` and `upper`, of moving `from` one value `to` another; and any `class`.
            The ranking is by `swing`, the response's range along the way, which is large for a curved effect too.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.effects().loc["x", ["from", "to"]].tolist(), bool(fit.effects().loc["x", "effect"] < 0)
        ([0.0, 4.0], True)
        """
        surface = self._surface(of)
        return effects.effects(surface, surface.asked(inputs))

    def interactions(self, inputs: Sequence[str] | None = None, of: Any = None) -> pd.DataFrame:
        """How much one input's effect changes as another moves, for each pair of the five strongest.

        Parameters
        ----------
        inputs : list of str, optional
            The inputs to ask about; by default all but texts and the groups.
        of : label, optional
            For a classifier, the class whose probability is meant. By default the second of two, or the one of several
            that moves most.

        Returns
        -------
        DataFrame
            By pair, the strongest first: the `effect` with `lower` and `upper`. Both move as in `effects`.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> grid = [[a, b] for a in range(3) for b in range(3)]
        >>> fit = GaussianProcess(random_state=0).fit(grid, [a * b for a, b in grid])
        >>> round(fit.interactions()["effect"].item())
        4
        """
        surface = self._surface(of)
        return effects.interactions(surface, surface.asked(inputs))

    def difference(self, a: Any, b: Any, of: Any = None) -> pd.Series:
        """The response at row a less that at row b.

        Parameters
        ----------
        a : dict or table
            One row. With `group`, a row that names none is on the shared curve.
        b : dict or table
            The other.
        of : label, optional
            For a classifier, the class whose probability is meant. By default the second of two, or the one of several
            that moves most.

        Returns
        -------
        Series
            `mean`, `lower`, `upper`, and `p_positive`, the chance that it is above 0. Its name is any class's.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> round(fit.difference({"sky": "sun"}, {"sky": "rain"}, of="yes")["p_positive"], 1).item()
        0.9
        """
        rows = [one_row(self._asked_rows(row), name) for name, row in (("a", a), ("b", b))]
        return changes.difference(self._surface(of), pd.concat(rows))

    def slopes(self, X: Any = None, inputs: Sequence[str] | None = None, of: Any = None) -> pd.DataFrame:
        """The response's rise per unit of each numeric or date input, over a tenth of that input's sd.

        Parameters
        ----------
        X : table, optional
            The rows at which to take it. By default it is averaged over the training rows.
        inputs : list of str, optional
            The inputs to ask about; by default all but texts and the groups.
        of : label, optional
            For a classifier, the class whose probability is meant. By default the second of two, or the one of several
            that moves most.

        Returns
        -------
        DataFrame
            By input, or by position in X and input: `mean`, `lower`, `upper`, `p_positive`, and any `class`.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> bool(fit.slopes({"x": 3})["mean"].item() < -0.4)
        True
        """
        surface = self._surface(of)
        return changes.slopes(surface, surface.asked(inputs), None if X is None else self._asked_rows(X))
