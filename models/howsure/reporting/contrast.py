"""MLE, MAP and full Bayes for the same model, scored on the same held-out rows."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from howsure.core.errors import InputError
from howsure.core.finding import Finding, count
from howsure.core.parallel import progress
from howsure.core.streams import Stream
from howsure.core.wording import number
from howsure.naive_bayes.estimator import split_rows
from howsure.naive_bayes.scores import class_scores
from howsure.tables.frames import level_codes

BAYES, POINTS = "full Bayes", ("MAP", "MLE")
FOLD_CHAINS, FOLD_DRAWS = 2, 200  # a prediction mixes no more draws than this anyway
_NEGLIGIBLE = 0.002  # nats per row
_COMPARED_ROWS = 1000


@dataclass(repr=False)
class Contrast:
    """`scores` and `differences` are held out. `parameters`, `predictions` and `fits` use all the rows."""

    scores: pd.DataFrame
    differences: pd.DataFrame  # full Bayes minus each point estimate, in log score per row
    conclusion: str
    method: str  # how the scores were made
    parameters: pd.DataFrame
    predictions: pd.DataFrame
    fits: dict[str, Any] = field(default_factory=dict)

    def largest(self, n: int = 8) -> pd.DataFrame:
        """The rows on which MAP's prediction differs most from full Bayes'."""
        return self.predictions.nlargest(n, "difference")

    def __repr__(self) -> str:
        return f"{self.conclusion}\n{self.scores}\n{self.method}"

    def _repr_html_(self) -> str:
        return Finding("contrast", "info", self.conclusion, table=self.scores, table_note=self.method)._repr_html_()


def contrast(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    folds: int = 5,
    most_rows: int | None = None,
    n_jobs: int | None = None,
) -> Contrast:
    """Fit an estimator three ways, and cross-validate each with everything refitted in every fold.

    `most_rows` cross-validates on a seeded sample. Folds run through joblib, so its backends can spread them.
    """
    fit = clone(estimator).set_params(method="nuts" if estimator.method == "nuts" else "sample")
    if not is_classifier(fit):
        if sample_weight is not None:
            raise InputError("A Gaussian process takes no row weights. For rows of unequal precision, use known_noise.")
        return contrast_of(fit.fit(X, y), folds, most_rows, n_jobs)
    fit.fit(X, y, sample_weight)
    frame, target, weights = split_rows(X, y, sample_weight)
    used = np.flatnonzero(~np.isnan(fit.log_predictive(frame, target)) & (weights > 0))
    return contrast_of(
        fit, folds, most_rows, n_jobs, (frame.iloc[used].set_axis(used), target.iloc[used], weights[used])
    )


def contrast_of(
    fit: Any,
    folds: int = 5,
    most_rows: int | None = None,
    n_jobs: int | None = None,
    rows: tuple[Any, ...] | None = None,
) -> Contrast:
    """The contrast around an existing fit, by default on the rows that it holds."""
    from joblib import Parallel, delayed

    if folds < 2:
        raise InputError(f"folds must be at least 2, not {folds}.")
    X, y, *weights = rows or fit.training_rows()
    methods = {BAYES: "nuts" if fit.settings_.method == "nuts" else "sample", "MAP": "map", "MLE": "mle"}
    fits = {
        name: fit if method == fit.settings_.method else fit.with_method(method) for name, method in methods.items()
    }
    rng = fit.settings_.rng(Stream.CONTRAST)
    scored = np.sort(rng.permutation(len(X))[:most_rows])
    labels = level_codes(y.iloc[scored], fit.state_.classes) if weights else np.zeros(len(scored), dtype=int)
    whole = weights[0][scored] if weights else np.ones(len(scored))
    held = _split(whole, labels, folds, rng)
    jobs = (delayed(_fold)(fit, methods, X.iloc[scored], y.iloc[scored], whole - part, part) for part in held)
    results = []
    with progress("Cross-validating", len(held), fit.settings_.progressbar) as advance:
        for result in Parallel(n_jobs, return_as="generator")(jobs):
            results.append(result)
            advance(1)
    tested = np.concatenate([np.flatnonzero(part) for part in held])
    w = np.concatenate([part[part > 0] for part in held])
    outcomes = {name: np.concatenate([result[name] for result in results]) for name in methods}
    scores, terms = _score(fit, outcomes, labels[tested] if weights else y.to_numpy()[scored][tested], w)
    differences = pd.DataFrame({name: _difference(terms[BAYES], terms[name], w) for name in POINTS}).T
    total = fit.table_.rows_used
    source = f"a seeded sample of {len(scored):,} of the {total:,} rows" if len(scored) < total else count(total, "row")
    method = (
        f"{len(held)}-fold cross-validation on {source}. Default priors, scaling and every estimate come from each "
        "fold's training rows alone. The log score is the mean log probability of the "
        "held-out values; higher is better."
    )
    shown = X if len(X) <= _COMPARED_ROWS else X.iloc[np.sort(rng.permutation(len(X))[:_COMPARED_ROWS])]
    conclusion = _conclude(fits[BAYES], scores, differences)
    return Contrast(scores, differences, conclusion, method, _parameters(fits), _predictions(fits, shown), fits)


def _split(weights: np.ndarray, labels: np.ndarray, folds: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Each fold's held-out weight of every row. A row's copies are dealt round the folds, class by class."""
    order = np.lexsort((rng.random(len(weights)), labels))
    copies = np.ceil(weights[order])
    first = np.cumsum(copies) - copies
    parts = []
    for fold in range(folds):
        dealt = (first + copies - 1 - fold) // folds - (first - 1 - fold) // folds
        part = np.zeros(len(weights))
        part[order] = dealt * weights[order] / copies
        parts += [part] if part.any() else []
    return parts


def _fold(
    fit: Any, methods: dict[str, str], X: pd.DataFrame, y: pd.Series, train: np.ndarray, test: np.ndarray
) -> dict[str, np.ndarray]:
    """For each method, the held-out rows' log probabilities, or their log density, mean and interval."""
    results, kept, held = {}, train > 1e-12, test > 0
    short = {"chains": FOLD_CHAINS, "draws": FOLD_DRAWS, "progressbar": False}
    for name, method in methods.items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # judged by a long run's standard
            refit = fit.refit(X[kept], y[kept], *([train[kept]] if is_classifier(fit) else []), method=method, **short)
        if is_classifier(fit):
            results[name] = refit._predictor().log_proba(refit._align(X[held]))  # keeps an impossible row impossible
        else:
            table = refit.predict_table(X[held])[["mean", "obs_lower", "obs_upper"]]
            results[name] = np.c_[refit.log_predictive(X[held], y[held]), table]
    return results


def _score(
    fit: Any, outcomes: dict[str, np.ndarray], truth: np.ndarray, w: np.ndarray
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    scores, terms = {}, {}
    for name, outcome in outcomes.items():
        if is_classifier(fit):
            terms[name], found = outcome[np.arange(len(truth)), truth], class_scores(outcome, truth, w)
            scores[name] = {"log_score": -found.pop("log_loss")} | found
            continue
        terms[name], mean, lower, upper = outcome.T
        scores[name] = {
            "log_score": terms[name].mean(),
            "rmse": np.sqrt(np.mean((truth - mean) ** 2)),
            "coverage": np.mean((lower <= truth) & (truth <= upper)),
            "interval_width": np.mean(upper - lower),
        }
    return pd.DataFrame(scores).T.rename_axis("method"), terms


def _difference(ours: np.ndarray, theirs: np.ndarray, w: np.ndarray) -> dict[str, float]:
    """The paired difference over the rows on which both are finite, and the weight of the others."""
    finite = np.isfinite(ours) & np.isfinite(theirs)
    result = {"difference": np.nan, "se": np.nan, "infinite_rows": float(w[np.isinf(theirs)].sum())}
    if finite.sum() > 1:
        gaps, w = ours[finite] - theirs[finite], w[finite]
        result["difference"] = mean = np.average(gaps, weights=w)
        result["se"] = np.sqrt(np.average((gaps - mean) ** 2, weights=w) / max(w.sum() - 1, len(w) - 1))
    return result


def _conclude(fit: Any, scores: pd.DataFrame, differences: pd.DataFrame) -> str:
    sentences, wins = [], {}
    for name in POINTS:
        gap, se, infinite = differences.loc[name]
        size = " \u00b1 ".join(number(value, max(se * 3, 0.01)) for value in (abs(gap), se))
        is_clear = abs(gap) > max(2 * se, _NEGLIGIBLE)
        wins[name] = bool(infinite) or (is_clear and gap > 0)
        if infinite:
            sentences.append(f"{name} gave probability 0 to {count(infinite, 'held-out row')}: an infinite log loss.")
        elif name == "MAP" and abs(gap) + se < 1e-10 and set(fit.table_.kinds.values()) <= {"categorical"}:
            sentences.append(
                "With only categorical features, MAP's and full Bayes' probabilities are identical: "
                "only the interval is new."
            )
        elif is_clear:
            winner, loser = ("Full Bayes", name) if gap > 0 else (name, BAYES)
            sentences.append(f"{winner} predicts better than {loser}, by {size} in log score per row.")
        else:
            lead = f"{'trails' if gap > 0 else 'leads'} by {size} in log score per row"
            lead = "is within 0.001 in log score per row" if abs(gap) + se < 0.001 else lead
            sentences.append(f"{name} is as good, as far as these rows can tell: it {lead}.")
    if "coverage" in scores:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in scores["coverage"].items())
        sentences.append(f"Held-out rows inside the {fit.settings_.ci_prob:.0%} interval: {shares}.")
    opening = "Yes." if wins["MAP"] else "Only against MLE." if wins["MLE"] else "Not clearly, for held-out scores."
    return " ".join([opening, *sentences])


def _parameters(fits: dict[str, Any]) -> pd.DataFrame:
    table = fits[BAYES].summary()[["mean", "lower", "upper"]].rename(columns={"mean": BAYES})
    for name in POINTS:
        means = fits[name].summary()["mean"]
        table[name] = means[~means.index.duplicated()].reindex(table.index)
    return table


def _predictions(fits: dict[str, Any], X: pd.DataFrame) -> pd.DataFrame:
    """For a classifier, the probability of full Bayes' class; `difference` is then in probability, else in nats."""
    fit, rows = fits[BAYES], np.arange(len(X))
    table = fit.predict_table(X)
    if is_classifier(fit):
        parts = {part: table.filter(regex=rf"^{part}\[").to_numpy() for part in ("p", "lower", "upper")}
        best = parts["p"].argmax(axis=1)
        columns = {"prediction": table["prediction"], BAYES: parts.pop("p")[rows, best]}
        columns |= {side: values[rows, best] for side, values in parts.items()}
        columns |= {name: fits[name].predict_proba(X)[rows, best] for name in POINTS}
        columns["difference"] = np.abs(columns[BAYES] - columns["MAP"])
    else:
        columns = {BAYES: table["mean"], "lower": table["obs_lower"], "upper": table["obs_upper"]}
        (columns["MAP"], map_sd), (columns["MLE"], mle_sd) = (fits[name].predict(X, return_std=True) for name in POINTS)
        columns |= {"sd": table["obs_sd"], "MAP sd": map_sd, "MLE sd": mle_sd}
        ratio = (table["obs_sd"] ** 2 + (table["mean"] - columns["MAP"]) ** 2) / map_sd**2
        columns["difference"] = np.log(map_sd / table["obs_sd"]) + (ratio - 1) / 2  # Kullback-Leibler, as two Normals
    return pd.DataFrame(columns, index=X.index).set_axis(pd.Index(X.index + 1, name="row"))
