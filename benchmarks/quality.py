"""Held-out accuracy beside scikit-learn, like against like, on real tables that chose none of howsure's settings."""

import argparse
import warnings

import numpy as np
import pandas as pd
import real_tables
from scipy import stats
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from howsure import GaussianProcess, NaiveBayes

SHORT = {"chains": 2, "draws": 250, "progressbar": False}  # a prediction mixes no more draws than this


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

    def decision_function(self, X):
        """Log odds, which calibrate far better than probabilities that are nearly 0 or 1."""
        log_proba = self.predict_log_proba(X)
        return log_proba[:, 1] - log_proba[:, 0] if len(self.classes_) == 2 else log_proba

    def predict(self, X):
        return self.classes_[self.predict_log_proba(X).argmax(axis=1)]


def encoder():
    return make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
    )


CLASSIFIERS = {
    "default": NaiveBayes(random_state=0, **SHORT),
    "scikit-learn": MixedNB(),
    "calibrated": NaiveBayes(calibrate=True, random_state=0, **SHORT),
    "sigmoid": CalibratedClassifierCV(MixedNB(), method="sigmoid"),
    "temperature": CalibratedClassifierCV(MixedNB(), method="temperature"),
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
    table = pd.DataFrame(rows).T
    table.insert(3, "scikit-learn, calibrated", np.minimum(table.pop("sigmoid"), table.pop("temperature")))
    pairs = [("default", "scikit-learn"), ("calibrated", "scikit-learn, calibrated"), ("calibrated", "logistic")]
    ratios = [f"{ours} over {theirs}: {stats.gmean(table[ours] / table[theirs]):.2f}" for ours, theirs in pairs]
    return table, "Geometric mean of log loss, " + "; ".join(ratios)


def sklearn_gp(inputs, restarts):
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(inputs)) + kernels.WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=restarts, random_state=0)
    return make_pipeline(StandardScaler(), model)


def gp_scores(X, y, train, test, seed):
    numbers, y = encoder().fit(X.iloc[train]).transform(X), y.to_numpy(float)
    mean, sd = sklearn_gp(numbers.shape[1], 5).fit(numbers[train], y[train]).predict(numbers[test], return_std=True)
    fit = GaussianProcess(random_state=seed, **SHORT).fit(X.iloc[train], y[train])
    table, truth = fit.predict_table(X.iloc[test]), y[test]
    return {
        ("log density", "howsure"): fit.log_predictive(X.iloc[test], truth).mean(),
        ("log density", "scikit-learn"): stats.norm.logpdf(truth, mean, sd).mean(),
        ("RMSE", "howsure"): np.sqrt(np.mean((truth - table["mean"]) ** 2)),
        ("RMSE", "scikit-learn"): np.sqrt(np.mean((truth - mean) ** 2)),
        ("coverage", "howsure"): np.mean((table["obs_lower"] <= truth) & (truth <= table["obs_upper"])),
        ("coverage", "scikit-learn"): np.mean(np.abs(truth - mean) <= 1.96 * sd),
    }


def regression(tables, training_rows, splits):
    """Random splits: half of the rows, or the given number, train."""
    rows = {}
    for name, X, y in tables:
        orders = [np.random.default_rng(seed).permutation(len(y)) for seed in range(splits)]
        scores = [
            gp_scores(X, y, *np.split(order, [training_rows or len(y) // 2]), seed) for seed, order in enumerate(orders)
        ]
        rows[name] = pd.DataFrame(scores).mean()
    table = pd.DataFrame(rows).T
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    gain = (table["log density", "howsure"] - table["log density", "scikit-learn"]).median()
    ratio = stats.gmean(table["RMSE", "howsure"] / table["RMSE", "scikit-learn"])
    coverage = table["coverage"].mean()
    summary = f"Median gain in log density {gain:.3f}; RMSE ratio {ratio:.3f}; mean coverage "
    return table, summary + f"{coverage['howsure']:.3f}, against {coverage['scikit-learn']:.3f}."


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
    for part, rows, splits in (("small", 20, 5), ("whole", None, 1)):
        if only in (None, part):
            tables = real_tables.from_r(real_tables.REGRESSION, 400)
            show(f"Gaussian process: trained on {rows or 'half of the'} rows", *regression(tables, rows, splits))


if __name__ == "__main__":
    main()
