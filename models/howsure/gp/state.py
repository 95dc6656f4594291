"""Everything that defines one GP on one table, and how its posterior is found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from howsure.core.codec import storable
from howsure.core.draws import Draws
from howsure.core.errors import InputError
from howsure.core.limits import LIMITS, check_limit
from howsure.core.parallel import one_blas_thread, progress
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.gp.covariance import Covariance
from howsure.gp.inputs import Inputs
from howsure.gp.kernels.parsing import parse
from howsure.gp.likelihood import MEAN_PARAMETERS, Collapsed, Marginal, contrast_vector
from howsure.gp.solvers.bases import HilbertBasis
from howsure.gp.solvers.exact import Solver, noise_variance
from howsure.gp.solvers.low_rank import Compression
from howsure.gp.solvers.sizing import Accuracy, approximate
from howsure.gp.solvers.tiles import Blocks
from howsure.gp.starts import starting_points
from howsure.inference.fitting import fit_target
from howsure.inference.modes import Mode, find_modes
from howsure.inference.space import Parameter, Space, Theta, count_of
from howsure.inference.target import Target

APPROXIMATIONS = ("auto", "exact", "hsgp", "inducing")
# The most rows that "auto" solves exactly: about three minutes' work on two cores, or the limit when all is fixed.
EXACT_ROWS = {"sample": 1600, "nuts": 1100, "map": 3000, "mle": 3000, "fixed": LIMITS["rows for the exact GP"]}


@storable
@dataclass
class GPState:
    inputs: Inputs
    kernel: str
    mean: str
    X: np.ndarray
    y: np.ndarray
    known: np.ndarray  # each row's known noise variance
    skipped: np.ndarray  # positions in the table of the rows that were left out
    parameters: list[Parameter]
    approximation: Compression | Blocks | None = None
    accuracy: Accuracy | None = None

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance(parse(self.kernel), self.inputs)

    @property
    def positions(self) -> np.ndarray:
        return np.delete(np.arange(len(self.y) + len(self.skipped)), self.skipped)

    @cached_property
    def offset(self) -> float:
        return 0.0 if self.mean == "zero" else float(self.y.mean())

    @cached_property
    def space(self) -> Space:
        return Space(self.parameters)

    def mean_features(self, X: np.ndarray) -> np.ndarray:
        """H, as (coefficients, rows)."""
        slopes = [X[:, self.inputs.places[j].start] for j in self.inputs.measured if self.mean == "linear"]
        return np.array([np.ones(len(X)), *slopes])[: 0 if self.mean == "zero" else None]

    def contrast(self, theta: Theta) -> np.ndarray:
        return contrast_vector(theta, self.offset)

    def prior_mean(self, theta: Theta, X: np.ndarray) -> np.ndarray:
        return self.offset - self.contrast(theta)[:, 1:] @ self.mean_features(X)

    @cached_property
    def exact(self) -> Solver:
        return Solver(
            self.covariance, self.X, np.vstack([self.y - self.offset, self.mean_features(self.X)]), self.known
        )

    @cached_property
    def solver(self) -> Solver:
        return self.exact if self.approximation is None else self.approximation.solver(self.exact)

    @cached_property
    def marginal(self) -> Marginal:
        return Marginal(self.solver, self.offset)

    def fit(self, approximation: str, settings: Settings) -> Draws:
        mean = [p for p in self.parameters if p.name in MEAN_PARAMETERS]
        collapse = Collapsed.applies(mean)
        space = Space([p for p in self.parameters if not (collapse and p in mean)])

        def search(solver: Solver, starts: np.ndarray | None) -> tuple[Target, list[Mode]]:
            likelihood = (
                Collapsed(solver, self.offset, mean, settings.method) if collapse else Marginal(solver, self.offset)
            )
            jacobian = settings.jacobian or not settings.is_point
            target = Target(space, likelihood, settings.cores, settings.method != "mle", jacobian)
            if not space.size:
                return target, [Mode(np.empty(0), 0.0, np.empty(0, dtype=bool))]
            if starts is None:
                starts = starting_points(
                    target, self.covariance, solver.X, solver.targets[0], settings.rng(Stream.STARTS)
                )
            return target, find_modes(target, starts)

        if approximation == "hsgp" and not HilbertBasis.serves(self.covariance):
            raise InputError("hsgp serves sums of RBF and Matérn kernels on 1 to 3 numeric inputs. Use inducing.")
        most = EXACT_ROWS[settings.method if self.space.size else "fixed"]
        with one_blas_thread():
            if approximation == "exact" or (approximation == "auto" and len(self.y) <= most):
                check_limit("rows for the exact GP", len(self.y), 'Use approximation="auto".')
                with progress("Searching for modes", None, settings.progressbar):
                    target, modes = search(self.exact, None)
            else:
                found = approximate(self.exact, search, approximation, settings)
                self.approximation, self.accuracy = found.approximation, found.accuracy
                target, modes = found.target, found.modes

        def package(route: str, theta: Theta, chains: int) -> Draws:
            if isinstance(target.likelihood, Collapsed):
                theta = target.likelihood.complete(theta, settings.rng(Stream.MEAN_COEFFICIENTS), settings.cores)
            return self.as_draws(route, theta, chains)

        if space.size:
            return fit_target(target, modes, settings, package)
        if not collapse:
            return package("fixed", space.constrain(np.empty((1, 0))), 1)
        chains, count = (1, 1) if settings.is_point else (settings.chains, settings.chains * settings.draws)
        return package(settings.method if settings.is_point else "exact", space.constrain(np.empty((count, 0))), chains)

    def as_draws(self, route: str, theta: Theta, chains: int) -> Draws:
        draws = self.space.as_draws(route, theta, chains)
        if "noise_variance" in theta:
            draws.values["noise"] = np.sqrt(draws.values["noise_variance"])
            draws.dims["noise"], draws.free["noise"] = [], draws.free["noise_variance"]
        floored = np.count_nonzero(noise_variance(theta) < 3 * self.solver.floor(theta)) > count_of(theta) / 2
        if floored and not self.known.all():
            floor = np.sqrt(np.median(self.solver.floor(theta)))
            text = f"The noise reached its numerical floor, an sd of {floor:.2g}: the curve passes through every point."
            (draws.warnings if draws.is_point and draws.free["noise"] else draws.notes).append(text)
        return draws
