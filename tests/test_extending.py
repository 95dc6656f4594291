"""The additions that docs/architecture.md shows work throughout, with no other change."""

import re

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, assert_same_density
from scipy import stats
from scipy.special import softmax

from howsure import GaussianProcess, NaiveBayes, load, report


@pytest.fixture(autouse=True)
def additions(registries):
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)), {})


def assert_reported_and_saved(fit, X, folder):
    result = report(fit)
    assert not [finding.text for finding in result.findings if "could not run" in finding.text]
    pd.testing.assert_frame_equal(load(result.save(folder, page=False)).predict_table(X), fit.predict_table(X))
    return result


def test_a_kernel_and_a_check(wave, tmp_path):
    fit, same = (
        GaussianProcess(kernel, method="map", random_state=0).fit(wave, "y") for kernel in ("cauchy", "rq(alpha=1)")
    )
    np.testing.assert_allclose(fit.predict(wave), same.predict(wave), atol=1e-5)
    assert_same_density(fit.model_, fit.plain_model(), 1e-5)
    assert assert_reported_and_saved(fit, wave, tmp_path)["enough rows"].verdict == "pass"


def test_a_block(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = pd.DataFrame({"wait": rng.exponential(1 + 3 * y), "size": rng.normal(y)})
    fit = NaiveBayes({"wait": "waiting"}, random_state=0).partial_fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])
    joint = [stats.lomax.pdf(2, 21, scale=X["wait"].mean() + X["wait"][y == k].sum()) for k in (0, 1)]
    np.testing.assert_allclose(fit.predict_proba({"wait": 2, "size": None})[0], joint / np.sum(joint))
    assert_same_density(fit.model_, fit.plain_model())
    assert_reported_and_saved(fit, X, tmp_path)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.slow
def test_an_observation_model_without_a_shortcut_runs_in_pymc(tmp_path):
    x, y = np.array([0, 1, 2, 3, 1.5]), np.array([0.2, 1.1, 0.4, -0.9])
    priors = {"lengthscale": 1, "amplitude": 1, "noise": "LogNormal(-1, 0.3)"}
    fit = GaussianProcess(mean="zero", observation="logistic", priors=priors, random_state=0).fit(x[:4, None], y)
    rng = np.random.default_rng(0)  # importance sampling from the priors
    curves = rng.multivariate_normal(np.zeros(5), np.exp(-0.5 * (x[:, None] - x) ** 2), 400_000)
    noise = rng.lognormal(-1, 0.3, (400_000, 1))
    terms = stats.logistic.logpdf(y, curves[:, :4], noise)
    weights, row = softmax(terms.sum(axis=1)), fit.predict_table([[1.5]]).iloc[0]
    assert fit.draws_.route == "nuts" and "curve_rotated_" in fit.idata_.posterior
    assert row["mean"] == pytest.approx(weights @ curves[:, 4], abs=0.06)
    assert weights @ stats.logistic.cdf(row["obs_upper"], curves[:, 4], noise[:, 0]) == pytest.approx(0.975, abs=0.006)
    np.testing.assert_allclose(fit.loo().elpd_i, -np.log(weights @ np.exp(-terms)), atol=0.12)
    assert assert_reported_and_saved(fit, [[1.5]], tmp_path)["contrast"].verdict == "not applicable"
