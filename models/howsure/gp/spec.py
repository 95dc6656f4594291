"""Everything that defines one GP on one table."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from howsure.core.draws import Draws
from howsure.core.parallel import BATCH_CELLS, chunks, thread_map
from howsure.core.steps import Step
from howsure.gp.covariance import Covariance
from howsure.gp.gaps import Donors, as_given
from howsure.gp.inputs import Inputs
from howsure.gp.kernels.parsing import parse
from howsure.gp.likelihood import MEAN_PARAMETERS, Marginal, combination, mean_basis
from howsure.gp.mixtures import Normals
from howsure.gp.observations.base import Observation
from howsure.gp.rows import Rows
from howsure.gp.solvers.accuracy import Accuracy
from howsure.gp.solvers.exact import Problem, Solver
from howsure.gp.solvers.frozen import Frozen
from howsure.gp.solvers.low_rank import Compression
from howsure.gp.solvers.sites import Sites
from howsure.gp.solvers.tiles import Tiles
from howsure.gp.solvers.timeline import Split
from howsure.inference.space import Parameter, Space, Theta, count_of, pick

_MANY_ROWS = 1600
MEANS = ("zero", "constant", "linear")


def _state_solver(split: Split, problem: Problem) -> Solver:
    from howsure.gp.solvers.states import StateSolver

    return StateSolver(problem, split)


@dataclass(frozen=True)
class Time:
    """The input that orders the rows, along which the fit can forecast."""

    name: str
    makes_series: bool  # whether forecasts are what the fit is for, and is scored on


@dataclass(frozen=True)
class Spec:
    inputs: Inputs
    kernel: str
    mean: str
    observation: Observation
    rows: Rows
    skipped: np.ndarray  # positions in the table of the rows that were left out
    parameters: list[Parameter]
    fills_gaps: bool = False  # otherwise a row with an empty input gets no prediction
    approximation: Compression | Tiles | None = None
    accuracy: Accuracy | None = None
    steps: tuple[Step, ...] = ()
    sites: Sites | Frozen | None = None  # what stands in for the rows' own likelihood
    site_error: float | None = None  # the sd, over the posterior, of the error that they make in its log density
    time: Time | None = None

    @property
    def is_series(self) -> bool:
        return self.time is not None and self.time.makes_series

    @cached_property
    def is_recursive(self) -> bool:
        """Whether the exact solver's work grows only linearly with the rows."""
        return not isinstance(self.sites, Sites) and Split.of(self.covariance) is not None

    @property
    def is_tiled(self) -> bool:
        """Then each draw costs hundreds of factorisations, and so many rows make the draws all but equal."""
        return (
            isinstance(tiles := self.approximation, Tiles)
            and tiles.blocks.given.size > 0
            and len(self.rows) > _MANY_ROWS
        )

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance(parse(self.kernel), self.inputs, {p.name for p in self.parameters if not p.free.any()})

    @cached_property
    def positions(self) -> np.ndarray:
        return np.delete(np.arange(len(self.rows) + len(self.skipped)), self.skipped)

    @cached_property
    def donors(self) -> Donors:
        return Donors(self.inputs, as_given(self.inputs, self.rows))

    def usable(self, rows: Rows) -> np.ndarray:
        """The positions of the new rows that get a prediction."""
        return np.arange(len(rows)) if self.fills_gaps else rows.complete

    def with_guesses(self, rows: Rows) -> Rows:
        """New rows with a likely value in each gap, if this model fills gaps."""
        has_gaps = self.fills_gaps and np.isnan(rows.X).any()
        return replace(rows, X=self.donors.filled(rows.X)) if has_gaps else rows

    @cached_property
    def space(self) -> Space:
        return Space(self.parameters)

    @property
    def mean_parameters(self) -> list[Parameter]:
        return [p for p in self.parameters if p.name in MEAN_PARAMETERS]

    @cached_property
    def noise_parameters(self) -> list[Parameter]:
        """The observation model's own."""
        names = {p.name for p in self.observation.parameters(1.0, [p.name for p in self.parameters])}
        return [p for p in self.parameters if p.name in names]

    def mean_features(self, X: np.ndarray) -> np.ndarray:
        """H, as (coefficients, rows)."""
        if self.mean == "zero":
            return np.empty((0, len(X)))
        slopes = [X[:, self.inputs.places[j].start] for j in self.inputs.measured if self.mean == "linear"]
        return np.array([np.ones(len(X)), *slopes])

    def problem_for(self, rows: Rows) -> Problem:
        form = self.observation.typical_form(rows)
        offset = 0.0 if self.mean == "zero" else float(form.targets.mean())
        centred = replace(form, targets=form.targets - offset)
        return Problem(
            self.covariance,
            self.observation,
            rows,
            centred,
            offset,
            self.mean_features(rows.X),
            mean_basis(self.mean_parameters, offset),
            None if (split := Split.of(self.covariance)) is None else partial(_state_solver, split),
        )

    @cached_property
    def exact(self) -> Solver:
        problem = self.problem_for(self.rows)
        return problem.solver() if self.sites is None else self.sites.solver(problem)

    @cached_property
    def solver(self) -> Solver:
        return self.exact if self.approximation is None else self.approximation.solver(self.exact)

    @cached_property
    def marginal(self) -> Marginal:
        return Marginal(self.solver)

    def on_rows(self, at: np.ndarray, theta: Theta, cores: int | None) -> "Spec":
        """The same model and solver, given only the rows at these positions. `theta` is a typical draw."""
        sites = self.sites and replace(self.sites, **{name: values[at] for name, values in vars(self.sites).items()})
        fewer = replace(self, rows=self.rows[at], sites=sites, approximation=None)
        return replace(fewer, approximation=self.approximation and self.approximation.again(fewer.exact, theta, cores))

    def noise(self, theta: Theta) -> np.ndarray:
        """The noise variance that all rows share, held above the solver's floor."""
        return np.hypot(self.observation.noise_variance(theta), self.solver.floor(theta))

    def combination(self, theta: Theta) -> np.ndarray:
        return combination(theta, self.exact.problem.offset)

    def prior_mean(self, theta: Theta, X: np.ndarray) -> np.ndarray:
        return self.exact.problem.offset - self.combination(theta)[:, 1:] @ self.mean_features(X)

    def log_likelihood(self, theta: Theta, cores: int | None) -> np.ndarray:
        """Of all rows, for each draw: given its curve if it has one, and otherwise with the curve integrated out."""
        if "curve" in theta:
            curve = Normals(theta["curve"], np.zeros_like(theta["curve"]))
            return (
                self.observation.predictive(theta, curve, self.rows, self.noise(theta))
                .log_densities(self.rows.y)
                .sum(1)
            )
        batches = [pick(theta, part) for part in chunks(count_of(theta), BATCH_CELLS / self.marginal.cells)]
        return np.concatenate(thread_map(self.marginal.values, batches, cores))

    def as_draws(self, route: str, theta: Theta, chains: int) -> Draws:
        draws = self.space.as_draws(route, theta, chains)
        for name, (source, values) in self.observation.derived(draws.values).items():
            draws.values[name], draws.dims[name], draws.free[name] = values, draws.dims[source], draws.free[source]
        return draws
