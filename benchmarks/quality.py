"""Held-out accuracy beside other libraries, on real tables that chose none of howsure's settings."""

import argparse
import warnings

import numpy as np
import pandas as pd
import real_tables
from peers import PEERS, encoder, gp_normals
from scipy import stats
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from howsure import GaussianProcess, NaiveBayes

SHORT = {"chains": 2, "draws": 250, "progressbar": False}  # a prediction mixes no more draws than this
LEVELS = np.arange(1, 40) / 40
OURS = {name: GaussianProcess(textbook=name == "textbook", random_state=0, **SHORT) for name in ("default", "textbook")}


class MixedNB(ClassifierMixin, BaseEstimator):
    """GaussianNB and CategoricalNB together, with the class prior counted once."""

    def _parts(self, X):
        labels = X.select_dtypes(exclude="number")
        return [
            X.select_dtypes("number").to_numpy(),
            *([self.encoder_.transform(labels) + 1] if labels.shape[1] else []),
        ]

    def fit(self, X, y):
        if (labels := X.select_dtypes(exclude="number")).shape[1]:
            self.encoder_ = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1).fit(labels)
        self.models_ = [model.fit(part, y) for model, part in zip((GaussianNB(), CategoricalNB()), self._parts(X))]
        self.classes_ = self.models_[0].classes_
        return self

    def predict_log_proba(self, X):
        joint = sum(model.predict_joint_log_proba(part) for model, part in zip(self.models_, self._parts(X)))
        return log_softmax(joint - (len(self.models_) - 1) * np.log(self.models_[0].class_prior_), axis=1)

    def predict_proba(self, X):
        return np.exp(self.predict_log_proba(X))

    def predict(self, X):
        return self.classes_[self.predict_log_proba(X).argmax(axis=1)]


CLASSIFIERS = {
    "default": NaiveBayes(random_state=0, **SHORT),
    "textbook": NaiveBayes(textbook=True),
    "scikit-learn": MixedNB(),
    "forest": make_pipeline(encoder(), CalibratedClassifierCV(RandomForestClassifier(random_state=0), cv=3)),
    "logistic": make_pipeline(encoder(), LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)),
}


def classification(tables):
    rows = {}
    for name, X, y in tables:
        proba = {model: np.zeros((len(y), y.nunique())) for model in CLASSIFIERS}
        for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
            for model, estimator in CLASSIFIERS.items():
                proba[model][test] = clone(estimator).fit(X.iloc[train], y.iloc[train]).predict_proba(X.iloc[test])
        rows[name] = {model: log_loss(y, p) for model, p in proba.items()}
        sure = proba["default"].max(axis=1) > 0.99
        wrong = np.sort(y.unique())[proba["default"].argmax(axis=1)] != y
        rows[name] |= {"beyond 99%": sure.sum(), "and wrong": (sure & wrong).sum()}
    table = pd.DataFrame(rows).T
    ratios = table[list(CLASSIFIERS)].div(table[["logistic", "forest"]].min(axis=1), axis=0).apply(stats.gmean)
    return table, f"Log loss over the better of logistic and forest, geometric mean:\n{ratios.round(3).to_string()}"


def quantile_scores(predicted, y):
    miss, lower, upper = y[:, None] - predicted, predicted[:, 0], predicted[:, -1]
    return {
        "CRPS": 2 * np.maximum(LEVELS * miss, (LEVELS - 1) * miss).mean(),
        "interval": np.mean(upper - lower + 40 * (np.maximum(lower - y, 0) + np.maximum(y - upper, 0))),
        "coverage": np.mean((lower <= y) & (y <= upper)),
        "negative": np.mean(lower < 0) if y.min() >= 0 else np.nan,
    }


def three_folds(X, y):
    """Each model's scores on one table."""
    predicted = {model: np.empty((len(y), len(LEVELS))) for model in (*OURS, *PEERS)}
    for train, test in KFold(3, shuffle=True, random_state=0).split(X):
        numbers = encoder().fit(X.iloc[train]).transform(X)
        for model, quantiles in PEERS.items():
            predicted[model][test] = quantiles(numbers[train], y[train], numbers[test], LEVELS)
        for model, estimator in OURS.items():
            belief = clone(estimator).fit(X.iloc[train], y[train]).predictive(X.iloc[test])
            predicted[model][test] = np.column_stack([belief.quantile(level) for level in LEVELS])
    return pd.DataFrame({model: quantile_scores(each, y) for model, each in predicted.items()})


def regression(tables):
    """CRPS and interval score are ratios to the best peer's on each table."""
    rows = {}
    for name, X, y in tables:
        scores = three_folds(X, y.to_numpy(float))
        scores.iloc[:2] = scores.iloc[:2].div(scores[list(PEERS)].iloc[:2].min(axis=1), axis=0)
        rows[name] = scores.stack()
    table = pd.DataFrame(rows).T
    means = pd.concat([table[["CRPS", "interval"]].apply(stats.gmean), table[["coverage", "negative"]].mean()])
    return table.loc[:, (slice(None), list(OURS))], means.unstack().round(3).to_string()


def twenty_rows(X, y, seed):
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [20])
    numbers, truth = encoder().fit(X.iloc[train]).transform(X), y[test]
    normals = gp_normals(numbers[train], y[train], numbers[test])
    found = {"scikit-learn's GP": (normals.logpdf(truth), *normals.interval(0.95))}
    for model, estimator in OURS.items():
        belief = clone(estimator).fit(X.iloc[train], y[train]).predictive(X.iloc[test])
        found[model] = belief.log_density(truth), belief.quantile(0.025), belief.quantile(0.975)
    return {("log density", model): terms.mean() for model, (terms, _, _) in found.items()} | {
        ("coverage", model): np.mean((lower <= truth) & (truth <= upper)) for model, (_, lower, upper) in found.items()
    }


def small_regression(tables):
    rows = {
        name: pd.DataFrame([twenty_rows(X, y.to_numpy(float), seed) for seed in range(5)]).mean()
        for name, X, y in tables
    }
    table = pd.DataFrame(rows).T
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    gains = table["log density"].sub(table["log density", "textbook"], axis=0)
    means = {
        "mean gain over textbook": gains.mean(),
        "median gain": gains.median(),
        "coverage": table["coverage"].mean(),
    }
    return table, pd.DataFrame(means).T.round(3).to_string()


def show(title, table, summary):
    print(f"{title}\n{table.round(3).to_string()}\n{summary}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["classification", "small", "whole"])
    only = parser.parse_args().only
    warnings.simplefilter("ignore")  # short chains and scikit-learn's optimiser; every run counts
    if only in (None, "classification"):
        show(
            "Naive Bayes: 3-fold held-out log loss",
            *classification(real_tables.from_r(real_tables.CLASSIFICATION, 3000)),
        )
    for part, title, measure in (("whole", "3 folds", regression), ("small", "20 training rows", small_regression)):
        if only in (None, part):
            show(f"Gaussian process: {title}", *measure(real_tables.from_r(real_tables.REGRESSION, 400)))


if __name__ == "__main__":
    main()
