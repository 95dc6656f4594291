"""The Naive Bayes classifier."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from howsure.core.draws import Draws
from howsure.core.errors import InputError, listed, require_choice, unknown
from howsure.core.names import column_name, match_columns
from howsure.core.parallel import progress
from howsure.core.priors import Prior, PriorBook, describe
from howsure.core.settings import Settings
from howsure.fit import Estimator, TrainingTable, split_target
from howsure.naive_bayes.explain import Explanation, explain_row
from howsure.naive_bayes.prediction import Predictor
from howsure.naive_bayes.state import PARAMETERS, NBState, choose_features, resolve_priors
from howsure.naive_bayes.tally import Tally
from howsure.tables import frames

if TYPE_CHECKING:
    from howsure.inference.elpd import LeaveOneOut

FAMILIES = ("gaussian", "categorical", "count", "text")


def split_rows(X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
    """Features, labels and weights. The last two may be given as names of X's columns."""
    frame, target = split_target(X, y)
    if sample_weight is None:
        return frame, target, np.ones(len(frame))
    if isinstance(sample_weight, str):
        frame, sample_weight = split_target(frame, sample_weight)
    column = frames.as_column(sample_weight, "sample_weight", len(frame))
    column = column.rename(column.name or "sample_weight")
    weights = frames.as_numbers(column)
    if (bad := ~(weights >= 0)).any():
        raise frames.cell_error(column, bad, "a weight must be a number from 0 up")
    return frame, target, np.ascontiguousarray(weights)


class NaiveBayes(ClassifierMixin, Estimator):
    """Naive Bayes with a posterior, for any mix of column types. See docs/naive-bayes.md.

    `features` maps a column to "gaussian", "categorical", "count" or "text"; other columns' kinds are read from them.
    `calibrate` fits a weight on each feature's evidence. docs/python.md has the shared settings.
    """

    state_: NBState

    def __init__(
        self,
        features: Mapping[Any, str] | None = None,
        calibrate: bool = False,
        *,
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
        self.features, self.calibrate = features, calibrate
        self.priors, self.method, self.jacobian, self.draws, self.tune = priors, method, jacobian, draws, tune
        self.chains, self.cores, self.target_accept, self.ci_prob = chains, cores, target_accept, ci_prob
        self.random_state, self.progressbar = random_state, progressbar

    def fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = ()) -> Self:
        """X is a table, or a Dask DataFrame. `y` and `sample_weight` are columns, or the names of columns of X.

        Weights are frequencies. `classes` adds classes that the rows may lack.
        """
        if type(X).__module__.startswith("dask.dataframe"):
            return self._fit_dask(X, y, sample_weight)
        settings = self._settings()
        return self._finish(*self._count(X, y, sample_weight, settings, None, classes), settings)

    def fit_batches(self, batches: Iterable[Any], y: str, sample_weight: str | None = None) -> Self:
        """Fit a stream of tables, such as `read_batches(path)`, in memory that does not grow with the rows."""
        settings, so_far = self._settings(), None
        with progress("Reading rows", None, settings.progressbar):
            for batch in batches:
                so_far = self._count(batch, y, sample_weight, settings, so_far)
        if so_far is None:
            raise InputError("The table has no rows.")
        return self._finish(*so_far, settings)

    def partial_fit(self, X: Any, y: Any, classes: Sequence[Any] | None = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one fit on all rows so far, in any order."""
        if self.calibrate:
            raise InputError("Calibration needs all rows at once. Use fit or fit_batches, or set calibrate=False.")
        so_far = (self.table_, self.state_.tally) if "_cache" in self.__dict__ else None
        settings = replace(self._settings(), seed=self.settings_.seed) if so_far else self._settings()
        table, tally = self._count(X, y, sample_weight, settings, so_far, () if classes is None else classes)
        return self._finish(table, tally, settings, partial=True)

    def _asked(self, names: list[str]) -> dict[str, str]:
        if self.features is not None and not isinstance(self.features, Mapping):
            raise InputError(
                f"features must map columns to families, such as {{'ward': 'categorical'}}, not be {self.features!r}."
            )
        for kind in (self.features or {}).values():
            require_choice("feature family", kind, FAMILIES)
        return {column_name(name, names): kind for name, kind in (self.features or {}).items()}

    def _count(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        settings: Settings,
        so_far: tuple[TrainingTable, Tally] | None,
        classes: Sequence[Any] = (),
        start: int = 0,
    ) -> tuple[TrainingTable, Tally]:
        frame, target, weights = split_rows(X, y, sample_weight)
        table, known = TrainingTable.of(X, frame, target), {}
        if so_far is not None:
            first, known, start = so_far[0], so_far[1].kinds, so_far[1].rows_given
            if first.named and table.named:
                frame = frame[match_columns(first.names, table.names)]
            self._require_width(frame, first)
            frame, table = frame.set_axis(first.names, axis=1), replace(first, reading=table.reading or first.reading)
        stated = known | self._asked(table.names)
        tally = Tally.of(frame, target, weights, stated, start, settings.seed, settings.cores, classes)
        return table, tally if so_far is None else so_far[1] + tally

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any) -> Self:
        import dask

        settings, blank = self._settings(), type(self)(self.features)

        def parts(column: Any) -> list[Any]:
            if column is None or isinstance(column, str):
                return [column] * X.npartitions
            if getattr(column, "npartitions", None) != X.npartitions:
                raise InputError("With a Dask DataFrame, give y and the weights as column names or as its own Series.")
            return column.to_delayed()

        count, one_core = dask.delayed(blank._count), replace(settings, cores=1)
        results = [
            count(*part, dask.delayed(one_core, traverse=False), None, (), number << 28)
            for number, part in enumerate(zip(X.to_delayed(), parts(y), parts(sample_weight)))
        ]
        tallies = [result[1] for result in results]
        while len(tallies) > 1:
            tallies = [reduce(operator.add, tallies[j : j + 2]) for j in range(0, len(tallies), 2)]
        table, tally = dask.compute(results[0][0], tallies[0])
        return self._finish(table, tally, settings)

    def _finish(self, table: TrainingTable, tally: Tally, settings: Settings, partial: bool = False) -> Self:
        asked = self._asked(table.names)
        kinds, left_out = choose_features(tally, asked)
        if not partial:
            _require_something_to_learn(table.target, tally, kinds, left_out)
        # A column that is left out may still have a prior: a fold or an early batch can make any column constant.
        possible = tally.kinds | asked | kinds
        columns = {p: [n for n in table.names if p in PARAMETERS.get(possible.get(n, ""), ()) or n in left_out]
                   for group in PARAMETERS.values() for p in group}  # fmt: skip
        columns = {"class_share": []} | {name: names for name, names in columns.items() if names}
        book = PriorBook(
            self.priors, columns | ({"temperature": [], "relative_weight": table.names} if self.calibrate else {})
        )
        estimate = "flat map" if settings.method == "map" and not settings.jacobian else settings.method
        priors = resolve_priors(tally, kinds, book, settings.method != "mle")
        state = NBState(tally, kinds, priors, estimate if settings.is_point else "predictive", settings.seed)
        draws = None
        if len(tally.classes) > 1:
            # Closed forms need no draws, so exact ones wait until something asks for them.
            draws = state.draws(settings) if state.in_pymc(settings) and not partial else None
        if self.calibrate and kinds:
            from howsure.naive_bayes import weights as calibration

            if estimate in ("mle", "flat map"):
                raise InputError("Calibration needs finite evidence, which mle and jacobian=False do not give.")
            likelihood = calibration.training_evidence(
                Predictor(state, lambda: draws or state.draws(settings), settings.cores)
            )
            state.calibration = calibration.fit_weights(
                likelihood, calibration.weight_parameters(state.features, book), settings
            )
        counted: dict[str, Any] = {
            "empty_cells": tally.empty_cells,
            "rows_given": tally.rows_given,
            "rows_used": tally.rows_used,
        }
        self._adopt(replace(table, kinds=kinds, left_out=left_out, **counted), settings, state, draws)
        if not partial:
            self._warn_unless_converged([draws, state.calibration and state.calibration.draws])
        return self

    def _adopt(self, table: TrainingTable, settings: Settings, state: Any, draws: Draws | None) -> None:
        super()._adopt(table, settings, state, draws)
        labels = state.tally.classes
        self.classes_ = np.array(labels, dtype=None if len(set(map(type, labels))) == 1 else object)
        if self.classes_.dtype.kind == "U":
            self.classes_ = self.classes_.astype(object)

    def _require_fit(self) -> None:
        super()._require_fit()
        if len(self.classes_) < 2:
            raise NotFittedError("The batches so far hold only one class. Add rows of another.")

    def _make_draws(self) -> Draws:
        draws = self.state_.draws(self.settings_)
        if collapses := self.state_.collapses():
            draws.warnings.append(
                f"The estimate collapsed, and rules out what it has not seen: {listed(collapses, 5)}."
            )
        return draws

    def _pymc(self) -> Any:
        from howsure.naive_bayes import pymc_model as model

        return model

    def _predictor(self) -> Predictor:
        return self._cached("predictor", lambda: Predictor(self.state_, lambda: self.draws_, self.settings_.cores))

    @property
    def stages_(self) -> list[Draws]:
        return [self.draws_, *([self.state_.calibration.draws] if self.state_.calibration else [])]

    @property
    def calibration_idata_(self) -> Any:
        """The posterior of the features' weights."""
        return self._calibration().draws.tree()

    @property
    def calibration_model_(self) -> Any:
        """The PyMC model of the features' weights."""
        from howsure.naive_bayes.weights import training_evidence

        stage = self._calibration()
        return self._cached(
            "calibration", lambda: self._pymc().calibration_model(stage, training_evidence(self._predictor()))
        )

    def _calibration(self) -> Any:
        self._require_fit()
        if self.state_.calibration is None:
            raise AttributeError("This fit has no calibration. Fit with calibrate=True.")
        return self.state_.calibration

    def _log_proba(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Log probabilities, and the rows that are impossible in every class. Those get the class shares."""
        log_proba = self._predictor().log_proba(frame)
        impossible = np.zeros(len(frame), dtype=bool)
        if self.settings_.is_point:
            impossible = np.isneginf(log_proba).all(axis=1)
            log_proba[impossible] = self._predictor().log_share
        return log_proba, impossible

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._log_proba(self._align(X))[0]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior predictive probability of each class in `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_table(self, X: Any) -> pd.DataFrame:
        """The prediction, each class's probability and interval, entropy in nats in two parts, and a note."""
        frame = self._align(X)
        log_proba, impossible = self._log_proba(frame)
        lower, upper, aleatoric, epistemic = self._predictor().uncertainty(frame, self.settings_.tails)
        lower[impossible] = upper[impossible] = aleatoric[impossible] = np.nan
        columns: dict[str, Any] = {"prediction": self.classes_[log_proba.argmax(axis=1)]}
        for k, name in enumerate(self.state_.classes):
            columns |= {
                f"p[{name}]": np.exp(log_proba[:, k]),
                f"lower[{name}]": lower[:, k],
                f"upper[{name}]": upper[:, k],
            }
        notes = self._predictor().notes(frame)
        notes[impossible] += "; impossible in every class under this estimate, so these are the class shares"
        note = pd.array([note[2:] for note in notes], dtype="str")
        return pd.DataFrame(columns | {"aleatoric": aleatoric, "epistemic": epistemic, "note": note}, index=frame.index)

    def proba_draws(self, X: Any) -> np.ndarray:
        """p(class | x, parameters) as (rows, classes, draws): what the intervals summarise."""
        return np.concatenate(self._predictor().over_draws(self._align(X), lambda p: p))

    def log_predictive(self, X: Any, y: Any) -> np.ndarray:
        """log p(y | x, training data) for each row: -inf for a label that the fit lacks, NaN for an empty one."""
        log_proba = self._predictor().log_proba(self._align(X))
        codes = frames.level_codes(frames.as_column(y, "y", len(log_proba)), self.state_.classes)
        return np.select(
            [codes >= 0, codes == frames.UNSEEN], [log_proba[np.arange(len(codes)), codes.clip(0)], -np.inf], np.nan
        )

    def explain(self, X: Any, row: int = 0, classes: Sequence[Any] | None = None) -> Explanation:
        """The evidence for one class against another in the row at position `row`; by default the top two."""
        frame = self._align(X.to_frame().T.infer_objects() if isinstance(X, pd.Series) else X)
        if not -len(frame) <= row < len(frame):
            raise InputError(f"There is no row at position {row} in a table of {len(frame)}.")
        pair = None
        if classes is not None:
            codes = frames.level_codes(pd.Series(list(classes), dtype=object), self.state_.classes)
            if len(codes) != 2:
                raise InputError(f"classes must name two of {listed(self.state_.classes)}.")
            if codes.min() < 0:
                raise unknown("class", classes[int(codes.argmin())], self.state_.classes)
            pair = (codes[0], codes[1])
        return explain_row(self._predictor(), frame.iloc[[row]], pair, self.settings_)

    def loo(self, calibrate: bool | None = None) -> "LeaveOneOut":
        """Leave-one-out of p(y | x) on the rows that the fit holds; exact under conjugate priors.

        `calibrate` scores the other variant than the one fitted. Calibration weights are cross-validated.
        """
        from howsure.naive_bayes.loo import leave_one_out
        from howsure.naive_bayes.weights import weight_parameters

        self._require_fit()
        state = self.state_
        parameters = state.calibration.parameters if state.calibration and calibrate is not False else None
        if calibrate and parameters is None and state.features:
            parameters = weight_parameters(state.features, PriorBook(None, {}))
        rows = state.tally.sample, state.tally.marks
        return self._cached(
            f"loo {bool(parameters)}", lambda: leave_one_out(self._predictor(), *rows, parameters, self.settings_)
        )

    def to_arviz(self) -> Any:
        """The posterior, thinned, with log p(y | x, draw) and replicated labels for a sample of rows."""
        from howsure.naive_bayes.loo import arviz_tree

        return self._with_prior(arviz_tree(self._predictor(), self.settings_))

    def _prior_draws(self, rng: np.random.Generator, count: int) -> Draws:
        drawn: dict[str, np.ndarray] = {}
        for family in (self.state_.shares, *self.state_.families):
            drawn |= family.draw_prior(rng, count) if family.dims else {}
        values = {name: drawn[name].reshape(1, count, *old.shape[2:]) for name, old in self.draws_.values.items()}
        return replace(self.draws_, values=values, stats={})

    def _log_densities(self, values: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        values = values | {"class_share": values["class_share"][:, None]}
        families = [family for family in (self.state_.shares, *self.state_.families) if family.dims]
        likelihood = [family.log_likelihood(values).sum(axis=(1, 2)) for family in families]
        return np.sum([family.log_prior(values) for family in families], axis=0), np.sum(likelihood, axis=0)

    def refit(self, X: Any, y: Any, sample_weight: Any = None, **changes: Any) -> Self:
        """A new fit to other rows of the same table, with this fit's classes and kinds, and any changed settings."""
        kinds = {name: "gaussian" if kind == "date" else kind for name, kind in self.table_.kinds.items()}
        frame = self._align(X, self.table_.names).assign(**dict.fromkeys(self.table_.left_out, np.nan))
        return self._copy(features=kinds, **changes).fit(frame, y, sample_weight, self.classes_)

    def with_method(self, method: str, **changes: Any) -> Self:
        """The same model on the same statistics by another method, with any changed settings."""
        self._require_fit()
        other = self._copy(method=method, **changes)
        return other._finish(self.table_, self.state_.tally, other._settings())

    def _copy(self, **changes: Any) -> Self:
        other = super()._copy(**changes)
        if other.method == "mle" or not other.calibrate or (other.method == "map" and not other.jacobian):
            priors = {
                k: v for k, v in (other.priors or {}).items() if not k.startswith(("temperature", "relative_weight"))
            }
            other.set_params(calibrate=False, priors=priors or None)
        return other

    def training_rows(self) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
        """The rows that the fit holds, as X, y and weights: all of a small table, a seeded sample of a large one."""
        self._require_fit()
        marks = self.state_.tally.marks
        y = pd.Series(self.classes_[marks["label"]], name=self.table_.target)
        X = self.state_.tally.sample.reindex(columns=self.table_.names)
        return (
            X.set_axis(marks["position"].to_numpy()),
            y.set_axis(marks["position"].to_numpy()),
            marks["weight"].to_numpy(),
        )

    @property
    def priors_(self) -> dict[str, Any]:
        """Every parameter's final prior or fixed value, in the form that `priors` takes."""
        self._require_fit()
        state = self.state_
        found = {
            f"{p}[{name}]" if name else p: spec for p, specs in state.priors.items() for name, spec in specs.items()
        }
        weights = state.calibration.parameters if state.calibration else []
        return found | {name: prior for p in weights for name, prior in zip(p.element_names(), p.priors)}

    def prior_table(self) -> pd.DataFrame:
        """The final priors in words."""
        texts = {
            name: f"Normal(mu={spec['mu']:.6g}, variance / mean_strength)"
            if isinstance(spec, Prior) and spec.is_centre
            else describe(spec)
            for name, spec in self.priors_.items()
        }
        return pd.DataFrame({"prior": texts}).rename_axis("parameter")


def _require_something_to_learn(target: str, tally: Tally, kinds: dict[str, str], left_out: dict[str, str]) -> None:
    if not tally.rows_used:
        raise InputError(f"The table has no rows with a value of {target!r} and a weight above zero.")
    if len(tally.classes) < 2:
        raise InputError(
            f"The target {target!r} has one value, {tally.classes[0]!r}: with one class there is nothing to tell apart."
        )
    if not kinds and any(reason.startswith("looks") for reason in left_out.values()):
        reasons = listed(f"{name} {reason}" for name, reason in left_out.items())
        raise InputError(
            f"No column can serve as a feature: {reasons}. Name one with --text or --categorical (features=)."
        )
