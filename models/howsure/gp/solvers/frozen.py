"""Sites that no longer follow the parameters. They are a fixed Gaussian form, which any solver can take."""

from dataclasses import dataclass, replace

import numpy as np

from howsure.gp.observations.base import Form, Measured
from howsure.gp.solvers.exact import Problem, Solver


@dataclass(frozen=True)
class Frozen:
    targets: np.ndarray
    variances: np.ndarray
    shortfalls: np.ndarray  # of each site's log density from its row's, at the mode

    def solver(self, problem: Problem) -> Solver:
        """The typical variance takes the place of the shared noise, by which a low-rank basis is sized."""
        typical = float(1 / np.mean(1 / self.variances))
        form = Form(self.targets - problem.offset, self.variances - typical, self.shortfalls)
        return replace(problem, observation=Measured(typical), form=form).solver()

    def __str__(self) -> str:
        return "a Normal measurement of the curve in each row's place, fixed at the posterior's mode"
