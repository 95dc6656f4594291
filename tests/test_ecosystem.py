"""At home among other libraries."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import bundled
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from howsure import GaussianProcess, NaiveBayes, Prior, contrast, kernels, report


@parametrize_with_checks([NaiveBayes(), GaussianProcess(method="map")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipelines_searches_and_pickles(wave, wave_fit):
    table = bundled("penguins")
    y = table.pop("species")
    assert cross_val_score(NaiveBayes(), table, y, scoring="neg_log_loss").mean() > -0.2
    pipeline = make_pipeline(StandardScaler(), GaussianProcess(method="map"))
    search = GridSearchCV(
        pipeline,
        {"gaussianprocess__kernel": [kernels.Linear(), kernels.RBF()]},
        cv=KFold(3, shuffle=True, random_state=0),
    )
    assert search.fit(wave[["x"]], wave["y"]).best_params_ == {"gaussianprocess__kernel": kernels.RBF()}
    assert wave_fit.model_ is wave_fit.model_
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(wave_fit)).predict(wave), wave_fit.predict(wave))
    np.testing.assert_array_equal(clone(wave_fit).fit(wave, "y").predict(wave), wave_fit.predict(wave))


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.convert_dtypes(),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.astype(object),
        lambda table: table.astype({"sex": pd.CategoricalDtype(["male", "unused", "female"]), "species": "category"}),
        pl.from_pandas,
    ],
)
def test_other_frames_give_the_same_answers(convert):
    table = bundled("penguins")[::6].reset_index(drop=True)
    other = convert(table)
    for model, target in (
        (NaiveBayes(random_state=0), "species"),
        (GaussianProcess(method="map", random_state=0), "body_mass_g"),
    ):
        expected = clone(model).fit(table, target).predict_table(table)
        fit = model.fit(other[[name for name in table if name != target]], other[target])
        pd.testing.assert_frame_equal(fit.predict_table(other), expected)


def test_preliz_priors(wave):
    import preliz as pz

    priors = {"lengthscale": pz.Gamma(mu=2, sigma=1), "noise": pz.TruncatedNormal(0.1, 1, 0, np.inf)}
    fit = GaussianProcess(priors=priors, method="map").fit(wave, "y")
    assert fit.priors_["lengthscale[x]"] == Prior("Gamma", alpha=4, beta=2)
    assert fit.priors_["noise"] == Prior("TruncatedNormal", mu=0.1, sigma=1, lower=0)


def test_notebook_display(fruit):
    fit = NaiveBayes(random_state=0).fit(fruit, "kind")
    assert "class_share[apple]" in fit._repr_mimebundle_()["text/html"]
    assert "srcdoc" in report(fit, full=False)._repr_html_()
    assert "<table>" in fit.explain(fruit)._repr_html_() and "<table>" in contrast(fit, fruit, "kind")._repr_html_()


def test_importing_and_fitting_change_no_global_setting():
    script = """
import logging, os, warnings
import matplotlib, numpy, pandas, scipy.sparse, scipy.special, sklearn.base, threadpoolctl
def settings():
    pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    style = dict(dict.items(matplotlib.rcParams))
    return dict(os.environ), list(warnings.filters), list(logging.root.handlers), numpy.geterr(), style, pools
before = settings()
from howsure import *
NaiveBayes().fit([[1.5], [2], [4]], [0, 0, 1]).predict_table([[2]])
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.to_dict("records"),
        lambda table: list(table.itertuples(index=False)),
        lambda table: [row for _, row in table.iterrows()],
        lambda table: table.to_records(index=False),
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
    ],
)
def test_named_cells_are_matched_by_name(convert):
    table = bundled("penguins").dropna().reset_index(drop=True)
    X = table[["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]]
    shuffled = X.iloc[:, ::-1]
    expected = NaiveBayes(random_state=0).fit(X, table["species"]).predict_proba(X)
    for training, new in ((X, convert(shuffled)), (convert(X), shuffled)):
        np.testing.assert_allclose(
            NaiveBayes(random_state=0).fit(training, table["species"]).predict_proba(new), expected
        )
