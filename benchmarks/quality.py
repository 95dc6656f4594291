"""Held-out accuracy against scikit-learn on real tables."""

import argparse
import warnings

import numpy as np
import pandas as pd
import real_tables
from scipy import stats
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from howsure import GaussianProcess, NaiveBayes


def sklearn_naive_bayes(X, y, train, test, features):
    """One model per kind of column, with the class prior counted once. Gaps get the mean, or a level of their own."""
    texts = [name for name in X if features.get(name) == "text"]
    numeric = [name for name in X.select_dtypes("number") if name not in features]
    labels = [name for name in X if name not in texts + numeric]
    parts = [(MultinomialNB(), CountVectorizer().fit(X[name].iloc[train]).transform(X[name])) for name in texts]
    if numeric:
        parts.append((GaussianNB(), X[numeric].fillna(X[numeric].iloc[train].mean()).to_numpy()))
    if labels:
        codes = np.column_stack([pd.factorize(X[name], use_na_sentinel=False)[0] for name in labels])
        parts.append((CategoricalNB(min_categories=codes.max(axis=0) + 1), codes))
    joint = sum(model.fit(data[train], y.iloc[train]).predict_joint_log_proba(data[test]) for model, data in parts)
    return softmax(
        joint - (len(parts) - 1) * np.log(y.iloc[train].value_counts(normalize=True).sort_index().to_numpy()), axis=1
    )


def classification(tables):
    rows = {}
    for name, X, y, features in tables:
        proba = {model: np.zeros((len(y), y.nunique())) for model in ("scikit-learn", "default", "calibrated")}
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            proba["scikit-learn"][test] = sklearn_naive_bayes(X, y, train, test, features)
            for model in ("default", "calibrated"):
                fit = NaiveBayes(features, calibrate=model == "calibrated", random_state=0).fit(
                    X.iloc[train], y.iloc[train]
                )
                proba[model][test] = fit.predict_proba(X.iloc[test])
        rows[name] = {model: log_loss(y, p) for model, p in proba.items()}
    table = pd.DataFrame(rows).T
    table.loc["times lower (geometric mean)"] = stats.gmean(table.rdiv(table["scikit-learn"], axis=0))
    return table


def sklearn_gp(inputs, restarts):
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(inputs)) + kernels.WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=restarts, random_state=0)
    return make_pipeline(StandardScaler(), model)


def gp_scores(X, y, train, test, seed):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mean, sd = sklearn_gp(X.shape[1], 5).fit(X[train], y[train]).predict(X[test], return_std=True)
    fit = GaussianProcess(random_state=seed).fit(X[train], y[train])
    table, truth = fit.predict_table(X[test]), y[test]
    return {
        ("log density", "howsure"): fit.log_predictive(X[test], truth).mean(),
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
    gain = (table["log density", "howsure"] - table["log density", "scikit-learn"]).mean()
    ratio = stats.gmean(table["RMSE", "howsure"] / table["RMSE", "scikit-learn"])
    miss = (table["coverage"] - 0.95).abs().mean()
    summary = f"Mean gain in log density {gain:.3f}; RMSE ratio {ratio:.3f}; coverage misses 95% by "
    return table, summary + f"{miss['howsure']:.3f}, against {miss['scikit-learn']:.3f}."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", help="a folder with the tables that cannot be bundled")
    parser.add_argument("--quick", action="store_true", help="fewer tables and splits")
    parser.add_argument("--only", choices=["classification", "small", "whole"])
    options = parser.parse_args()
    most = 3 if options.quick else None
    if options.only in (None, "classification"):
        print("Naive Bayes: 5-fold held-out log loss")
        print(
            classification(list(real_tables.classification(options.data_dir))[:most]).round(3).to_string(), flush=True
        )
    for part, rows, splits in (("small", 20, 10), ("whole", None, 2)):
        if options.only in (None, part):
            tables = list(real_tables.regression(options.data_dir))[: most and 2]
            table, summary = regression(tables, rows, 2 if options.quick else splits)
            print(
                f"\nGaussian process: trained on {rows or 'half of the'} rows\n{table.round(3).to_string()}\n{summary}",
                flush=True,
            )


if __name__ == "__main__":
    main()
