"""The Gaussian-process regressor."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from howsure.answers.surface import in_own_order
from howsure.core.draws import Draws
from howsure.core.errors import InputError, listed, require_choice
from howsure.core.limits import check_limit
from howsure.core.names import find_name
from howsure.core.predictive import Predictive
from howsure.core.priors import describe
from howsure.core.settings import as_count, as_seed
from howsure.core.steps import steps_table
from howsure.core.streams import Stream
from howsure.fit import Fit, describe_table, split_target
from howsure.gp import suggest
from howsure.gp.choosing import choose
from howsure.gp.design import Design, design_after, stated_design
from howsure.gp.fitting import APPROXIMATIONS, fit_spec
from howsure.gp.gaps import as_given
from howsure.gp.hidden import deferred_hidden
from howsure.gp.hints import HINTED_ROWS, Hint
from howsure.gp.inputs import DAYS
from howsure.gp.kernels.base import Kernel
from howsure.gp.kernels.parsing import parse
from howsure.gp.loo import Conditionals
from howsure.gp.model_data import rows_data
from howsure.gp.optimum import SIGNS, Search
from howsure.gp.prediction import COLUMNS, JOINT_ROWS, VARIANCE_PARTS, Predictor, prediction_draws, simulate_prior
from howsure.gp.review import RegressionReview
from howsure.gp.rows import Rows
from howsure.gp.search import hint_from
from howsure.gp.series.future import next_rows
from howsure.gp.spec import Spec
from howsure.gp.surface import Curve, parameter_draws
from howsure.gp.thresholds import chances
from howsure.gp.training import KNOWN_NOISE, Columns, known_variance, prepare
from howsure.gp.validation import leave_groups_out
from howsure.inference.model_data import Arrays, ModelData
from howsure.inference.pieces import Piece
from howsure.inference.space import as_theta, log_prior
from howsure.tables import frames

if TYPE_CHECKING:
    from howsure.inference.elpd import LeaveOneOut

_BAND_DRAWS, _BAND_CELLS = 32, 12_000  # the least, and draws times training rows
_COMPONENT_DRAWS, _PRIOR_RANGE_DRAWS = 100, 4000
_HOW_TO_FIT = {"method", "jacobian", "draws", "tune", "chains", "cores", "progressbar", "random_state"}


class GaussianProcess(RegressorMixin, Fit):
    """Gaussian-process regression with priors on the kernel's parameters.

    The target is a mean, plus a curve drawn from the kernel, plus noise. A fit amends that textbook model where the
    data clearly ask; `choices_` shows how. docs/gaussian-process.md and docs/beyond-the-textbook.md have the formulas.

    Parameters
    ----------
    kernel : str or Kernel, default "auto"
        An expression such as ``"rbf + periodic(period=1)"``, or an object from `howsure.kernels`. "auto" is the RBF.
        Unless `textbook`, the fit may make it rougher, and add terms.
    mean : {"constant", "zero", "linear"}, default "constant"
        What the curve returns to, far from the data.
    approximation : {"auto", "exact", "hsgp", "inducing"}, default "auto"
        The solver. "auto" is exact on small tables, and measures its error on large ones. "exact" also has the exact
        density check every draw.
    textbook : bool, default False
        Choose nothing: "auto" means the RBF kernel with Normal noise of one size on the target as it is, and rows with
        an empty input are left out. Stated priors and the method "mle" imply it.
    observation : {"auto", "normal", "student", "count"}, default "auto"
        How a row's target arises from the curve: with Normal or Student-t noise, or as a negative binomial count.
    transform : {"auto", "none", "log", "box-cox", "logit"}, default "auto"
        The scale on which the curve and the noise add up. All answers are in the target's own units.
    bounds : pair of float, optional
        What the target can never pass, such as (0, 100). The upper one may be infinite.
    varying_noise : bool or "auto", default "auto"
        Whether the noise changes with the inputs.
    log_inputs : list of str or int, or "auto", default "auto"
        The inputs that the kernel sees on a log scale. With a named kernel, "auto" means none.
    fill_gaps : bool or "auto", default "auto"
        Whether a row with an empty input is trained on and predicted. It is, except in a textbook model.
    group : str or int, optional
        The column that says which rows belong together, such as a subject or one of several series. The groups share
        a curve, and each may depart from it. Held-out scores then leave out whole groups.
    known_noise : str or int, optional
        The column of X that holds each row's known noise sd.
    categorical : list of str or int, optional
        Columns to read as labels, even if they are numbers.
    time_unit : {"year", "month", "week", "day", "hour", "minute", "second"}, default "year"
        The unit of the length scales and periods of dates.
    priors : dict, optional
        From a parameter's name, or ``name[column]``, to a `Prior`, its text, a PreliZ distribution, or a number that
        fixes the parameter. All are in the data's own units. `priors_` lists the names.
    method : {"sample", "nuts", "map", "mle"}, default "sample"
        The full posterior by the quickest sound route; the same by NUTS on `model_`; its mode; maximum likelihood.
    jacobian : bool, default True
        Whether MAP is the mode in the sampler's unconstrained space. False gives the answer of ``pm.find_MAP``.
    draws : int, optional
        Draws in each chain. By default 1,000, or on a larger table as few as pass the checks. With 1,000 or more and
        two chains, a run that falls short is repeated, longer or stricter.
    tune : int, optional
        Tuning steps. By default, as many as are needed.
    chains : int, default 4
        The number of chains.
    cores : int, optional
        Threads to use; by default all cores, up to 8. The numbers do not depend on it.
    target_accept : float, optional
        The acceptance rate that NUTS aims for. By default it is raised if transitions diverge.
    ci_prob : float, default 0.95
        The probability inside every interval. Intervals are equal-tailed.
    random_state : int or Generator, optional
        The same seed gives the same numbers. The seed in use is ``settings_.seed``.
    progressbar : bool, default True
        Whether to show progress on a terminal.

    Examples
    --------
    >>> from howsure import GaussianProcess
    >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
    >>> fit = GaussianProcess(random_state=0).fit(table, "y")
    >>> row = fit.predict_table({"x": 1.5}).iloc[0]
    >>> bool(row["obs_lower"] < 1 < row["obs_upper"]), round(row["mean"])
    (True, 1)
    """

    spec_: Spec

    def __init__(
        self,
        kernel: str | Kernel = "auto",
        mean: str = "constant",
        approximation: str = "auto",
        *,
        textbook: bool = False,
        observation: str = "auto",
        transform: str = "auto",
        bounds: tuple[float, float] | None = None,
        varying_noise: bool | str = "auto",
        log_inputs: Sequence[str | int] | str = "auto",
        fill_gaps: bool | str = "auto",
        group: str | int | None = None,
        known_noise: str | int | None = None,
        categorical: Sequence[str | int] | None = None,
        time_unit: str = "year",
        priors: Mapping[str, Any] | None = None,
        method: str = "sample",
        jacobian: bool = True,
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        target_accept: float | None = None,
        ci_prob: float = 0.95,
        random_state: Any = None,
        progressbar: bool = True,
    ) -> None:
        self.kernel, self.mean, self.approximation, self.observation = kernel, mean, approximation, observation
        self.textbook, self.transform, self.bounds, self.varying_noise = textbook, transform, bounds, varying_noise
        self.log_inputs, self.fill_gaps, self.group = log_inputs, fill_gaps, group
        self.known_noise, self.categorical, self.time_unit = known_noise, categorical, time_unit
        self.priors, self.method, self.jacobian, self.draws, self.tune = priors, method, jacobian, draws, tune
        self.chains, self.cores, self.target_accept, self.ci_prob = chains, cores, target_accept, ci_prob
        self.random_state, self.progressbar = random_state, progressbar

    def _set_transform(self, name: str) -> None:
        self._transform = name

    # scikit-learn takes whatever has a readable `transform` for a transformer, so this one is read by `get_params`.
    transform = property(
        fset=_set_transform, doc='The option of that name. Read it with ``get_params()["transform"]``.'
    )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The estimator's options, by name.

        Parameters
        ----------
        deep : bool, default True
            For scikit-learn. No option is an estimator, so it changes nothing.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> GaussianProcess(transform="log").get_params()["transform"]
        'log'
        """
        names = sorted(inspect.signature(type(self)).parameters)
        return {name: getattr(self, "_transform" if name == "transform" else name) for name in names}

    def fit(self, X: Any, y: Any) -> Self:
        """Find the posterior, or a point estimate.

        Rows with no target or no input at all are left out and counted; in a textbook model, so are those with any
        empty input. So is a row that repeats another in every input and in a finely measured target.

        Parameters
        ----------
        X : table
            A pandas, Polars or Arrow table, an array, a dict of columns or a list of rows.
        y : column or str
            The target, or the name of its column in X.

        Returns
        -------
        GaussianProcess
            This estimator.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.table_.rows_used
        6
        """
        return self._fit(X, y, *stated_design(self.get_params()))

    def _fit(self, X: Any, y: Any, design: Design, left_open: set[str], hint: Hint | None = None) -> Self:
        settings = self._settings()
        require_choice("approximation", self.approximation, APPROXIMATIONS)
        require_choice("time unit", self.time_unit, DAYS)
        frame, target = split_target(X, y)
        columns = Columns(
            parse(design.kernel),
            design.mean,
            self.known_noise,
            self.categorical,
            self.time_unit,
            design.fills_gaps,
            self.group,
            bool(left_open),
        )
        data = prepare(describe_table(X, frame, target), frame, target, columns)
        design = design.on(data)
        choice = choose(data, design, left_open, self.approximation, settings)
        spec = replace(choice.design.spec(data, self.priors, settings.method != "mle"), steps=choice.steps)
        self._adopt(data.table, settings, *fit_spec(spec, self.approximation, settings, choice.hint or hint))
        self._warn_unless_converged()
        return self

    @property
    def choices_(self) -> pd.DataFrame:
        """Each `step` that was tried, its `gain` in log evidence over the textbook model, and whether it was `kept`.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> x = list(range(15))
        >>> fit = GaussianProcess(method="map").fit({"x": x}, [(-1) ** v / 10 + v / 7 for v in x])
        >>> list(fit.choices_)
        ['step', 'gain', 'kept']
        """
        self._require_fit()
        return steps_table(self.spec_.steps)

    @property
    def _review(self) -> RegressionReview:
        return self._cached("review", lambda: RegressionReview(self))

    def _pymc(self) -> Any:
        from howsure.gp import pymc_model

        return pymc_model

    def _pieces(self) -> list[Piece]:
        return [piece for parameter in self.spec_.parameters for piece in parameter.pieces()]

    def _unstored(self) -> tuple[Arrays, dict[str, Any]]:
        return deferred_hidden(self.spec_, self.draws_, self.settings_), {}

    def _training_data(self) -> ModelData:
        return rows_data(self.spec_, self.spec_.rows)

    def _new_data(self, X: Any, y: Any) -> ModelData:
        rows = self._complete_rows(X, y)
        return rows_data(
            self.spec_, rows if y is not None else replace(rows, y=np.full(len(rows), self.spec_.rows.y.mean()))
        )

    def _prior_draws(self, rng: np.random.Generator, count: int) -> Draws:
        return self.spec_.as_draws("exact", self.spec_.space.draw_prior(rng, count), 1)

    def _log_densities(self, values: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        theta = as_theta(values)
        return log_prior(self.spec_.parameters, theta), self.spec_.log_likelihood(theta, self.settings_.cores)

    def _conditionals(self) -> Conditionals:
        return self._cached("conditionals", lambda: Conditionals.of(self.spec_, self.draws_, self.settings_.cores))

    def _row_tree(self) -> Any:
        return self._conditionals().tree(self.settings_.rng(Stream.REPLICATES))

    def _predictor(self, most: int | None = None) -> Predictor:
        self._require_fit()
        theta = as_theta(self.draws_.subset(most or prediction_draws(self.spec_)))
        return Predictor(self.spec_, theta, self.settings_.cores, self.settings_.progressbar)

    @property
    def _answering(self) -> Predictor:
        self._require_fit()
        return self._predictor(parameter_draws(self.spec_))

    def _surface(self, of: Any) -> Curve:
        if of is not None:
            raise InputError("A regression has no classes, so its answers take no class.")

        def make() -> Curve:
            cases, names = self._review.held_cases(), [item.name for item in self.spec_.inputs.own]
            X = in_own_order(cases.X[names], cases.y.to_numpy(), cases.weights)
            return Curve(X, names, None, self.settings_, pd.Timedelta(days=DAYS[self.time_unit]), self._answering)

        return self._cached("surface", make)

    def _typed(self, X: Any) -> pd.DataFrame:
        frame = self._rows(frames.as_rows(X))[0][self.spec_.inputs.names].reset_index(drop=True)
        read = {"numeric": frames.as_numbers, "date": frames.as_dates}
        return frame.assign(**{i.name: read[i.kind](frame[i.name]) for i in self.spec_.inputs.items if i.kind in read})

    def _levels(self) -> dict[str, list[str]]:
        return {item.name: list(item.levels) for item in self.spec_.inputs.own if item.levels}

    def _rows(self, X: Any, y: Any = None, absent_noise: float = 0.0) -> tuple[pd.DataFrame, Rows]:
        """The aligned table and its rows. `absent_noise` is the known variance of a row that gives none."""
        self._require_fit()
        noise_name = next((name for name, kind in self.table_.kinds.items() if kind == KNOWN_NOISE), None)
        if (group := self.spec_.inputs.group) is not None and frames.has_names(X):
            X, name = frames.as_frame(X), self.spec_.inputs.names[group]
            X = X if find_name(name, list(X.columns)) else X.assign(**{name: np.nan})
        frame = self._align(X, self.spec_.inputs.names, noise_name)
        known = known_variance(frame, noise_name) if noise_name in frame else np.full(len(frame), np.nan)
        rows = Rows.new(self.spec_.inputs.encode(frame), np.nan_to_num(known, nan=absent_noise))
        return frame, rows if y is None else replace(rows, y=frames.as_numbers(frames.as_column(y, "y", len(rows))))

    def _complete_rows(self, X: Any, y: Any = None) -> Rows:
        rows = self.spec_.with_guesses(self._rows(X, y)[1])
        self.spec_.inputs.require_filled(rows.X)
        return rows

    def predictive(self, X: Any) -> Predictive:
        """The distribution of a new observation at each row.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.

        Returns
        -------
        Predictive
            With `mean`, `quantile`, `cdf`, `log_density` and `sample`.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.predictive({"x": [1.5, 4.5]}).cdf(0.0).round().tolist()
        [0.0, 1.0]
        """
        return self._predictor().predictive(self._rows(X)[1])

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean of each row, which in a textbook model is NaN for a row with an empty input.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.
        return_std : bool, default False
            Whether to return the sd of a new observation too.

        Returns
        -------
        ndarray, or a pair of them

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.predict({"x": [1.5, 4.5]}).round().tolist()
        [1.0, -1.0]
        """
        if not return_std:
            return self._predictor().mean(self._rows(X)[1])
        columns = self._predictor().table(self._rows(X)[1], None)
        return columns["mean"], columns["obs_sd"]

    def predict_table(self, X: Any, above: float | None = None, below: float | None = None) -> pd.DataFrame:
        """The mean, with an sd and an interval for the curve and for a new observation.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.
        above : float, optional
            Adds `p_above`, the chance that a new observation exceeds it, with `p_above_lower` and `p_above_upper`.
        below : float, optional
            Likewise `p_below`.

        Returns
        -------
        DataFrame
            `mean`; `curve_sd`, `curve_lower` and `curve_upper`; the same for `obs`; `median`; and a `note`.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.predict_table({"x": 9})["note"].item()
        'extrapolation: x is above the training range'
        """
        return self._table(X, above, below)

    def _table(self, X: Any, above: float | None, below: float | None, ahead: str | None = None) -> pd.DataFrame:
        frame, rows = self._rows(X)
        columns = self._predictor().table(rows, self.settings_.tails)
        notes, bare = self.spec_.inputs.notes(rows.X, frame, self.spec_.fills_gaps, ahead), rows.known == 0
        if self.spec_.rows.known.any():
            notes[bare] = [f"{note}; obs has no known noise added".lstrip("; ") for note in notes[bare]]
        limits, rng = {"above": above, "below": below}, self.settings_.rng(Stream.ANSWERS)
        found = {name: columns[name] for name in COLUMNS}
        found |= chances(self._predictor(), rows, limits, self.settings_.tails, rng)
        return pd.DataFrame(found | {"note": pd.array(notes, dtype="str")}, frame.index)

    def forecast(self, n: int, above: float | None = None, below: float | None = None) -> pd.DataFrame:
        """`predict_table` for the next steps of the series' own calendar, for each group if there are several.

        Parameters
        ----------
        n : int
            The number of steps. Any other input is guessed; to give its values, use `predict_table`.
        above : float, optional
            Adds `p_above`, the chance that a new observation exceeds it, with `p_above_lower` and `p_above_upper`.
        below : float, optional
            Likewise `p_below`.

        Returns
        -------
        DataFrame
            The group and the time, and then the columns of `predict_table`.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> sales = {"year": list(range(2001, 2013)), "y": [3, 5, 4, 7, 8, 7, 10, 12, 11, 14, 15, 17.5]}
        >>> GaussianProcess(random_state=0).fit(sales, "y").forecast(2)["year"].tolist()
        [2013.0, 2014.0]
        """
        self._require_fit()
        rows = next_rows(self.spec_, as_count(n, "n"))
        if (others := [name for name in self.spec_.inputs.names if name not in rows]) and not self.spec_.fills_gaps:
            raise InputError(f"The next steps need values of {listed(others)}. Give the rows to predict.")
        return pd.concat(
            [rows, self._table(rows.reindex(columns=self.spec_.inputs.names), above, below, rows.columns[-1])], axis=1
        )

    def variance_parts(self, X: Any) -> pd.DataFrame:
        """A new observation's variance in three parts.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.

        Returns
        -------
        DataFrame
            `noise`, `function`, and `hyperparameters`, which is the part that a point estimate lacks.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.variance_parts({"x": 20}).idxmax(axis=1).item()
        'function'
        """
        frame, rows = self._rows(X)
        columns = self._predictor().table(rows, None)
        return pd.DataFrame({name: columns[name] for name in VARIANCE_PARTS}, frame.index)

    def components(self, X: Any) -> dict[str, pd.DataFrame]:
        """What each term of the kernel's sum adds to the curve, without the mean function.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.

        Returns
        -------
        dict
            From each term's name to its `mean`, `curve_sd`, `curve_lower` and `curve_upper`.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess("rbf + linear", method="map", random_state=0).fit(table, "y")
        >>> list(fit.components({"x": 2}))
        ['rbf', 'linear']
        """
        self._require_fit()
        return {name: self._bands(X, [t], _COMPONENT_DRAWS) for t, name in enumerate(self.spec_.covariance.term_names)}

    def _bands(self, X: Any, terms: list[int] | None = None, draws: int | None = None) -> pd.DataFrame:
        """The numbers of `predict_table` or of some terms. By default from few draws, which are enough for a figure."""
        frame, rows = self._rows(X)
        draws = min(draws or max(_BAND_DRAWS, _BAND_CELLS // len(self.spec_.rows)), prediction_draws(self.spec_))
        table = pd.DataFrame(self._predictor(draws).table(rows, self.settings_.tails, terms), frame.index)
        return table[["mean", "curve_sd", "curve_lower", "curve_upper"]] if terms else table

    def log_predictive(self, X: Any, y: Any) -> np.ndarray:
        """log p(y | x, training data) for each row.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.
        y : column
            The target of each row.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> likely, unlikely = fit.log_predictive({"x": [1.5, 1.5]}, [1, -1])
        >>> bool(likely > unlikely)
        True
        """
        return self._predictor().log_density(self._rows(X, y)[1])

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = None, noise: bool = False) -> np.ndarray:
        """Joint draws of the curve, or of new observations.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.
        n_samples : int, default 1
            The number of draws.
        random_state : int or Generator, optional
            By default the fit's own seed is used, so the draws are the same each time.
        noise : bool, default False
            Whether to draw new observations.

        Returns
        -------
        ndarray of shape (rows, n_samples)

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.sample_y({"x": [1, 2, 3]}, 100).shape
        (3, 100)
        """
        rows = self._rows(X)[1]
        rng = (
            self.settings_.rng(Stream.CURVES) if random_state is None else np.random.default_rng(as_seed(random_state))
        )
        return self._predictor().sample(rows, as_count(n_samples, "n_samples"), rng, noise)

    def prior_predictive(self, X: Any, n_samples: int = 1, noise: bool = True) -> np.ndarray:
        """Observations, or curves, simulated from the priors alone.

        Parameters
        ----------
        X : table
            At most 2,000 rows. For a textbook model, no input may be empty.
        n_samples : int, default 1
            The number of simulations.
        noise : bool, default True
            False gives curves.

        Returns
        -------
        ndarray of shape (rows, n_samples)

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.prior_predictive({"x": [1, 2, 3]}, 50).shape
        (3, 50)
        """
        if len(rows := self._complete_rows(X)) > JOINT_ROWS:
            raise InputError(f"prior_predictive takes at most {JOINT_ROWS:,} rows.")
        return simulate_prior(
            self.spec_, rows, as_count(n_samples, "n_samples"), self.settings_.rng(Stream.PRIOR_PREDICTIVE), noise
        )

    def suggest(self, n: int = 3, candidates: Any = None, aim: str = "curve") -> pd.DataFrame:
        """Where to measure next.

        Parameters
        ----------
        n : int, default 3
            The number of points.
        candidates : table, optional
            Rows to choose from, with their known noise if they have any. By default, points within the inputs' range:
            whole numbers, days or months for an input that has only those.
        aim : {"curve", "max", "min"}, default "curve"
            To learn the whole curve, or to find where it is highest or lowest.

        Returns
        -------
        DataFrame
            The points in order. `variance_reduction` is the expected share of the curve's variance removed by that
            point and those above it. For the other aims, `expected_gain` is how far their best should beat the best
            point so far.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.suggest(1, {"x": [2, 2.1, 9]})["x"].item()
        9.0
        """
        self._require_fit()
        predictor, rng = self._predictor(suggest.draws_for(self.spec_)), self.settings_.rng(Stream.SUGGESTIONS)
        check_limit("points to suggest", as_count(n, "n"))
        require_choice("aim", aim, ("curve", *SIGNS))
        search = Search(self._answering, SIGNS[aim], rng) if aim in SIGNS else None
        if candidates is None:
            rows = Rows.new(search.points()) if search else suggest.spread_points(self.spec_, rng)
            frame = self.spec_.inputs.decode(rows.X)
        else:
            frame, rows = self._rows(candidates, absent_noise=np.median(self.spec_.rows.known))
            frame, rows = frame.iloc[rows.complete], rows[rows.complete]
            if n > len(frame):
                raise InputError(f"Cannot suggest {n} points from {len(frame)} complete candidates.")
        if search:
            chosen, gains = search.next_points(rows.X, min(n, len(rows)))
        else:
            chosen, gains = suggest.choose(predictor, rows, n, candidates is None, rng)
        result = frame.iloc[chosen].reset_index(drop=True) if candidates is None else frame.iloc[chosen]
        columns = self._predictor().table(rows[chosen], None)
        added = {"mean": columns["mean"], "curve_sd": columns["curve_sd"]}
        added["expected_gain" if search else "variance_reduction"] = np.array(gains)
        return pd.concat([result, pd.DataFrame(added, index=result.index)], axis=1)

    def optimum(self, aim: str = "max") -> pd.DataFrame:
        """Where the curve is highest or lowest within the inputs' range, and its value there.

        Parameters
        ----------
        aim : {"max", "min"}, default "max"
            Which end to look for. With `group`, it is that of the shared curve.

        Returns
        -------
        DataFrame
            A row for each input, and a last for the target: `best`, `lower` and `upper`. An input's `best` is where the
            curve's mean is best. A label has the `probability` that its level is the best, in place of an interval.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> float(fit.optimum("max").loc["x", "best"])  # an input of whole numbers gets one
        2.0
        """
        require_choice("aim", aim, SIGNS)
        search = Search(self._answering, SIGNS[aim], self.settings_.rng(Stream.ANSWERS))
        return search.optimum(self.table_.target, self.settings_.tails)

    def log_marginal_likelihood(self) -> np.ndarray:
        """log p(y | parameters) for each draw, with the curve integrated out, in the target's own units.

        Returns
        -------
        ndarray of shape (chains, draws)

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.log_marginal_likelihood().shape
        (4, 1000)
        """
        if self.draws_.latent:
            raise InputError(f"With {self.spec_.observation.words}, the curve cannot be integrated out. Use loo().")
        chains, draws = self.draws_.shape
        return self._log_densities(self.draws_.subset(chains * draws))[1].reshape(chains, draws)

    def loo(self, *, groups: bool = True) -> "LeaveOneOut":
        """Leave-one-out, with one term per row, as ``az.compare`` takes it.

        In a series it measures how well a gap is filled, and not a forecast. `report` scores those.

        Parameters
        ----------
        groups : bool, default True
            With `group`, whether to hold out whole groups, in five folds. False scores new rows of known groups.

        Returns
        -------
        LeaveOneOut
            ArviZ's result. `table` has each row's held-out mean, sd and PIT, and `scores` the RMSE and coverage.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> list(fit.loo().scores)
        ['rmse', 'coverage', 'log_density']
        """
        if groups and self._review.leaves_out_groups:
            return self._cached("group loo", lambda: leave_groups_out(self))
        return self._cached("loo", lambda: self._conditionals().result(self.settings_.ci_prob, len(self.spec_.rows)))

    def refit(self, X: Any, y: Any, **changes: Any) -> Self:
        """A new fit to other rows of the same table, with this fit's kinds of input and its chosen model.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.
        y : column
            The target of each row.
        **changes
            Settings to change, as for the constructor.

        Returns
        -------
        GaussianProcess

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.refit({"x": [0, 1, 3]}, [0, 1, 0], method="map").table_.rows_used
        3
        """
        return self._refit(X, y, changes)

    def _refit(self, X: Any, y: Any, changes: Mapping[str, Any], is_near: bool = False) -> Self:
        """`is_near` says that the rows are this fit's own, or some of them."""
        frame = self._align(X, self.table_.names).assign(**dict.fromkeys(self.table_.left_out, np.nan))
        categorical = [name for name, kind in self.table_.kinds.items() if kind == "categorical"]
        is_near = is_near and len(frame) > HINTED_ROWS and changes.keys() <= _HOW_TO_FIT and not self.draws_.latent
        hint = hint_from(self.spec_, self.draws_) if is_near else None
        other = self._copy(categorical=categorical, **changes)
        return other._fit(frame, y, *design_after(self.spec_, self.get_params(), changes), hint)

    def with_method(self, method: str, **changes: Any) -> Self:
        """The same model on the same rows, by another method.

        Parameters
        ----------
        method : {"sample", "nuts", "map", "mle"}
            As for the constructor.
        **changes
            Settings to change, as for the constructor.

        Returns
        -------
        GaussianProcess

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.with_method("map").draws_.shape
        (1, 1)
        """
        other = self._refit(*self.training_rows(), changes | {"method": method}, is_near=True)
        kept = self.spec_.positions[other.spec_.positions]
        skipped = np.setdiff1d(np.arange(self.table_.rows_given), kept, assume_unique=True)
        other._adopt(
            self.table_,
            other.settings_,
            replace(other.spec_, skipped=skipped, steps=other.spec_.steps or self.spec_.steps),
            other.draws_,
        )
        return other

    def training_rows(self) -> tuple[pd.DataFrame, pd.Series]:
        """The rows that the fit holds.

        Returns
        -------
        X : DataFrame
        y : Series
            Both are indexed by position in the training table. Columns that were left out are empty.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.training_rows()[0]["x"].tolist()
        [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]
        """
        self._require_fit()
        spec = self.spec_
        known = {name: np.sqrt(spec.rows.known) for name, kind in self.table_.kinds.items() if kind == KNOWN_NOISE}
        X = (
            spec.inputs.decode(as_given(spec.inputs, spec.rows))
            .assign(**known)
            .reindex(columns=self.table_.names)
            .set_axis(spec.positions)
        )
        return X, pd.Series(spec.rows.y, X.index, name=self.table_.target)

    @property
    def priors_(self) -> dict[str, Any]:
        """Every parameter's final prior or fixed value, in the form that `priors` takes."""
        self._require_fit()
        return {name: prior for p in self.spec_.parameters for name, prior in zip(p.element_names(), p.priors)}

    def prior_table(self) -> pd.DataFrame:
        """The final priors in words, with the central range of each.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> list(fit.prior_table().index)
        ['lengthscale[x]', 'amplitude', 'noise', 'intercept']
        """
        priors = self.priors_
        drawn = self.spec_.space.draw_prior(self.settings_.rng(Stream.PRIOR), _PRIOR_RANGE_DRAWS)
        lower, upper = np.quantile(np.hstack(list(drawn.values())), self.settings_.tails, axis=0)
        columns = {"prior": list(map(describe, priors.values())), "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=pd.Index(list(priors), name="parameter"))
