"""A fit: what both estimators share, and all that checks, contrast, plots and storage may ask of one."""

import os
import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from howsure.answers.questions import Questions
from howsure.core import upward
from howsure.core.draws import Draws, group
from howsure.core.errors import InputError
from howsure.core.finding import Finding
from howsure.core.names import column_name, find_name, match_columns
from howsure.core.predictive import Predictive
from howsure.core.settings import DEFAULT_DRAWS, LABELS, Settings, as_seed
from howsure.core.streams import Stream
from howsure.core.table import TrainingTable
from howsure.inference.convergence import Convergence, combined, judge
from howsure.inference.model_data import Arrays, ModelData, pymc_tree
from howsure.inference.pieces import Piece
from howsure.inference.posterior import Posterior, parameters
from howsure.tables import frames
from howsure.tables.reader import reading_of

if TYPE_CHECKING:
    from howsure.inference.elpd import LeaveOneOut
    from howsure.review import Review

_PRIOR_DRAWS = 1000


def describe_table(X: Any, frame: pd.DataFrame, target: pd.Series) -> TrainingTable:
    return TrainingTable(list(frame.columns), frames.has_names(X), str(target.name or "y"), reading_of(X))


def split_target(X: Any, y: Any) -> tuple[pd.DataFrame, pd.Series]:
    """The features and the target, which may be given as the name of one of X's columns."""
    frame = frames.as_frame(X)
    if isinstance(y, str):
        y = column_name(y, list(frame.columns))
        frame, y = frame.drop(columns=y), frame[y]
    target = frames.as_column(y, "y", len(frame))
    if not frame.shape[1]:
        raise InputError(
            f"The table has no column besides the target: 0 feature(s) (shape={frame.shape}) "
            "while a minimum of 1 is required."
        )
    return frame, target


def require_width(frame: pd.DataFrame, table: TrainingTable, model: str) -> None:
    if (found := frame.shape[1]) != (needed := len(table.names)):
        raise InputError(f"X has {found} features, but {model} is expecting {needed} features as input.")


class Fit(Posterior, Questions, BaseEstimator):
    """A scikit-learn estimator whose fitted state is a table's description, a model's spec, and draws."""

    table_: TrainingTable
    spec_: Any

    # What each model supplies, beside its public methods below.

    @property
    @abstractmethod
    def _review(self) -> "Review":
        """The model's own checks and scores."""

    @abstractmethod
    def _pymc(self) -> Any:
        """The module that writes this model in PyMC."""

    @abstractmethod
    def _pieces(self) -> list[Piece]:
        """PyMC's free variables that are parts of a parameter."""

    @abstractmethod
    def _training_data(self) -> ModelData:
        """Of `model_` and `plain_model()` together."""

    @abstractmethod
    def _new_data(self, X: Any, y: Any) -> ModelData: ...

    @abstractmethod
    def _prior_draws(self, rng: np.random.Generator, count: int) -> Draws: ...

    @abstractmethod
    def _log_densities(self, values: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's log prior, and its log likelihood of all the rows together."""

    @abstractmethod
    def _row_tree(self) -> Any:
        """The thinned posterior, with a likelihood, a replicate and the observed target for some rows."""

    def _make_draws(self) -> Draws:
        """For a model that leaves its draws until they are asked for."""
        raise NotImplementedError

    def _unstored(self) -> tuple[Arrays, dict[str, Any]]:
        """Draws that are made only if they are read, and their coords."""
        return {}, {}

    # Becoming a fit.

    def _settings(self) -> Settings:
        options = {f.name: getattr(self, f.name) for f in fields(Settings) if f.name not in ("seed", "may_stop")}
        if options["draws"] is None:
            options |= {"draws": DEFAULT_DRAWS, "may_stop": True}
        return Settings(**options, seed=as_seed(self.random_state))

    def _adopt(self, table: TrainingTable, settings: Settings, spec: Any, draws: Draws | None) -> None:
        """Become a fit. Nothing changes before this, so a fit that fails leaves the last one whole."""
        self.table_, self.settings_, self.spec_ = table.without_unused_cells(), settings, spec
        self.n_features_in_ = len(table.names)
        self._cache = {} if draws is None else {"draws": draws}
        self.__dict__.pop("feature_names_in_", None)
        if table.named:
            self.feature_names_in_ = np.array(table.names, dtype=object)

    def _require_fit(self) -> None:
        if "_cache" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _cached[T](self, name: str, make: Callable[[], T]) -> T:
        self._require_fit()
        return super()._cached(name, make)

    def _copy(self, **changes: Any) -> Self:
        return type(self)(**self.get_params() | {"random_state": self.settings_.seed} | changes)

    @property
    def _stages_at_hand(self) -> list[Draws]:
        """Asking makes no exact draws."""
        return [self.draws_] if "draws" in self._cache else []

    @property
    def _chains_verdict(self) -> Convergence | None:
        """Of the stages that came from Markov chains, if any did."""
        found = [judge(draws, self.settings_.tails) for draws in self._stages_at_hand if draws.from_chains]
        return combined(found) if found else None

    def _warn_unless_converged(self) -> None:
        found = self._chains_verdict
        if found and (found.verdict == "fail" or (found.verdict == "warn" and self.settings_.may_extend)):
            warnings.warn(f"Sampling fell short: {'; '.join(found.problems)}.", ConvergenceWarning, stacklevel=3)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_cache" in state:  # PyMC models do not pickle, and everything but the draws can be rebuilt
            state["_cache"] = {name: value for name, value in self._cache.items() if name == "draws"}
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _align(self, X: Any, wanted: list[str] | None = None, optional: str | None = None) -> pd.DataFrame:
        """The fit's columns of X under their training names: by name if both tables have names, else by position."""
        self._require_fit()
        frame, table = frames.as_frame(X), self.table_
        wanted = list(table.kinds) if wanted is None else wanted
        present = list(frame.columns)
        if not (frames.has_names(X) and (table.named or set(wanted) <= set(present))):
            require_width(frame, table, type(self).__name__)
            frame, present = frame.set_axis(table.names, axis=1), table.names
        if optional is not None and find_name(optional, present):
            wanted = [*wanted, optional]
        return frame if wanted == present else frame[match_columns(wanted, present)].set_axis(wanted, axis=1)

    def _input_formats(self) -> dict[str, Any]:
        """How `read_table(..., like=self)` must read each of the fit's columns."""
        self._require_fit()
        reading = self.table_.reading
        formats = {}
        for name, kind in self.table_.kinds.items():
            cells = {"categorical": "label", "text": "text", "date": "date"}.get(kind, "number")
            known = reading.get("formats", {}).get(name, {})
            formats[name] = known if known.get("kind") else {"kind": cells}
        return reading | {"formats": formats}

    # The posterior.

    @property
    def draws_(self) -> Draws:
        """The posterior as plain arrays."""
        return self._cached("draws", self._make_draws)

    @property
    def prior_draws_(self) -> Draws:
        """Draws from the priors, as plain arrays."""
        return self._cached("prior", lambda: self._prior_draws(self.settings_.rng(Stream.PRIOR), _PRIOR_DRAWS))

    @property
    def _leading_columns(self) -> list[str]:
        return self._review.order

    @property
    def idata_(self) -> Any:
        """The posterior as a DataTree, for ArviZ and PyMC. A point estimate is one chain of one draw.

        It has every free variable of `model_` and of `plain_model()`, and their observed and constant data.
        """
        return self._cached(
            "idata", lambda: pymc_tree(self.draws_, self._pieces(), self._training_data(), *self._unstored())
        )

    @property
    def model_(self) -> Any:
        """The PyMC model that defines the fit, built on first use. Its log density takes the fit's shortcuts."""
        return self._cached("model", lambda: self._pymc().fast_model(self.spec_))

    def plain_model(self) -> Any:
        """A new PyMC model with the same priors and the textbook likelihood on observed rows, to read or to extend.

        Returns
        -------
        pymc.Model

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> [variable.name for variable in fit.plain_model().observed_RVs]
        ['y', 'x0_sky']
        """
        self._require_fit()
        return self._pymc().plain_model(self.spec_)

    def pymc_data(self, X: Any, y: Any = None) -> dict[str, np.ndarray]:
        """Other rows in the form that `plain_model()` has them, for ``pm.set_data``.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.
        y : column, optional
            Their targets. Without them, the first class or the training mean stands in.

        Returns
        -------
        dict
            From the name of each ``pm.Data`` to its array.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.pymc_data({"x": [2.5, 6]})["X"].tolist()
        [[2.5], [6.0]]
        """
        self._require_fit()
        return {name: np.asarray(values) for name, (_, values) in self._new_data(X, y).arrays().items()}

    def to_arviz(self) -> Any:
        """A thinned posterior with the groups on which ``az.loo``, LOO-PIT and the predictive plots are right.

        A large table is represented by a sample of its rows, which is the same for any seed.

        Returns
        -------
        DataTree
            A point estimate has no ``log_likelihood``, since ``az.loo`` needs draws.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.to_arviz().log_likelihood["y"].dims
        ('chain', 'draw', 'row')
        """
        self._require_fit()
        tree = self._row_tree()
        if self.settings_.method != "mle":
            tree["prior"] = self.prior_draws_.tree()["posterior"]
        return tree

    def _tree_with_totals(self, draws: int) -> Any:
        tree = self.draws_.tree(self.draws_.thinned(draws))
        for name, values in zip(("log_prior", "log_likelihood"), self._log_densities(self.draws_.subset(draws))):
            tree[name] = group({"total": ((), values.reshape(self.draws_.shape[0], -1))}, {})
        return tree

    def _power_scaling_tree(self) -> Any:
        return self._tree_with_totals(self._review.affordable_draws)

    def sensitivity_tree(self, draws: int = 1000) -> Any:
        """The groups on which ``az.psense`` is right. It needs the whole likelihood, and ``az.loo`` one term per row.

        Parameters
        ----------
        draws : int, default 1000
            About how many draws to keep, over all chains.

        Returns
        -------
        DataTree

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> import arviz as az
        >>> list(az.psense_summary(fit.sensitivity_tree()).columns)[:2]
        ['prior', 'likelihood']
        """
        if self.draws_.is_point:
            raise InputError('Power-scaling needs draws, and a point estimate has one. Use with_method("sample").')
        tree = self._tree_with_totals(draws)
        total = tree["log_prior"]["total"]
        if not np.ptp(total.to_numpy()):
            warnings.warn(
                "Every prior is flat, and no power changes a flat prior, so its sensitivity reads 0 whatever it is. "
                "Refit with another Dirichlet concentration to see how much it matters.",
                stacklevel=2,
            )
            nudges = np.linspace(0, 1e-9, total.size).reshape(total.shape)  # ArviZ refuses ties
            tree["log_prior"]["total"] = total + nudges
        return tree

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one NetCDF file, which `howsure.load` restores and ``az.from_netcdf`` opens.

        It holds training rows, but nothing of a column that the model left out.

        Parameters
        ----------
        path : str or path
            The file to write. An earlier one is replaced only once the new one is whole.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.save("sailing.nc")
        """
        upward.save(self, path)

    def each_method(self, ask: Callable[[Self], pd.DataFrame | pd.Series]) -> pd.DataFrame:
        """One answer by full Bayes, MAP and MLE, for the same model.

        Parameters
        ----------
        ask : function
            From a fit to a table or a Series, such as ``lambda fit: fit.effects()``.

        Returns
        -------
        DataFrame
            The three answers, with `method` first in the index.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.each_method(lambda fit: fit.difference({"sky": "sun"}, {"sky": "rain"}))["mean"].round(1).to_dict()
        {'full Bayes': 0.3, 'MAP': 0.3, 'MLE': 0.7}
        """
        self._require_fit()
        found = {name: ask(self._review.by_method(name)) for name in LABELS}
        if all(isinstance(each, pd.Series) for each in found.values()):
            return pd.DataFrame(found).T.rename_axis("method")
        return pd.concat(found, names=["method"])

    @property
    def _repr_html_(self) -> Callable[[], str]:
        if "_cache" not in self.__dict__:
            return super()._repr_html_
        model = Finding("model", "info", self._review.model_words, formulas=self._review.formulas())
        return lambda: upward.as_html(repr(self), [model, self.diagnose(), parameters(self)])

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if "_cache" not in self.__dict__:
            return super()._repr_mimebundle_(**kwargs)
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    # Public methods that each model writes and documents.

    @abstractmethod
    def fit(self, X: Any, y: Any) -> Self: ...

    @abstractmethod
    def predictive(self, X: Any) -> Predictive: ...

    @abstractmethod
    def predict_table(self, X: Any) -> pd.DataFrame: ...

    @abstractmethod
    def log_predictive(self, X: Any, y: Any) -> np.ndarray: ...

    @abstractmethod
    def loo(self, *, groups: bool = True) -> "LeaveOneOut": ...

    @abstractmethod
    def with_method(self, method: str, **changes: Any) -> Self: ...

    @abstractmethod
    def prior_table(self) -> pd.DataFrame: ...
