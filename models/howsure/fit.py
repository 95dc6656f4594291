"""What both estimators share: settings, matching a table to the fit, and the posterior's views."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from howsure.core.codec import storable
from howsure.core.draws import Draws, group
from howsure.core.errors import InputError
from howsure.core.names import column_name, find_name, match_columns
from howsure.core.settings import Settings, as_seed
from howsure.core.streams import Stream
from howsure.inference.convergence import Convergence, combined, judge, summarise
from howsure.tables import frames

if TYPE_CHECKING:
    from howsure.core.finding import Finding


@storable
@dataclass
class TrainingTable:
    """The table that a fit was given, and what became of it."""

    names: list[str]
    named: bool
    target: str
    reading: dict[str, Any]
    kinds: dict[str, str] = field(default_factory=dict)  # of the columns used
    left_out: dict[str, str] = field(default_factory=dict)  # column -> reason
    empty_cells: dict[str, int] = field(default_factory=dict)
    rows_given: int = 0
    rows_used: int = 0

    @classmethod
    def of(cls, X: Any, frame: pd.DataFrame, target: pd.Series) -> "TrainingTable":
        from howsure.tables.reader import reading_of

        return cls(list(frame.columns), frames.has_names(X), str(target.name or "y"), reading_of(X))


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


class Estimator(BaseEstimator):
    table_: TrainingTable
    settings_: Settings
    _cache: dict[str, Any]

    def _settings(self) -> Settings:
        options = {f.name: getattr(self, f.name) for f in fields(Settings) if f.name != "seed"}
        return Settings(**options, seed=as_seed(self.random_state))

    def _adopt(self, table: TrainingTable, settings: Settings, state: Any, draws: Draws | None) -> None:
        """Become a fit. Nothing changes before this, so a fit that fails leaves the last one whole."""
        self.table_, self.settings_, self.state_, self.n_features_in_ = table, settings, state, len(table.names)
        self._cache = {} if draws is None else {"draws": draws}
        self.__dict__.pop("feature_names_in_", None)
        if table.named:
            self.feature_names_in_ = np.array(table.names, dtype=object)

    def _require_fit(self) -> None:
        if "_cache" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _cached[T](self, name: str, make: Callable[[], T]) -> T:
        self._require_fit()
        if name not in self._cache:
            self._cache[name] = make()
        return self._cache[name]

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
            self._require_width(frame, table)
            frame, present = frame.set_axis(table.names, axis=1), table.names
        if optional is not None and find_name(optional, present):
            wanted = [*wanted, optional]
        return frame if wanted == present else frame[match_columns(wanted, present)].set_axis(wanted, axis=1)

    def _require_width(self, frame: pd.DataFrame, table: TrainingTable) -> None:
        if (found := frame.shape[1]) != (needed := len(table.names)):
            raise InputError(
                f"X has {found} features, but {type(self).__name__} is expecting {needed} features as input."
            )

    def input_formats(self) -> dict[str, Any]:
        """How `read_table(..., like=self)` must read each of the fit's columns."""
        self._require_fit()
        reading = self.table_.reading
        formats = {}
        for name, kind in self.table_.kinds.items():
            cells = {"categorical": "label", "text": "text", "date": "date"}.get(kind, "number")
            known = reading.get("formats", {}).get(name, {})
            formats[name] = known if known.get("kind") else {"kind": cells}
        return {"formats": formats, "missing": reading.get("missing", []), "keep": reading.get("keep", [])}

    def _make_draws(self) -> Draws:
        raise NotImplementedError

    def _prior_draws(self, rng: np.random.Generator, count: int) -> Draws:
        raise NotImplementedError

    def _log_densities(self, values: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's log prior, and its log likelihood of all the rows together."""
        raise NotImplementedError

    def _pymc(self) -> Any:
        """The module that writes this model in PyMC."""
        raise NotImplementedError

    @property
    def draws_(self) -> Draws:
        """The posterior as plain arrays."""
        return self._cached("draws", self._make_draws)

    @property
    def prior_draws_(self) -> Draws:
        return self._cached("prior", lambda: self._prior_draws(self.settings_.rng(Stream.PRIOR), 1000))

    def _with_prior(self, tree: Any) -> Any:
        if self.settings_.method != "mle":
            tree["prior"] = self.prior_draws_.tree()["posterior"]
        return tree

    def sensitivity_tree(self, draws: int = 1000) -> Any:
        """The groups on which az.psense is right. It needs the whole likelihood, and az.loo one term per row."""
        tree = self.draws_.tree(self.draws_.thinned(draws))
        for name, values in zip(("log_prior", "log_likelihood"), self._log_densities(self.draws_.subset(draws))):
            tree[name] = group({"total": ((), values.reshape(self.draws_.shape[0], -1))}, {})
        return tree

    def _copy(self, **changes: Any) -> Self:
        return type(self)(**self.get_params() | {"random_state": self.settings_.seed} | changes)

    def _warn_unless_converged(self, stages: list[Any]) -> None:
        if any(draws and draws.route in ("mode-started", "nuts") for draws in stages):
            found = self.convergence_
            if found.verdict == "fail" or (found.verdict == "warn" and self.settings_.may_extend):
                warnings.warn(f"Sampling fell short: {'; '.join(found.problems)}.", ConvergenceWarning, stacklevel=3)

    @property
    def idata_(self) -> Any:
        """The posterior as a DataTree for ArviZ. A point estimate is one chain of one draw."""
        return self._cached("idata", lambda: self.draws_.tree())

    @property
    def model_(self) -> Any:
        """The PyMC model that defines the fit, built on first use."""
        return self._cached("model", lambda: self._pymc().fast_model(self.state_))

    def plain_model(self) -> Any:
        """A new PyMC model with the same priors and the textbook likelihood on observed rows."""
        self._require_fit()
        return self._pymc().plain_model(self.state_)

    @property
    def stages_(self) -> list[Draws]:
        """The draws of each model that the fit consists of."""
        return [self.draws_]

    def _verdicts(self) -> list[Convergence]:
        return self._cached("convergence", lambda: [judge(draws, self.settings_.tails) for draws in self.stages_])

    @property
    def convergence_(self) -> Convergence:
        return combined(self._verdicts())

    def summary(self) -> pd.DataFrame:
        """Each parameter's mean, sd and equal-tailed interval, with ArviZ's ESS and R-hat."""
        stages = zip(self.stages_, self._verdicts())
        return self._cached(
            "summary", lambda: pd.concat(summarise(d, self.settings_.tails, v) for d, v in stages)
        ).copy()

    def diagnose(self) -> "Finding":
        """The convergence verdict, with its reasons."""
        from howsure.reporting.posterior_checks import convergence

        return convergence(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one NetCDF file that `howsure.load` restores and `az.from_netcdf` opens."""
        from howsure.storage.files import write_files
        from howsure.storage.netcdf import fit_bytes

        write_files({path: fit_bytes(self)})

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if "_cache" not in self.__dict__:
            return super()._repr_mimebundle_(**kwargs)
        from howsure.reporting.page import fragment
        from howsure.reporting.posterior_checks import parameters

        return {"text/plain": repr(self), "text/html": fragment(repr(self), [self.diagnose(), parameters(self)])}
