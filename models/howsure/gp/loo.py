"""Leave-one-out for the GP: closed-form conditionals for each draw, and PSIS over the draws."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from howsure.core.arithmetic import log_mean_exp, some_positions
from howsure.core.draws import Draws
from howsure.core.streams import Stream
from howsure.gp.mixtures import Mixture, within_step
from howsure.gp.prediction import Predictor
from howsure.gp.spec import Spec
from howsure.inference.importance import smoothed_weights
from howsure.inference.row_groups import with_row_groups
from howsure.inference.space import as_theta

if TYPE_CHECKING:
    from howsure.inference.elpd import LeaveOneOut

MOST_ROWS = 2000  # of a table that is too large for the exact solver


def _affordable_draws(spec: Spec, rows: int) -> int:
    """Each costs a factorisation and an inverse. Few rows need many draws, since one row then moves the posterior."""
    if spec.is_tiled:
        return 12
    if rows <= 150:
        return 4000 if not spec.observation.has_sites else 1000 if rows <= 100 else 400
    if rows > 1500:
        return 200
    if max(spec.solver.size, rows / 4) <= 250 and not spec.observation.has_sites:
        return 1000
    return 400 if spec.solver.size <= 700 else 200


def held_out(predictor: Predictor, at: np.ndarray) -> Mixture:
    """For each draw, the targets of the rows at these positions, each given all the other rows."""
    return predictor.observed(predictor.without_each(at), predictor.spec.rows[at])


@dataclass
class Conditionals:
    """Each scored row's target given the other rows, for each kept draw."""

    draws: Draws
    most_draws: int
    positions: np.ndarray  # in the user's table
    X: np.ndarray
    y: np.ndarray
    belief: Mixture

    @classmethod
    def of(cls, spec: Spec, draws: Draws, cores: int | None) -> "Conditionals":
        most_rows = len(spec.rows) if spec.approximation is None and not spec.is_recursive else MOST_ROWS
        at = some_positions(len(spec.rows), most_rows, Stream.SCORED_ROWS.same_for_all())
        most, rows = _affordable_draws(spec, len(at)), spec.rows[at]
        predictor = Predictor(spec, as_theta(draws.subset(most)), cores)
        return cls(draws, most, spec.positions[at], rows.X, rows.y, held_out(predictor, at))

    def tree(self, rng: np.random.Generator) -> Any:
        tree = self.draws.tree(self.draws.thinned(self.most_draws))
        return with_row_groups(
            tree, self.y, self.belief.log_densities(self.y), self.belief.draw_each(rng), self.positions
        )

    def result(self, ci_prob: float, total_rows: int) -> "LeaveOneOut":
        from howsure.inference.elpd import LeaveOneOut

        terms = self.belief.log_densities(self.y)
        log_weights, pareto_k = smoothed_weights(terms)
        belief = self.belief.weighted(log_weights)
        below, at = belief.step(self.y)
        mean, pit, elpd = belief.mean(), within_step(below, at), belief.log_density(self.y)
        columns = {"observed": self.y, "mean": mean, "sd": belief.sd(), "pit": pit, "log_density": elpd}
        scores = {
            "rmse": float(np.sqrt(np.mean((self.y - mean) ** 2))),
            "coverage": float(np.mean((at >= (1 - ci_prob) / 2) & (below <= (1 + ci_prob) / 2))),
            "log_density": float(elpd.mean()),
        }
        held_out = self.draws.route not in ("map", "mle")
        if not held_out:
            message = "A point estimate has seen every row, so its leave-one-out score is too good. Use contrast()."
            warnings.warn(message, stacklevel=5)
        table, fitted = pd.DataFrame(columns, index=self.positions), log_mean_exp(terms, 0)
        return LeaveOneOut.of(table, elpd, scores, total_rows, len(terms), pareto_k, fitted, held_out=held_out)
