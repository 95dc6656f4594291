"""The Naive Bayes classifier."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from howsure.answers.surface import in_own_order
from howsure.core.draws import Draws
from howsure.core.errors import InputError, listed, unknown
from howsure.core.limits import check_limit
from howsure.core.parallel import progress
from howsure.core.predictive import Predictive
from howsure.core.priors import Prior, PriorBook, describe
from howsure.core.settings import Settings, as_count
from howsure.core.steps import steps_table
from howsure.core.table import TrainingTable
from howsure.fit import Fit
from howsure.inference.model_data import Arrays, ModelData, pymc_tree
from howsure.inference.pieces import Piece
from howsure.naive_bayes import labels, model_data
from howsure.naive_bayes.blocks import BLOCKS
from howsure.naive_bayes.blocks.concentration import Pooled
from howsure.naive_bayes.building import Options, Unfinished, build
from howsure.naive_bayes.counting import NUMBER, Counted, Counter
from howsure.naive_bayes.decisions import cost_table, decide
from howsure.naive_bayes.explain import Explanation, explain_row
from howsure.naive_bayes.fitting import posterior_draws
from howsure.naive_bayes.loo import leave_one_out, row_tree
from howsure.naive_bayes.plan import Plan
from howsure.naive_bayes.prediction import Predictor
from howsure.naive_bayes.predictive import Classes
from howsure.naive_bayes.review import ClassifierReview
from howsure.naive_bayes.spec import Spec, Weights
from howsure.naive_bayes.surface import Probabilities, typed, usual_outputs
from howsure.naive_bayes.tally import Tally
from howsure.naive_bayes.telling import telling
from howsure.naive_bayes.weights import training_evidence, weight_parameters
from howsure.tables import frames

if TYPE_CHECKING:
    from howsure.inference.elpd import LeaveOneOut


class NaiveBayes(ClassifierMixin, Fit):
    """Naive Bayes with a posterior, for any mix of column types.

    Each column adds its own evidence for each class. The fit starts from the textbook model, and amends it where
    held-out rows clearly ask; `choices_` shows how. The formulas are in docs/naive-bayes.md and
    docs/amended-naive-bayes.md.

    Parameters
    ----------
    features : dict, optional
        From a column to "gaussian", "categorical", "count" or "text", or to "number", which leaves its shape open.
        Other columns' kinds are read from their cells.
    calibrate : bool or "auto", default "auto"
        Whether to fit weights on the evidence, which mend overconfidence. False also means `textbook`.
    dependence : bool or "auto", default "auto"
        Whether to model how columns depend on each other, by covariances and pairs.
    textbook : bool, default False
        Whether to choose nothing. Whatever is not stated is then the textbook model's, as with `priors` or "mle".
    group : str or int, optional
        The column that says which rows belong together, such as a subject. It is no feature. The choosing, the weights
        and the held-out scores then leave out whole groups.
    priors : dict, optional
        From a parameter's name, or ``name[column]``, to a `Prior`, its text, a PreliZ distribution, or a number that
        fixes the parameter. All are in the data's own units. `priors_` lists the names.
    method : {"sample", "nuts", "map", "mle"}, default "sample"
        The full posterior by the quickest sound route; the same by NUTS on `model_`; its mode; maximum likelihood.
    jacobian : bool, default True
        Whether MAP is the mode in the sampler's unconstrained space. False gives the answer of ``pm.find_MAP``.
    draws : int, default 1000
        Draws in each chain. With 1,000 or more and two chains, a run that falls short is repeated, longer or stricter.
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
    >>> from howsure import NaiveBayes
    >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
    >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
    >>> fit.predict_table({"sky": "sun"})[["p[yes]", "lower[yes]", "upper[yes]"]].round(1).to_numpy().tolist()
    [[0.6, 0.1, 0.9]]
    """

    def __init__(
        self,
        features: Mapping[Any, str] | None = None,
        calibrate: bool | str = "auto",
        *,
        dependence: bool | str = "auto",
        textbook: bool = False,
        group: str | int | None = None,
        priors: Mapping[str, Any] | None = None,
        method: str = "sample",
        jacobian: bool = True,
        draws: int | None = 1000,
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        target_accept: float | None = None,
        ci_prob: float = 0.95,
        random_state: Any = None,
        progressbar: bool = True,
    ) -> None:
        self.features, self.calibrate, self.dependence, self.textbook = features, calibrate, dependence, textbook
        self.priors, self.method, self.jacobian, self.draws, self.tune = priors, method, jacobian, draws, tune
        self.chains, self.cores, self.target_accept, self.ci_prob = chains, cores, target_accept, ci_prob
        self.group, self.random_state, self.progressbar = group, random_state, progressbar

    def fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = ()) -> Self:
        """Count the rows, and find the posterior or a point estimate.

        Parameters
        ----------
        X : table
            A pandas, Polars, Arrow or Dask table, an array, a dict of columns or a list of rows.
        y : column or str
            The labels, or the name of their column in X.
        sample_weight : column or str, optional
            How many cases each row stands for, or the name of that column in X.
        classes : list, optional
            Classes to add, which the rows may lack.

        Returns
        -------
        NaiveBayes
            This estimator.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.classes_.tolist()
        ['no', 'yes']
        """
        settings = self._settings()
        counter = self._counter(classes, settings)
        is_dask = type(X).__module__.startswith("dask.dataframe")
        return self._finish(
            counter.count_dask(X, y, sample_weight) if is_dask else counter.count(X, y, sample_weight), settings
        )

    def fit_batches(self, batches: Iterable[Any], y: str, sample_weight: str | None = None) -> Self:
        """Fit a stream of tables, in memory that does not grow with the rows.

        Parameters
        ----------
        batches : iterable of tables
            Such as ``read_batches(path)``.
        y : str
            The name of the column of labels.
        sample_weight : str, optional
            The name of the column that says how many cases each row stands for.

        Returns
        -------
        NaiveBayes
            This estimator.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> batch = {"sky": ["sun", "rain"], "sail": ["yes", "no"]}
        >>> NaiveBayes().fit_batches([batch, batch], "sail").table_.rows_used
        4
        """
        settings, so_far = self._settings(), None
        with progress("Reading rows", None, settings.progressbar):
            for batch in batches:
                so_far = self._counter((), settings).count(batch, y, sample_weight, so_far)
        if so_far is None:
            raise InputError("The table has no rows.")
        return self._finish(so_far, settings)

    def partial_fit(self, X: Any, y: Any, classes: Sequence[Any] | None = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one fit on all rows so far, in any order.

        The model is chosen and weighted when it is next used.
        A column that was left out when the fit was saved stays out, since its values were not kept.

        Parameters
        ----------
        X : table
            The further rows.
        y : column or str
            Their labels, or the name of that column in X.
        classes : list, optional
            Classes to add, which the rows may lack.
        sample_weight : column or str, optional
            How many cases each row stands for, or the name of that column in X.

        Returns
        -------
        NaiveBayes
            This estimator.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.partial_fit({"sky": ["fog"], "sail": ["no"]}, "sail").table_.rows_used
        6
        """
        so_far = Counted(self.table_, self._tally) if "_cache" in self.__dict__ else None
        settings = replace(self._settings(), seed=self.settings_.seed) if so_far else self._settings()
        counter = self._counter(() if classes is None else classes, settings)
        return self._finish(counter.count(X, y, sample_weight, so_far), settings, is_final=False)

    def _options(self) -> Options:
        return Options(**{field.name: getattr(self, field.name) for field in fields(Options)})

    def _counter(self, classes: Sequence[Any], settings: Settings) -> Counter:
        return Counter(self.features, classes, settings.cores, self.group, self._options().are_open(settings.method))

    def _finish(self, counted: Counted, settings: Settings, is_final: bool = True, plan: Plan | None = None) -> Self:
        table, model = build(counted, self._options(), settings, is_final)
        if is_final:
            self._adopt(table, settings, *replace(model, plan=plan).finished)
            self._warn_unless_converged()
        else:
            self._adopt(table, settings, model, None)
        return self

    def _adopt(self, table: TrainingTable, settings: Settings, spec: Spec | Unfinished, draws: Draws | None) -> None:
        super()._adopt(table, settings, spec, draws)
        self.classes_ = labels.as_array(self._tally.classes)

    @property
    def spec_(self) -> Spec:
        """All that defines the model, for code that extends it."""
        return self._spec.finished[0] if isinstance(self._spec, Unfinished) else self._spec

    @spec_.setter
    def spec_(self, spec: Spec | Unfinished) -> None:
        self._spec = spec

    @property
    def _tally(self) -> Tally:
        return self._spec.spec.tally if isinstance(self._spec, Unfinished) else self._spec.tally

    def _require_fit(self) -> None:
        super()._require_fit()
        if len(self.classes_) < 2:
            raise NotFittedError("The batches so far hold only one class. Add rows of another.")

    def _copy(self, **changes: Any) -> Self:
        other = super()._copy(**changes)
        if other.priors and other.calibrate in ("auto", False):
            own = {
                name: p for name, p in other.priors.items() if not name.startswith(("temperature", "relative_weight"))
            }
            other.set_params(priors=own or None)
        return other

    @property
    def _review(self) -> ClassifierReview:
        return self._cached("review", lambda: ClassifierReview(self))

    @property
    def _stages_at_hand(self) -> list[Draws]:
        return super()._stages_at_hand + ([self.spec_.weights.draws] if self.spec_.weights else [])

    def _make_draws(self) -> Draws:
        return posterior_draws(self.spec_, self.settings_)

    def _pymc(self) -> Any:
        from howsure.naive_bayes import pymc_model

        return pymc_model

    def _pieces(self) -> list[Piece]:
        return [piece for block in self.spec_.factors for piece in block.pieces()]

    def _unstored(self) -> tuple[Arrays, dict[str, Any]]:
        blocks = self.spec_.blocks
        arrays = {name: entry for block in blocks for name, entry in block.unstored(*self.draws_.shape).items()}
        return arrays, {dim: names for block in blocks for dim, names in block.coords.items()}

    def _training_data(self) -> ModelData:
        rows = model_data.training_data(self.spec_) or ModelData()
        return ModelData.joined([model_data.statistics_data(self.spec_.factors), rows])

    def _new_data(self, X: Any, y: Any) -> ModelData:
        frame = self._align(X)
        codes = np.zeros(len(frame), dtype=int) if y is None else self._codes(y, len(frame))
        if (codes < 0).any():
            raise unknown("class", np.asarray(y)[codes.argmin()], self.spec_.classes)
        return model_data.rows_data(self.spec_, frame, codes)

    def _prior_draws(self, rng: np.random.Generator, count: int) -> Draws:
        drawn = {
            name: each
            for block in self.spec_.factors
            if block.dims
            for name, each in block.draw_prior(rng, count).items()
        }
        values = {name: drawn[name].reshape(1, count, *old.shape[2:]) for name, old in self.draws_.values.items()}
        return replace(self.draws_, values=values, stats={})

    def _log_densities(self, values: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        stored = [block for block in self.spec_.factors if block.dims]
        likelihood = [block.log_likelihood(values).sum(axis=(1, 2)) for block in stored]
        return np.sum([block.log_prior(values) for block in stored], axis=0), np.sum(likelihood, axis=0)

    def _row_tree(self) -> Any:
        return row_tree(self._predictor(), self.settings_)

    def _predictor(self) -> Predictor:
        return self._cached("predictor", lambda: Predictor(self.spec_, lambda: self.draws_, self.settings_.cores))

    def _surface(self, of: Any) -> Probabilities:
        predictor, spec = self._predictor(), self.spec_
        outputs = usual_outputs(spec) if of is None else self._codes([of], 1).tolist()
        if outputs[0] < 0:
            raise unknown("class", of, spec.classes)
        marks, names = spec.tally.marks, [name for name, kind in spec.kinds.items() if kind != "text"]
        X = self._cached(
            "own rows",
            lambda: in_own_order(self._typed(spec.tally.sample), marks["label"].to_numpy(), marks["weight"].to_numpy()),
        )
        classes = [spec.classes[k] for k in outputs]
        return Probabilities(X, names, classes, self.settings_, pd.Timedelta(days=1), predictor, outputs)

    def _typed(self, X: Any) -> pd.DataFrame:
        return typed(self._align(frames.as_rows(X)), self.table_.kinds)

    def _levels(self) -> dict[str, list[str]]:
        kinds = self.table_.kinds
        return {name: list(own.levels) for name, own in self.spec_.counts.items() if kinds[name] == "categorical"}

    def _codes(self, y: Any, rows: int) -> np.ndarray:
        return frames.level_codes(frames.as_column(y, "y", rows), self.spec_.classes)

    @property
    def stages_(self) -> list[Draws]:
        """The draws of the blocks and, with calibration, those of the weights."""
        draws = self.draws_
        return [draws, self.spec_.weights.draws] if self.spec_.weights else [draws]

    @property
    def choices_(self) -> pd.DataFrame:
        """Each `step` that was tried, its `gain` over the textbook model, whether it was `kept`, and its `log_loss`.

        Both scores are of held-out rows: the gain in nats over all of them, and the loss per row.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> fit = NaiveBayes().fit({"x": [1, 2, 4, 8, 16, 2] * 10}, ["a", "b", "a", "b", "a", "b"] * 10)
        >>> fit.choices_.query("kept")["step"].tolist()
        ['one weight on all the evidence', 'histograms and log scales']
        """
        self._require_fit()
        plan = self.spec_.plan
        table = steps_table(plan.steps)
        return table.assign(log_loss=plan.textbook_loss - table["gain"] / plan.scored_rows)

    def telling(self, n: int = 20) -> pd.DataFrame:
        """The words and levels that most surely point to one class.

        Parameters
        ----------
        n : int, default 20
            How many to list. The classes take turns.

        Returns
        -------
        DataFrame
            By `column` and `level`: the `class`, the level's `count` in it, and the log of how many times commoner it
            is there than in the other classes (`log_ratio`), with `lower` and `upper`.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> texts = ["win cash", "win a prize", "see you", "see the game"]
        >>> fit = NaiveBayes({"text": "text"}, random_state=0).fit({"text": texts}, ["spam", "spam", "ham", "ham"])
        >>> fit.telling(2)["class"].to_dict()
        {('text', 'see'): 'ham', ('text', 'win'): 'spam'}
        """
        self._require_fit()
        return telling(self.spec_, as_count(n, "n"), self.settings_)

    def _weights(self) -> Weights:
        self._require_fit()
        if self.spec_.weights is None:
            raise AttributeError("This fit has no calibration. Fit with calibrate=True.")
        return self.spec_.weights

    @property
    def calibration_idata_(self) -> Any:
        """The posterior of the features' weights, with the data of `calibration_model_`."""
        stage = self._weights()
        pieces = [piece for parameter in stage.parameters for piece in parameter.pieces()]
        return pymc_tree(stage.draws, pieces, training_evidence(self._predictor()).data(), {}, {})

    @property
    def calibration_model_(self) -> Any:
        """The PyMC model of the features' weights."""
        parameters = self._weights().parameters
        return self._cached("calibration", lambda: training_evidence(self._predictor()).model(parameters))

    def _log_proba(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Log probabilities, and the rows that are impossible in every class. Those get the class shares."""
        log_proba = self._predictor().log_proba(frame)
        impossible = np.zeros(len(frame), dtype=bool)
        if self.settings_.is_point:
            impossible = np.isneginf(log_proba).all(axis=1)
            log_proba[impossible] = self._predictor().log_share
        return log_proba, impossible

    def predictive(self, X: Any) -> Predictive:
        """The distribution of each row's class, counted as its position in `classes_`.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.

        Returns
        -------
        Predictive
            With `mean` (the probabilities), `quantile`, `cdf`, `log_density` and `sample`.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.predictive({"sky": "rain"}).quantile(0.5).tolist()
        [0]
        """
        return Classes(self._predictor().log_proba(self._align(X)))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, without underflow.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.

        Returns
        -------
        ndarray of shape (rows, classes)

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.predict_log_proba({"sky": "sun"}).round(2).tolist()
        [[-0.88, -0.54]]
        """
        return self._log_proba(self._align(X))[0]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior predictive probability of each class in `classes_`.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.

        Returns
        -------
        ndarray of shape (rows, classes)

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.predict_proba({"sky": "sun"}).round(2).tolist()
        [[0.42, 0.58]]
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable class.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.predict({"sky": ["sun", "rain"]}).tolist()
        ['yes', 'no']
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of labelled rows whose class is predicted. Labels match in any spelling that `fit` would merge.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.
        y : column
            The target of each row.
        sample_weight : column, optional
            How many cases each row stands for.

        Returns
        -------
        float

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.score(days, days["sail"])
        0.8
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        codes = self._codes(y, len(best))
        weights = np.ones(len(best)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        return float(np.average(best == codes, weights=np.where(codes == frames.MISSING, 0, weights)))

    def predict_table(self, X: Any, costs: Any = None) -> pd.DataFrame:
        """The prediction, with each class's probability and its interval.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.
        costs : dict or DataFrame, optional
            The cost of missing a class, such as ``{"yes": 10}``, where other mistakes cost 1. Or a full table, with a
            row (or an outer key) for each true class and a column for each decision. It adds the cheapest `decision`,
            its `expected_cost` with `cost_lower` and `cost_upper`, and `p_best`, the chance that more rows keep it.

        Returns
        -------
        DataFrame
            `prediction`; `p[c]`, `lower[c]` and `upper[c]` for each class; the entropy in nats that more rows would
            leave (`aleatoric`) and remove (`epistemic`); and a `note` on each row.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.predict_table({"sky": "fog"})["note"].item()
        'unseen level of sky: fog'
        """
        frame = self._align(X)
        log_proba, impossible = self._log_proba(frame)
        lower, upper, aleatoric, epistemic = self._predictor().uncertainty(frame, self.settings_.tails)
        lower[impossible] = upper[impossible] = aleatoric[impossible] = np.nan
        columns: dict[str, Any] = {"prediction": self.classes_[log_proba.argmax(axis=1)]}
        for k, name in enumerate(self.spec_.classes):
            columns |= {
                f"p[{name}]": np.exp(log_proba[:, k]),
                f"lower[{name}]": lower[:, k],
                f"upper[{name}]": upper[:, k],
            }
        columns |= {"aleatoric": aleatoric, "epistemic": epistemic}
        if costs is not None:
            table = cost_table(costs, self.spec_.classes, self.classes_)
            columns |= decide(self._predictor(), frame, np.exp(log_proba), table, self.settings_.tails)
        notes = self._predictor().notes(frame)
        notes[impossible] += "; impossible in every class under this estimate, so these are the class shares"
        note = pd.array([note[2:] for note in notes], dtype="str")
        return pd.DataFrame(columns | {"note": note}, index=frame.index)

    def proba_draws(self, X: Any) -> np.ndarray:
        """p(class | x, parameters) for each posterior draw: what the intervals summarise.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.

        Returns
        -------
        ndarray of shape (rows, classes, draws)

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.proba_draws({"sky": "sun"}).shape
        (1, 2, 1000)
        """
        frame = self._align(X)
        check_limit(
            "simulated values", len(frame) * self._predictor().values["class_share"].size, "Give fewer rows at a time."
        )
        return np.concatenate(self._predictor().over_draws(frame, lambda p: p))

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
            -inf for a label that the fit lacks, and NaN for an empty one.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.log_predictive({"sky": ["sun", "sun"]}, ["yes", "maybe"]).round(2).tolist()
        [-0.54, -inf]
        """
        frame = self._align(X)
        return self.predictive(frame).log_density(self._codes(y, len(frame)))

    def explain(self, X: Any, row: int = 0, classes: Sequence[Any] | None = None) -> Explanation:
        """The evidence of each block, and of each word of a text, for one class against another in one row.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.
        row : int, default 0
            The position of the row in X.
        classes : pair of labels, optional
            The two classes; by default the most probable two.

        Returns
        -------
        Explanation
            Its `table` has the terms, which add up to its `log_odds`, and `plot()` draws them.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.explain({"sky": "sun"}).table["evidence"].round(2).to_dict()
        {'(class shares)': -0.29, 'sky': 0.63}
        """
        frame = self._align(frames.as_rows(X))
        if not -len(frame) <= row < len(frame):
            raise InputError(f"There is no row at position {row} in a table of {len(frame)}.")
        pair = None
        if classes is not None:
            codes = frames.level_codes(pd.Series(list(classes), dtype=object), self.spec_.classes)
            if len(codes) != 2:
                raise InputError(f"classes must name two of {listed(self.spec_.classes)}.")
            if codes.min() < 0:
                raise unknown("class", classes[int(codes.argmin())], self.spec_.classes)
            pair = (codes[0], codes[1])
        return explain_row(self._predictor(), frame.iloc[[row]], pair, self.settings_)

    def loo(self, calibrate: bool | None = None, *, groups: bool = True) -> "LeaveOneOut":
        """Leave-one-out of p(y | x) on the rows that the fit holds, as ``az.compare`` takes it.

        It is exact under conjugate priors. A row's calibration weights have not seen it either. If the fit chose
        amendments, the rows are held out in folds, each of which repeats the choosing.

        Parameters
        ----------
        calibrate : bool, optional
            Whether to score the weighted model or the textbook one; by default the one that was fitted.
        groups : bool, default True
            With `group`, whether to hold out whole groups, in folds. False scores new rows of known groups.

        Returns
        -------
        LeaveOneOut
            ArviZ's result, with `log_loss`, `accuracy`, `confusion`, `per_class` and each row's prediction in `table`.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.loo().table["observed"].tolist()
        ['yes', 'yes', 'no', 'no', 'no']
        """
        self._require_fit()
        spec, by_groups = self.spec_, groups and self._review.leaves_out_groups
        parameters = spec.weights.parameters if spec.weights and calibrate is not False else None
        if calibrate and parameters is None and spec.terms:
            parameters = weight_parameters(spec, PriorBook(None, {}))
        name = ("group loo" if by_groups else "loo") + ("" if bool(parameters) == bool(spec.weights) else ", otherwise")
        if spec.plan.is_chosen and calibrate is False:
            spec = spec.textbook
        if spec.tally.group is not None and not by_groups:
            spec = replace(spec, tally=replace(spec.tally, group=None))
        predictor = replace(self._predictor(), spec=spec) if spec.plan is self.spec_.plan else Predictor.exact(spec)
        return self._cached(name, lambda: leave_one_out(predictor, parameters, self.settings_))

    def refit(self, X: Any, y: Any, sample_weight: Any = None, **changes: Any) -> Self:
        """A new fit to other rows of the same table, with this fit's classes and kinds of feature.

        Parameters
        ----------
        X : table
            New rows, matched to the training table by column name, or by position if either has no names.
        y : column
            The target of each row.
        sample_weight : column, optional
            How many cases each row stands for.
        **changes
            Settings to change, as for the constructor.

        Returns
        -------
        NaiveBayes

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.refit({"sky": ["sun", "rain"]}, ["no", "no"]).classes_.tolist()
        ['no', 'yes']
        """
        plan = self.spec_.plan
        kinds = {
            name: NUMBER
            if kind in ("gaussian", "date") and name not in plan.wishes.stated
            else "gaussian"
            if kind == "date"
            else kind
            for name, kind in self.table_.kinds.items()
        }
        if self.settings_.method == "mle" and not plan.steps:
            changes = {"textbook": True} | changes
        frame = self._align(X, self.table_.names).assign(**dict.fromkeys(self.table_.left_out, np.nan))
        return self._copy(features=kinds, **changes).fit(frame, y, sample_weight, self.classes_)

    def with_method(self, method: str, **changes: Any) -> Self:
        """The same model on the same statistics, by another method.

        Parameters
        ----------
        method : {"sample", "nuts", "map", "mle"}
            As for the constructor.
        **changes
            Settings to change, as for the constructor.

        Returns
        -------
        NaiveBayes

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.with_method("mle").predict_proba({"sky": "rain"}).tolist()
        [[1.0, 0.0]]
        """
        self._require_fit()
        other = self._copy(method=method, **changes)
        plan = None if changes.keys() & {field.name for field in fields(Options)} else self.spec_.plan
        return other._finish(Counted(self.table_, self._tally), other._settings(), plan=plan)

    def training_rows(self) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
        """The rows that the fit holds: all of a small table, and a sample of a large one.

        Returns
        -------
        X : DataFrame
            Indexed by position in the training table. Columns that were left out are empty.
        y : Series
        weights : ndarray

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> len(fit.training_rows()[0])
        5
        """
        self._require_fit()
        marks, table = self.spec_.tally.marks, self.table_
        positions = marks["position"].to_numpy()
        names = [*table.kinds, *filter(None, [self.spec_.tally.group])]
        X = self.spec_.tally.sample[names].reindex(columns=table.names).set_axis(positions)
        return X, pd.Series(self.classes_[marks["label"]], positions, name=table.target), marks["weight"].to_numpy()

    @property
    def priors_(self) -> dict[str, Any]:
        """The final prior or fixed value of every parameter that `priors` can name, in the form that it takes."""
        self._require_fit()
        found = {
            f"{p}[{name}]" if name else p: Prior("Dirichlet", a=prior.alpha(self.spec_.counts[name].counts).tolist())
            if isinstance(prior, Pooled)
            else prior
            for p, own in self.spec_.final_priors.items()
            for name, prior in own.items()
        }
        return found | (self.spec_.weights.priors if self.spec_.weights and self.spec_.plan.groups is None else {})

    def prior_table(self) -> pd.DataFrame:
        """The final priors in words.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.prior_table()["prior"].to_dict()
        {'class_share': 'Dirichlet(a=1)', 'levels[sky]': 'Dirichlet(a=1)'}
        """
        stage, plan = self.spec_.weights, self.spec_.plan
        texts = {
            name: f"Normal(mu={spec['mu']:.6g}, variance / mean_strength)"
            if isinstance(spec, Prior) and spec.is_centre
            else describe(spec)
            for name, spec in (self.priors_ | (stage.priors if stage else {})).items()
        }
        for name, strength in plan.strengths.items():
            texts[f"{BLOCKS[self.table_.kinds[name]].parameters[0]}[{name}]"] = str(Pooled(strength))
        texts |= {block.name: block.prior_text for block in plan.added}
        return pd.DataFrame({"prior": texts}).rename_axis("parameter")
