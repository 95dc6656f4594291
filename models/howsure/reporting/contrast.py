"""MLE, MAP and full Bayes for the same model, scored on the same held-out rows."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import has_fit_parameter

from howsure.core.arithmetic import some_positions
from howsure.core.errors import InputError
from howsure.core.finding import Finding
from howsure.core.parallel import progress
from howsure.core.settings import DEFAULT_DRAWS
from howsure.core.streams import Stream
from howsure.core.wording import count
from howsure.fit import Fit
from howsure.inference.convergence import ESS, R_HAT
from howsure.reporting.conclusion import Gap, conclude
from howsure.review import BAYES, POINTS, Cases

_RERUN_ROWS = 100  # up to this many rows, a fold whose short chains fail is cheap to run again at full length
_COMPARED_ROWS = 1000


@dataclass(repr=False)
class Contrast:
    """The result of `contrast`.

    Attributes
    ----------
    scores : DataFrame
        Each method's held-out scores.
    differences : DataFrame
        Full Bayes' held-out log score per row minus each point estimate's, with its standard error.
    conclusion : str
        What those say, in words.
    method : str
        How the scores were made.
    parameters, predictions : DataFrame
        The three methods side by side, fitted on all the rows.
    fits : dict
        Those three fits.
    """

    scores: pd.DataFrame
    differences: pd.DataFrame
    conclusion: str
    method: str
    parameters: pd.DataFrame
    predictions: pd.DataFrame
    fits: dict[str, Fit] = field(default_factory=dict)

    def largest(self, n: int = 8) -> pd.DataFrame:
        """The rows on which MAP's prediction differs most from full Bayes'."""
        return self.predictions.nlargest(n, "difference")

    def __repr__(self) -> str:
        return f"{self.conclusion}\n{self.scores}\n{self.method}"

    def _repr_html_(self) -> str:
        return Finding("contrast", "info", self.conclusion, table=self.scores, table_note=self.method)._repr_html_()


def contrast(
    estimator: Fit,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    folds: int = 5,
    most_rows: int | None = None,
    n_jobs: int | None = None,
) -> Contrast:
    """Fit one model by MLE, MAP and full Bayes, and cross-validate each with everything refitted in every fold.

    A series is split by rolling origin, and a model with `group` by whole groups.

    Parameters
    ----------
    estimator : NaiveBayes or GaussianProcess
        The model. It is not changed, and need not be fitted.
    X : table
        The rows.
    y : column or str
        The target, or the name of its column in X.
    sample_weight : column or str, optional
        For Naive Bayes, how many cases each row stands for.
    folds : int, default 5
        The number of folds.
    most_rows : int, optional
        Cross-validate on a seeded sample of this many rows, or on the latest of a series.
    n_jobs : int, optional
        Folds to run at once. They go through joblib, so its backends can spread them.

    Returns
    -------
    Contrast
        With `scores`, `differences`, `parameters`, `predictions`, `largest()` and a `conclusion`.

    Examples
    --------
    >>> from howsure import NaiveBayes, contrast
    >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
    >>> list(contrast(NaiveBayes(random_state=0), days, "sail").scores.index)
    ['full Bayes', 'MAP', 'MLE']
    """
    fit = clone(estimator).set_params(method="nuts" if estimator.get_params()["method"] == "nuts" else "sample")
    if sample_weight is None:
        fit.fit(X, y)
    elif has_fit_parameter(fit, "sample_weight"):
        fit.fit(X, y, sample_weight)
    else:
        raise InputError(
            f"A {type(fit).__name__} takes no row weights. For rows of unequal precision, use known_noise."
        )
    return contrast_of(fit, fit._review.all_cases(X, y, sample_weight), folds, most_rows, n_jobs)


def contrast_of(
    fit: Fit, cases: Cases, folds: int = 5, most_rows: int | None = None, n_jobs: int | None = None
) -> Contrast:
    """The contrast around an existing fit."""
    from joblib import Parallel, delayed

    if folds < 2:
        raise InputError(f"folds must be at least 2, not {folds}.")
    review, rng = fit._review, fit.settings_.rng(Stream.CONTRAST)
    fits = {name: review.by_method(name) for name in (BAYES, *POINTS)}
    scored = review.scored_cases(cases, most_rows, rng)
    outcomes = review.outcomes(scored.y)
    splits = review.splits(scored, folds, rng)
    held = [part for _, part in splits.parts]
    methods = {name: each.settings_.method for name, each in fits.items()}
    results = []
    with progress("Cross-validating", len(held), fit.settings_.progressbar) as advance:
        for result in Parallel(n_jobs, return_as="generator")(
            delayed(_fold)(fit, methods, scored, *part) for part in splits.parts
        ):
            results.append(result)
            advance(1)
    tested = np.concatenate([np.flatnonzero(part) for part in held])
    weights = np.concatenate([part[part > 0] for part in held])
    terms, scores = {}, {}
    for name in fits:
        terms[name] = np.concatenate([result[name].terms for result in results])
        digest = np.concatenate([result[name].digest for result in results])
        scores[name] = {"log_score": np.average(terms[name], weights=weights)} | review.scores(
            digest, outcomes[tested], weights
        )
    table = pd.DataFrame(scores).T.rename_axis("method")
    clusters = np.concatenate([own[part > 0] for own, part in zip(splits.clusters, held)]) if splits.clusters else None
    gaps = {name: Gap.of(terms[BAYES], terms[name], weights, clusters) for name in POINTS}
    conclusion = conclude(gaps, review.why_map_is_the_same, [result[BAYES].problem for result in results])
    if "coverage" in table:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in table["coverage"].items())
        conclusion += f" Held-out rows inside the {fit.settings_.ci_prob:.0%} interval: {shares}."
    total = fit.table_.rows_used
    source = f"{len(scored):,} of the {total:,} rows" if len(scored) < total else count(total, "row")
    method = (
        f"{splits.words} on {source}. Default priors, scaling and every estimate come from each "
        "fold's training rows alone. The log score is the mean log probability of the held-out values; "
        f"higher is better.{review.shared_by_folds}"
    )
    shown = cases.X.iloc[some_positions(len(cases), _COMPARED_ROWS, rng)]
    predictions = review.side_by_side(fits, shown).set_axis(pd.Index(shown.index + 1, name="row"))
    differences = pd.DataFrame({name: gap.figures() for name, gap in gaps.items()}).T
    return Contrast(table, differences, conclusion, method, _parameters(fits), predictions, fits)


@dataclass
class _HeldOut:
    terms: np.ndarray  # each row's log density
    digest: np.ndarray
    problem: str | None  # with the fit's convergence


def _failure(fit: Fit) -> str | None:
    """A score is a mean over draws, so the chains must not fail in their bulk. Their tails may be rough."""
    if not (found := fit._chains_verdict) or found.verdict != "fail":
        return None
    figures = found.figures
    is_sound = figures.get("ess_bulk", 0) >= ESS[1] and figures["r_hat"] <= R_HAT[1] and not figures.get("divergences")
    return None if is_sound else found.problems[0]


def _fold(fit: Fit, methods: dict[str, str], cases: Cases, kept: np.ndarray, held: np.ndarray) -> dict[str, _HeldOut]:
    review, test = fit._review, cases[held > 0]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the conclusion says it
        bayes = review.fold_fit(cases, kept, methods[BAYES])
        if _failure(bayes) and np.count_nonzero(kept) <= _RERUN_ROWS:
            bayes = bayes.with_method(methods[BAYES], draws=DEFAULT_DRAWS)
        refits = {BAYES: bayes} | {name: bayes.with_method(methods[name]) for name in POINTS}
    results = {}
    for name, refit in refits.items():
        predictive = refit._review.fold_predictive(test.X)
        terms = predictive.log_density(review.outcomes(test.y))
        results[name] = _HeldOut(terms, review.digest(predictive), _failure(refit))
    return results


def _parameters(fits: dict[str, Fit]) -> pd.DataFrame:
    table = fits[BAYES].summary()[["mean", "lower", "upper"]].rename(columns={"mean": BAYES})
    for name in POINTS:
        means = fits[name].summary()["mean"]
        table[name] = means[~means.index.duplicated()].reindex(table.index)
    return table
