"""The GP's marginal likelihood by named parameters, with the mean's coefficients given or integrated out."""

import numpy as np

from howsure.core.parallel import BATCH_CELLS, chunks, thread_map
from howsure.core.priors import Prior
from howsure.core.streams import Stream
from howsure.gp.solvers.exact import Solver
from howsure.inference.space import Parameter, Space, Theta, count_of, pick

MEAN_PARAMETERS = ("intercept", "slope")
_MOST_KEPT_CELLS, _CELLS_PER_ENTRY = 20_000_000, 40  # Gram matrices are kept so that β needs no second factorisation


def combination(theta: Theta, offset: float) -> np.ndarray:
    """c = (1, -β) for each draw, which combines T's rows into residuals. The intercept is less the offset."""
    c = np.hstack([np.ones((count_of(theta), 1)), *(-theta[name] for name in MEAN_PARAMETERS if name in theta)])
    c[:, 1:2] += offset
    return c


def mean_basis(mean: list[Parameter], offset: float) -> np.ndarray:
    """With β = centre + scale b, c = basis @ (1, b). Any prior counts as a Normal of its mean and sd."""

    def moments(prior: Prior | float) -> tuple[float, float]:
        if not isinstance(prior, Prior):
            return prior, 0.0
        if prior.is_standard and prior.name == "Normal":
            return prior["mu"], prior["sigma"]
        drawn = Space([Parameter("b", [prior])]).draw_prior(Stream.PRIOR.same_for_all(), 200)["b"]
        return drawn.mean(), drawn.std()

    centre, scale = np.reshape([moments(prior) for parameter in mean for prior in parameter.priors], (-1, 2)).T
    basis = np.diag(np.r_[1, -scale])
    basis[1:, 0] = -centre
    basis[1:2, 0] += offset
    return basis


class Marginal:
    """log p(y | all parameters): the likelihood in `model_`."""

    def __init__(self, solver: Solver) -> None:
        self.solver, self.offset, self.cells = solver, solver.problem.offset, solver.cells

    def values(self, theta: Theta) -> np.ndarray:
        logdet, gram = self.solver.grams(theta)
        c = combination(theta, self.offset)
        return -0.5 * (logdet + np.einsum("si,sij,sj->s", c, gram, c))

    def gradient(self, theta: Theta) -> tuple[float, Theta]:
        logdet, gram, pullback = self.solver.grams_with_gradient(theta)
        if np.isnan(logdet[0]):
            return -np.inf, {}
        c = combination(theta, self.offset)[0]
        pull = gram[0] @ c
        return -0.5 * (logdet[0] + c @ pull), pullback(np.outer(c, c)) | {"intercept": pull[1:2], "slope": pull[2:]}


class Collapsed:
    """The same with Normal coefficients β removed: integrated out, or at their best for a point estimate.

    Given the kernel, β is exactly Normal. Drawing it afterwards spares the samplers a funnel against the amplitude.
    """

    def __init__(self, solver: Solver, mean: list[Parameter], method: str) -> None:
        self.solver, self.offset, self.cells, self.mean = solver, solver.problem.offset, solver.cells, mean
        self.integrate = method in ("sample", "nuts")
        self.basis = solver.problem.mean_basis
        self.centre, self.scale = -self.basis[1:, 0], -self.basis.diagonal()[1:]
        self.ridge = np.eye(len(self.scale)) * (1e-12 if method == "mle" else 1.0)
        self._grams: dict[bytes, np.ndarray] = {}

    @staticmethod
    def applies(mean: list[Parameter]) -> bool:
        priors = [prior for parameter in mean for prior in parameter.priors]
        return bool(priors) and all(isinstance(p, Prior) and p.is_standard and p.name == "Normal" for p in priors)

    def _posterior(self, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """b's mean and precision, and the quadratic form at that mean."""
        gram = self.basis.T @ gram @ self.basis
        precision = gram[:, 1:, 1:] + self.ridge
        usable = np.linalg.slogdet(precision)[0] > 0
        precision[~usable] = np.eye(len(self.scale))
        mean = -np.linalg.solve(precision, gram[:, 1:, :1])[..., 0]
        return mean, precision, np.where(usable, gram[:, 0, 0] + np.sum(gram[:, 0, 1:] * mean, axis=1), np.nan)

    @staticmethod
    def _keys(theta: Theta) -> list[bytes]:
        return [row.tobytes() for row in np.hstack(list(theta.values()))]

    def _value(self, theta: Theta, logdet: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if (gram[0].size + _CELLS_PER_ENTRY) * len(self._grams) < _MOST_KEPT_CELLS:
            self._grams.update(zip(self._keys(theta), gram))
        mean, precision, quadratic = self._posterior(gram)
        if self.integrate:
            quadratic = quadratic + np.linalg.slogdet(precision)[1]
        return -0.5 * (logdet + quadratic), mean, precision

    def values(self, theta: Theta) -> np.ndarray:
        return self._value(theta, *self.solver.grams(theta))[0]

    def gradient(self, theta: Theta) -> tuple[float, Theta]:
        logdet, gram, pullback = self.solver.grams_with_gradient(theta)
        value, mean, precision = self._value(theta, logdet, gram)
        if np.isnan(value[0]):
            return -np.inf, {}
        b = np.concatenate([[1.0], mean[0]])
        moments = np.outer(b, b)
        if self.integrate:
            moments[1:, 1:] += np.linalg.inv(precision[0])
        return value[0], pullback(self.basis @ moments @ self.basis.T)

    def _given(self, theta: Theta, cores: int | None) -> tuple[np.ndarray, np.ndarray]:
        """b's mean for each draw, and the upper triangular root of its precision."""
        keys = self._keys(theta)
        new = list({key: row for row, key in enumerate(keys) if key not in self._grams}.values())
        batches = [new[part] for part in chunks(len(new), BATCH_CELLS / self.cells) if new]
        for rows, grams in zip(
            batches, thread_map(lambda rows: self.solver.grams(pick(theta, rows))[1], batches, cores)
        ):
            self._grams.update(zip((keys[row] for row in rows), grams))
        b, precision, _ = self._posterior(np.array([self._grams[key] for key in keys]))
        return b, np.linalg.cholesky(precision, upper=True)

    def _with(self, theta: Theta, b: np.ndarray, root: np.ndarray, rng: np.random.Generator | None) -> Theta:
        if self.integrate and rng is not None:
            b = b + np.linalg.solve(root, rng.standard_normal((*b.shape, 1)))[..., 0]
        beta = self.centre + self.scale * b
        parts = {"intercept": beta[:, :1] + self.offset, "slope": beta[:, 1:]}
        return theta | {parameter.name: parts[parameter.name] for parameter in self.mean}

    def complete(self, theta: Theta, rng: np.random.Generator | None, cores: int | None) -> Theta:
        """Add β to draws of the other parameters: drawn, or without `rng` its mean."""
        return self._with(theta, *self._given(theta, cores), rng)

    def complete_from(self, theta: Theta, u: np.ndarray, at: np.ndarray, rng: np.random.Generator) -> Theta:
        """The same, with a factorisation only for the draws `at`.

        Every other draw takes the distribution of one of those, moved along its regression on the coordinates u.
        """
        b, root = self._given(pick(theta, at), self.solver.cores)
        scales = np.diagonal(root, axis1=1, axis2=2)
        known = np.hstack([b, np.log(scales), (root / scales[..., None]).reshape(len(at), -1)])
        slopes = np.linalg.lstsq(u[at] - u[at].mean(axis=0), known - known.mean(axis=0))[0]
        donors = rng.integers(len(at), size=len(u))
        b, logs, shape = np.split(known[donors] + (u - u[at[donors]]) @ slopes, [b.shape[1], 2 * b.shape[1]], axis=1)
        return self._with(theta, b, np.exp(logs)[..., None] * shape.reshape(-1, *root.shape[1:]), rng)
