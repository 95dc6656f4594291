"""The Gaussian-process regressor."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from howsure import kernels
from howsure.core.draws import Draws
from howsure.core.errors import InputError, require_choice
from howsure.core.names import column_name
from howsure.core.parallel import BATCH_CELLS, chunks, thread_map
from howsure.core.priors import describe
from howsure.core.settings import as_seed
from howsure.core.streams import Stream
from howsure.fit import Estimator, TrainingTable, split_target
from howsure.gp import suggest
from howsure.gp.covariance import Covariance
from howsure.gp.defaults import resolve_parameters
from howsure.gp.inputs import DAYS, Input, Inputs, choose_inputs
from howsure.gp.prediction import JOINT_ROWS, Predictor, prediction_draws, simulate_prior
from howsure.gp.state import APPROXIMATIONS, GPState
from howsure.inference.space import Theta, as_theta, count_of, log_prior, pick
from howsure.tables import frames

if TYPE_CHECKING:
    from howsure.gp.loo import Conditionals
    from howsure.inference.elpd import LeaveOneOut

KNOWN_NOISE = "known noise"


class GaussianProcess(RegressorMixin, Estimator):
    """Gaussian-process regression with priors on the kernel's parameters. See docs/gaussian-process.md.

    `kernel` is an expression or an object from `howsure.kernels`; `mean` is "zero", "constant" or "linear".
    `known_noise` names a column of X that holds each row's known noise sd, `categorical` names columns to read as
    labels, and `time_unit` is the unit of dates' length scales and periods. docs/python.md has the shared settings.
    """

    state_: GPState

    def __init__(
        self,
        kernel: "str | kernels.Kernel" = "rbf",
        mean: str = "constant",
        approximation: str = "auto",
        *,
        known_noise: str | int | None = None,
        categorical: Sequence[str | int] | None = None,
        time_unit: str = "year",
        priors: Mapping[str, Any] | None = None,
        method: str = "sample",
        jacobian: bool = True,
        draws: int = 1000,
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        target_accept: float | None = None,
        ci_prob: float = 0.95,
        random_state: Any = None,
        progressbar: bool = True,
    ) -> None:
        self.kernel, self.mean, self.approximation = kernel, mean, approximation
        self.known_noise, self.categorical, self.time_unit = known_noise, categorical, time_unit
        self.priors, self.method, self.jacobian, self.draws, self.tune = priors, method, jacobian, draws, tune
        self.chains, self.cores, self.target_accept, self.ci_prob = chains, cores, target_accept, ci_prob
        self.random_state, self.progressbar = random_state, progressbar

    def fit(self, X: Any, y: Any) -> Self:
        """`y` is the target, or the name of its column in X. Rows with an empty cell are left out and counted."""
        settings, kernel = self._settings(), kernels.parse(self.kernel)
        require_choice("mean", self.mean, ("zero", "constant", "linear"))
        require_choice("approximation", self.approximation, APPROXIMATIONS)
        require_choice("time unit", self.time_unit, DAYS)
        frame, target = split_target(X, y)
        table = TrainingTable.of(X, frame, target)
        if frames.kind_of(target) == "date":
            raise InputError(f"The target {table.target!r} holds dates, and regression needs numbers.")
        values, noise_name = frames.as_numbers(target), None
        if self.known_noise is not None:
            noise_name = column_name(self.known_noise, table.names)
        known = _known_variance(frame, noise_name)
        frame, kinds, used = self._usable(frame, kernel, noise_name, ~np.isnan(values + known), table)
        inputs = Inputs([Input.of(frame[name], kind, self.time_unit) for name, kind in kinds.items()])
        table.kinds = {item.name: item.kind for item in inputs.items} | (
            {noise_name: KNOWN_NOISE} if noise_name else {}
        )
        table.rows_given, table.rows_used = len(used), int(used.sum())
        table.empty_cells[table.target] = int(np.isnan(values).sum())
        values = values[used]
        covariance = Covariance(kernel, inputs)
        parameters = resolve_parameters(covariance, inputs, values, self.mean, self.priors, settings.method != "mle")
        if np.ptp(values) == 0 and any(p.name.startswith("noise") and p.free.any() for p in parameters):
            raise InputError(f"The target {table.target!r} has one value, {values[0]:g}, so there is nothing to fit.")
        state = GPState(
            inputs,
            repr(kernel),
            self.mean,
            inputs.encode(frame),
            values,
            known[used],
            np.flatnonzero(~used),
            parameters,
        )
        self._adopt(table, settings, state, state.fit(self.approximation, settings))
        if (
            settings.is_point
            and np.std(self._predictor().mean(state.X[:: len(values) // 500 + 1])) < 0.1 * values.std()
        ):
            self.draws_.warnings.append("The fitted curve is flat: this estimate takes nearly all variation for noise.")
        self._warn_unless_converged([self.draws_])
        return self

    def _usable(
        self,
        frame: pd.DataFrame,
        kernel: kernels.Kernel,
        noise_name: str | None,
        used: np.ndarray,
        table: TrainingTable,
    ) -> tuple[pd.DataFrame, dict[str, str], np.ndarray]:
        """The complete rows of the input columns, those columns' kinds, and which rows those are."""

        def require_rows() -> None:
            if used.sum() < 2:
                raise InputError(
                    f"The table has {used.sum()} sample(s) with a target and every input; a GP needs 2 rows."
                )

        require_rows()
        asked = [self.categorical] if isinstance(self.categorical, str) else self.categorical or ()
        categorical = {column_name(name, table.names) for name in asked}
        named = {column_name(name, table.names) for leaf in kernel.leaves() for name in leaf.columns}
        names = [name for name in table.names if name != noise_name]
        if all(leaf.columns for leaf in kernel.leaves()) and self.mean != "linear":
            table.left_out = {name: "is not named in the kernel" for name in names if name not in named}
        kinds, left_out = choose_inputs(frame[[n for n in names if n not in table.left_out]], categorical, named)
        for name, kind in kinds.items():
            empty = (
                frames.factorize(frame[name])[0] < 0 if kind == "label" else np.isnan(frames.as_numbers(frame[name]))
            )
            table.empty_cells[name] = int(empty.sum())
            used = used & ~empty
        require_rows()
        if not used.all():  # what is left of a column may have one value
            frame = frame[used]
            kinds, flat = choose_inputs(frame[list(kinds)], categorical, set(kinds))
            left_out |= flat
        table.left_out |= left_out
        if lost := named & set(left_out):
            raise InputError(f"The kernel names the column {min(lost)!r}, which {left_out[min(lost)]}.")
        return frame, kinds, used

    def _pymc(self) -> Any:
        from howsure.gp import pymc_model as model

        return model

    def _predictor(self, most: int | None = None) -> Predictor:
        draws = self.draws_.subset(most or prediction_draws(self.state_))
        return Predictor(self.state_, as_theta(draws), self.settings_.cores)

    def _encode(self, X: Any) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """The aligned table, its encoded inputs, and the known noise variances (0 where none is given)."""
        self._require_fit()
        noise_name = next((name for name, kind in self.table_.kinds.items() if kind == KNOWN_NOISE), None)
        frame = self._align(X, self.state_.inputs.names, noise_name)
        return frame, self.state_.inputs.encode(frame), np.nan_to_num(_known_variance(frame, noise_name))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean and, with `return_std`, the sd of a new observation. NaN for a row with an empty input."""
        _, encoded, known = self._encode(X)
        if not return_std:
            return self._predictor().mean(encoded)
        columns = self._predictor().table(encoded, known, None)
        return columns["mean"], columns["obs_sd"]

    def predict_table(self, X: Any) -> pd.DataFrame:
        """The mean, with an sd and an interval for the curve and for a new observation, and a note for each row."""
        frame, encoded, known = self._encode(X)
        columns = self._predictor().table(encoded, known, self.settings_.tails)
        table = pd.DataFrame({k: v for k, v in columns.items() if not k.startswith("var_")}, index=frame.index)
        notes = self.state_.inputs.notes(encoded, frame)
        if self.state_.known.any():
            notes[known == 0] = [f"{note}; obs has no known noise added".lstrip("; ") for note in notes[known == 0]]
        return table.assign(note=pd.array(notes, dtype="str"))

    def variance_parts(self, X: Any) -> pd.DataFrame:
        """A new observation's variance as noise, function and hyperparameters. A point estimate lacks the last."""
        frame, encoded, known = self._encode(X)
        columns = self._predictor().table(encoded, known, None)
        return pd.DataFrame({k[4:]: v for k, v in columns.items() if k.startswith("var_")}, index=frame.index)

    def components(self, X: Any) -> dict[str, pd.DataFrame]:
        """The mean and interval of each term of the kernel's sum, without the mean function."""
        frame, encoded, known = self._encode(X)
        return {
            name: pd.DataFrame(
                self._predictor(100).table(encoded, known, self.settings_.tails, [t]), index=frame.index
            )[["mean", "curve_sd", "curve_lower", "curve_upper"]]
            for t, name in enumerate(self.state_.covariance.term_names)
        }

    def log_predictive(self, X: Any, y: Any) -> np.ndarray:
        """log p(y | x, training data) for each row."""
        _, encoded, known = self._encode(X)
        return self._predictor().log_density(encoded, frames.as_numbers(frames.as_column(y, "y", len(encoded))), known)

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = None, noise: bool = False) -> np.ndarray:
        """(rows, n_samples) joint draws of the curve, or with `noise`, of new observations."""
        _, encoded, known = self._encode(X)
        rng = (
            self.settings_.rng(Stream.CURVES) if random_state is None else np.random.default_rng(as_seed(random_state))
        )
        return self._predictor().sample(encoded, _count(n_samples, "n_samples"), rng, known if noise else None)

    def prior_predictive(self, X: Any, n_samples: int = 1, noise: bool = True) -> np.ndarray:
        """(rows, n_samples) observations, or curves, simulated from the priors alone at up to 2,000 complete rows."""
        _, encoded, known = self._encode(X)
        if len(encoded) > JOINT_ROWS or np.isnan(encoded).any():
            raise InputError(f"prior_predictive takes at most {JOINT_ROWS:,} rows, with no empty input.")
        return simulate_prior(
            self.state_,
            encoded,
            _count(n_samples, "n_samples"),
            self.settings_.rng(Stream.PRIOR_PREDICTIVE),
            known if noise else None,
        )

    def suggest(self, n: int = 3, candidates: Any = None) -> pd.DataFrame:
        """Where to measure next, among `candidates` or within the inputs' range.

        `variance_reduction` is the expected share of the curve's variance removed by that point and those above it.
        """
        predictor, rng, n = self._predictor(suggest.DRAWS), self.settings_.rng(Stream.SUGGESTIONS), _count(n, "n")
        if candidates is None:
            points = suggest.spread_points(self.state_.inputs, rng)
            frame = self.state_.inputs.decode(points)
        else:
            frame, points, _ = self._encode(candidates)
            complete = ~np.isnan(points).any(axis=1)
            frame, points = frame[complete], points[complete]
            if n > len(frame):
                raise InputError(f"Cannot suggest {n} points from {len(frame)} complete candidates.")
        chosen, gains = suggest.choose(predictor, points, n, candidates is None, rng)
        result = frame.iloc[chosen].reset_index(drop=True) if candidates is None else frame.iloc[chosen]
        columns = self._predictor().table(points[chosen], np.zeros(n), None)
        added = {"mean": columns["mean"], "curve_sd": columns["curve_sd"], "variance_reduction": gains}
        return pd.concat([result, pd.DataFrame(added, index=result.index)], axis=1)

    def log_marginal_likelihood(self) -> np.ndarray:
        """log p(y | parameters) in the target's own units, as (chain, draw)."""
        chains, draws = self.draws_.shape
        return self._log_marginal(as_theta(self.draws_.subset(chains * draws))).reshape(chains, draws)

    def _log_marginal(self, theta: Theta) -> np.ndarray:
        marginal = self.state_.marginal
        batches = [pick(theta, rows) for rows in chunks(count_of(theta), BATCH_CELLS / marginal.cells)]
        return np.concatenate(thread_map(marginal.values, batches, self.settings_.cores))

    def _conditionals(self) -> "Conditionals":
        from howsure.gp.loo import Conditionals

        return self._cached("conditionals", lambda: Conditionals.of(self.state_, self.draws_, self.settings_))

    def loo(self) -> "LeaveOneOut":
        """Leave-one-out with one term per row, as az.compare takes it. `.table` has each row's mean, sd and PIT."""
        return self._cached("loo", lambda: self._conditionals().result(self.settings_.ci_prob, len(self.state_.y)))

    def to_arviz(self) -> Any:
        """The posterior, thinned on large tables, with each row's likelihood and replicate given the other rows."""
        return self._with_prior(self._conditionals().tree(self.settings_.rng(Stream.REPLICATES)))

    def _prior_draws(self, rng: np.random.Generator, count: int) -> Draws:
        return self.state_.as_draws("exact", self.state_.space.draw_prior(rng, count), 1)

    def _log_densities(self, values: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return log_prior(self.state_.parameters, as_theta(values)), self._log_marginal(as_theta(values))

    def refit(self, X: Any, y: Any, **changes: Any) -> Self:
        """A new fit to other rows of the same table, with this fit's kinds of input, and any changed settings."""
        frame = self._align(X, self.table_.names).assign(**dict.fromkeys(self.table_.left_out, np.nan))
        categorical = [name for name, kind in self.table_.kinds.items() if kind == "categorical"]
        return self._copy(categorical=categorical, **changes).fit(frame, y)

    def with_method(self, method: str, **changes: Any) -> Self:
        """The same model on the same rows by another method, with any changed settings."""
        other = self.refit(*self.training_rows(), method=method, **changes)
        other.table_, other.state_.skipped = self.table_, self.state_.skipped
        return other

    def training_rows(self) -> tuple[pd.DataFrame, pd.Series]:
        """The rows that the fit holds, as X and y."""
        self._require_fit()
        X = self.state_.inputs.decode(self.state_.X)
        known = {name: np.sqrt(self.state_.known) for name, kind in self.table_.kinds.items() if kind == KNOWN_NOISE}
        X = X.assign(**known).reindex(columns=self.table_.names).set_axis(self.state_.positions)
        return X, pd.Series(self.state_.y, X.index, name=self.table_.target)

    @property
    def priors_(self) -> dict[str, Any]:
        """Every parameter's final prior or fixed value, in the form that `priors` takes."""
        self._require_fit()
        return {name: prior for p in self.state_.parameters for name, prior in zip(p.element_names(), p.priors)}

    def prior_table(self) -> pd.DataFrame:
        """The final priors in words, with the central range of each."""
        space = self.state_.space
        drawn = np.hstack(list(space.draw_prior(self.settings_.rng(Stream.PRIOR), 4000).values()))
        lower, upper = np.quantile(drawn, self.settings_.tails, axis=0)
        columns = {"prior": list(map(describe, self.priors_.values())), "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=pd.Index(list(self.priors_), name="parameter"))


def _count(value: object, name: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number above 0, not {value!r}.")
    return int(value)


def _known_variance(frame: pd.DataFrame, name: str | None) -> np.ndarray:
    if name is None or name not in frame:
        return np.zeros(len(frame))
    sds = frames.as_numbers(frame[name])
    if (sds < 0).any():
        raise frames.cell_error(frame[name], sds < 0, "a noise sd cannot be negative")
    return sds**2
