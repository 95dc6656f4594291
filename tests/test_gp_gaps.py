"""Rows with an empty input are trained on and predicted."""

import numpy as np
import pandas as pd
import pytest
from conftest import assert_same_density
from scipy import stats
from sklearn.metrics.pairwise import nan_euclidean_distances
from test_gp_kernels import assert_gradient

from howsure import GaussianProcess, load, report
from howsure.gp import gaps
from howsure.inference.target import Target


def simulated(rows, seed, share=0.3):
    rng = np.random.default_rng(seed)
    a, kind, idle = rng.normal(size=rows), rng.choice(["p", "q"], rows), rng.normal(size=rows)
    b = 0.6 * a + 0.8 * rng.normal(size=rows)
    X = pd.DataFrame({"a": a, "b": b, "kind": kind, "idle": idle})
    y = np.sin(a) + b + (kind == "q") + rng.normal(0, 0.2, rows)
    return X.mask(rng.random(X.shape) < [0, share, share / 3, share]), y


@pytest.fixture(scope="module")
def fit():
    return GaussianProcess(method="map", random_state=0).fit(*simulated(150, 0))


def test_every_row_is_used_and_trusted_as_its_gap_deserves(fit):
    X, _ = simulated(150, 0)
    found = fit.summary()["mean"]
    assert fit.table_.rows_used == 150 and found["noise"] == pytest.approx(0.2, rel=0.3)
    assert found["gap_noise[b]"] == pytest.approx(0.8, rel=0.3) and found["gap_noise[idle]"] < 0.2
    pd.testing.assert_frame_equal(fit.training_rows()[0], X, check_index_type=False, check_dtype=False)
    assert "with an empty input" in report(fit, full=False)["empty inputs"].text


def test_the_interval_widens_by_what_the_gap_hides_and_still_covers(fit):
    X, y = simulated(1000, 1)
    table, gap = fit.predict_table(X), X["b"].isna()
    whole = X.notna().all(axis=1)
    only_idle = X["idle"].isna() & X.drop(columns="idle").notna().all(axis=1)
    assert table["obs_sd"][gap].median() == pytest.approx(np.hypot(0.8, 0.2), rel=0.2)
    assert table["obs_sd"][only_idle].median() < 1.15 * table["obs_sd"][whole].median()
    assert 0.91 < ((table["obs_lower"] < y) & (y < table["obs_upper"]))[gap].mean() < 0.98
    assert table["note"][gap].str.contains("guessed from similar rows: b is empty").all()


def test_samples_spread_as_the_table_says(fit):
    X = simulated(12, 2)[0]
    table, samples = fit.predict_table(X), fit.sample_y(X, 3000, noise=True)
    np.testing.assert_allclose(samples.mean(axis=1), table["mean"], atol=0.08)
    np.testing.assert_allclose(samples.std(axis=1), table["obs_sd"], rtol=0.08)


def test_the_likelihood_its_gradient_and_its_twin():
    X, y = simulated(25, 3)
    fit = GaussianProcess("rbf", varying_noise=False, method="map").fit(X[["a", "b"]], y)
    at = fit.summary()["mean"]
    filled = fit.idata_.constant_data["X"].to_numpy() / [at["lengthscale[a]"], at["lengthscale[b]"]]
    K = at["amplitude"] ** 2 * np.exp(-0.5 * np.sum((filled[:, None] - filled) ** 2, axis=-1))
    K += np.diag(at["noise"] ** 2 + X["b"].isna() * at["gap_noise[b]"] ** 2)
    expected = stats.multivariate_normal(np.full(25, at["intercept"]), K).logpdf(y)
    assert fit.log_marginal_likelihood().item() == pytest.approx(expected)
    assert_gradient(Target(fit.spec_.space, fit.spec_.marginal), np.full(fit.spec_.space.size, 0.2))
    assert_same_density(fit.model_, fit.plain_model(), 1e-5)


def test_saving_row_order_and_units(fit, tmp_path):
    (X, y), new = simulated(150, 0), simulated(10, 2)[0]
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(load(tmp_path / "fit.nc").predict_table(new), fit.predict_table(new))
    other = fit.refit(X.assign(a=X["a"] * 100)[::-1], y[::-1])
    np.testing.assert_allclose(other.predict(new.assign(a=new["a"] * 100)), fit.predict(new), atol=2e-3)


def test_the_textbook_model_leaves_such_rows_out():
    X, y = simulated(40, 0)
    fit = GaussianProcess(textbook=True, method="map").fit(X, y)
    assert fit.table_.rows_used == X.notna().all(axis=1).sum()
    assert (np.isnan(fit.predict(X)) == X.isna().any(axis=1)).all()


@pytest.mark.parametrize("observation", ["normal", "count"])
def test_many_gaps_do_not_bend_the_curve_at_their_guess(observation):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-2, 2, (120, 2)), columns=["a", "b"])
    curve = 3 + 0.5 * X["a"] ** 2 + 0.3 * X["b"]
    y = rng.poisson(np.exp(curve)) if observation == "count" else curve + rng.normal(0, 0.2, 120)
    X.loc[:59, "a"] = None
    fit = GaussianProcess(observation=observation, fill_gaps=True, textbook=True, method="map").fit(X, y)
    assert fit.summary().loc["gap_shift[a]", "mean"] == pytest.approx(0.5 * 4 / 3, abs=0.25)
    assert fit.predict({"a": 0, "b": 0})[0] == pytest.approx(np.exp(3) if observation == "count" else 3, rel=0.1)
    if observation == "normal":
        assert_gradient(Target(fit.spec_.space, fit.spec_.marginal), np.full(fit.spec_.space.size, 0.2))
        assert_same_density(fit.model_, fit.plain_model(), 1e-5)


def test_distances_between_rows_with_gaps_are_scikit_learns():
    rng = np.random.default_rng(0)
    a, b = np.where(rng.random((2, 30, 4)) < 0.4, np.nan, rng.normal(size=(2, 30, 4)))
    np.testing.assert_allclose(gaps._distances(a, b), np.nan_to_num(nan_euclidean_distances(a, b), nan=1e3), atol=1e-6)
