"""Score a design by Laplace's approximation to its log evidence, which charges for every added parameter."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from howsure.core.arithmetic import some_positions
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.design import Design
from howsure.gp.loo import held_out
from howsure.gp.mixtures import Mixture
from howsure.gp.prediction import Predictor
from howsure.gp.search import Summit, search
from howsure.gp.settling import settle
from howsure.gp.spec import Spec
from howsure.gp.training import Training
from howsure.inference.modes import laplace
from howsure.inference.space import Theta

MOST_ROWS = 400  # that the choice is made on
_SEARCHED_ROWS, _MOST_WILD, _WILD = 50_000, 3, 1e-10  # a row this far in a tail is not there by chance
_ROWS_A_GROUP = 10


@dataclass(frozen=True)
class Candidate:
    design: Design
    summit: Summit
    offset: float = 0.0  # of the score from the mode's log mass, which under the default priors is the log evidence

    @property
    def spec(self) -> Spec:
        return self.summit.spec

    @property
    def mode(self) -> Theta:
        return self.summit.best

    @property
    def score(self) -> float:
        """Rough, until it has been `measured`."""
        return self.summit.modes[0].log_mass + self.offset

    def measured(self) -> "Candidate":
        laplace(self.summit.target, self.summit.modes[0])
        return self

    def held_out(self) -> Mixture:
        return held_out(Predictor(self.spec, self.mode, 1), np.arange(len(self.spec.rows)))


def _evenly(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.unique(((np.arange(most) + 0.5) * len(values) / most).astype(int))]


class Judge:
    """Fits designs to the same rows. Neither the table's order nor the seed can change a score."""

    def __init__(self, data: Training, cores: int | None, is_whole: bool, positions: np.ndarray | None = None) -> None:
        """`is_whole` scores a continuous model by its chance of rounding to each target, as a count model is scored."""
        self.table, self.is_whole, self.settings = data, is_whole, Settings(cores=cores, progressbar=False)
        self._order = np.lexsort((*data.rows.X.T, data.rows.y))
        self._take(_evenly(self._of_some_groups(), MOST_ROWS) if positions is None else positions)

    def _of_some_groups(self) -> np.ndarray:
        """Few enough groups that each keeps some rows: one row alone cannot tell its group from the noise."""
        groups = self.table.inputs.groups_of(self.table.rows.X)[self._order]
        found = pd.unique(groups)
        each = min(len(groups) / len(found), _ROWS_A_GROUP)
        return self._order[np.isin(groups, _evenly(found, math.ceil(MOST_ROWS / each)))]

    def _take(self, positions: np.ndarray) -> None:
        self._positions, self.data = positions, replace(self.table, rows=self.table.rows[positions])

    def fit(self, design: Design, near: Candidate | None = None) -> Candidate:
        return self.sketch(design, near).measured()

    def sketch(self, design: Design, near: Candidate | None) -> Candidate:
        """With the curvature that the climb guessed, which spares a gradient for each parameter."""
        if near and (near.design.observation == "count") != (design.observation == "count"):
            near = None  # its curve is on another scale
        spec, hint = design.spec(self.data, None, keep_priors=True), near.summit.hint() if near else None
        if spec.observation.has_sites:
            summit = settle(spec, self.settings, hint)
        else:
            summit = search(spec, self.settings, spec.exact, hint)
        found = Candidate(design, summit)
        if summit.modes[0].root is None:
            found.measured()
        if not self.is_whole or design.observation == "count":
            return found
        belief, y = found.held_out(), summit.spec.rows.y
        chances = belief.cdf(y + 0.5) - belief.cdf(y - 0.5)
        with np.errstate(divide="ignore"):
            gaps = np.log(chances) - belief.log_density(y)
        return replace(found, offset=gaps[chances > _WILD].sum())

    def add_wild_rows(self, now: Candidate) -> bool:
        """From the rest of a large table, take in the rows that this model finds all but impossible."""
        rest = self._order[~np.isin(self._order, self._positions)]
        if not len(rest):
            return False
        rest = rest[some_positions(len(rest), _SEARCHED_ROWS, Stream.SCORED_ROWS.same_for_all())]
        rows = self.table.rows[rest]
        rows = rows.new(now.spec.inputs.encode(self.table.inputs.decode(rows.X)), rows.known)
        pit = Predictor(now.spec, now.mode, self.settings.cores).predictive(rows).pit(self.table.rows.y[rest])
        tails = np.minimum(pit, 1 - pit)
        wild = np.argsort(tails, kind="stable")[: min(_MOST_WILD, np.sum(tails < _WILD))]
        self._take(np.r_[self._positions, rest[wild]])
        return len(wild) > 0
