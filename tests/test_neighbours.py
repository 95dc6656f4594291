"""Vecchia's likelihood, and the tiles that predict with it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, Textbook
from scipy import stats

from howsure import GaussianProcess, load, report
from howsure.gp import sizing
from howsure.gp.fitting import EXACT_ROWS
from howsure.gp.likelihood import Marginal
from howsure.gp.solvers import neighbours
from howsure.gp.solvers.tiles import Tiles
from howsure.inference.space import as_theta
from howsure.inference.target import Target

KERNELS = [
    "matern12(a, b) + linear(lengthscale=LogNormal(0, 1))",
    "rq + additive + additive(b, lengthscale=LogNormal(0, 1), name='free')",
    "rbf(b) * periodic(a) + season(a, period=2) + group",
]


def field(rows, seed=0):
    rng = np.random.default_rng(seed)
    X, waves = rng.uniform(size=(rows, 2)), 14 * rng.standard_t(3, (2, 300))
    return X, np.cos(X @ waves + rng.uniform(0, 7, 300)).sum(axis=1) / 12 + rng.normal(0, 0.1, rows)


@pytest.fixture
def tiled(monkeypatch):
    """Small tables go to the solvers of large ones, and find no basis there."""
    monkeypatch.setattr(sizing, "RANKS", (20,))
    monkeypatch.setattr("howsure.gp.fitting._CHEAP_ROWS", 100)
    for method in ("sample", "map"):
        monkeypatch.setitem(EXACT_ROWS, method, 100)


@pytest.mark.parametrize("kept_cells", [0, 10**9])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_density_is_a_product_of_conditionals_and_the_gradient_follows_it(kernel, kept_cells, monkeypatch):
    for name, value in {"BLOCK_ROWS": 6, "NEIGHBOURS": 9, "_BATCH_CELLS": 900, "_KEPT_CELLS": kept_cells}.items():
        monkeypatch.setattr(neighbours, name, value)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(0, 5, 70), "b": rng.normal(size=70), "g": rng.choice(list("uvw"), 70)})
    X["sd"], y = rng.uniform(0, 0.2, 70), np.sin(2 * X["a"]) + X["b"] + rng.normal(0, 0.2, 70)
    spec = Textbook(kernel, "linear", group="g", known_noise="sd", method="map", random_state=0).fit(X, y).spec_
    blocks = neighbours.Blocks.of(spec.rows.X)
    target = Target(spec.space, Marginal(neighbours.NeighbourSolver(spec.exact, blocks)), prior=False)
    at = rng.normal(0, 0.3, spec.space.size)

    theta = spec.space.constrain(at[None])
    C = spec.covariance.matrix(theta, spec.rows.X, spec.rows.X)[0] + np.diag(theta["noise"][0] ** 2 + X["sd"] ** 2)
    gaps, seen, expected = spec.rows.y - spec.prior_mean(theta, spec.rows.X)[0], set(), 0.0
    for given, own in zip(blocks.given, blocks.own):
        given, own = given[given >= 0], own[own >= 0]
        assert set(given) <= seen and not set(own) & seen
        seen |= set(own)
        for rows, sign in ((np.r_[given, own], 1), (given, -1)):
            expected += len(rows) and sign * stats.multivariate_normal.logpdf(gaps[rows], cov=C[np.ix_(rows, rows)])
    value, slope = target.gradient(at)
    assert len(seen) == 70 and [value, target.values(at[None])[0]] == pytest.approx([expected] * 2)
    steps = 1e-5 * np.eye(len(at))
    np.testing.assert_allclose(slope, (target.values(at + steps) - target.values(at - steps)) / 2e-5, atol=1e-4)


@pytest.mark.slow
def test_a_rough_fields_posterior_is_near_the_exact_one(tiled):
    X, y = field(900)
    ours, exact = (
        Textbook("matern32", approximation=name, random_state=0).fit(X[:800], y[:800]) for name in ("auto", "exact")
    )
    assert isinstance(ours.spec_.approximation, Tiles) and ours.spec_.accuracy.is_good
    a, b = ours.summary(), exact.summary()
    assert ((a["mean"] - b["mean"]).abs() < 0.5 * b["sd"]).all() and ours.diagnose().verdict == "pass"
    np.testing.assert_allclose(a["sd"], b["sd"], rtol=0.2)
    gains = ours.log_predictive(X[800:], y[800:]) - exact.log_predictive(X[800:], y[800:])
    assert abs(gains.mean()) < 0.005


@pytest.mark.filterwarnings("ignore:A point estimate has seen")
def test_neighbours_that_miss_a_smooth_curve_in_many_inputs_warn(tiled):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    fit = Textbook(method="map", random_state=0).fit(X, np.sin(X).sum(axis=1) + rng.normal(0, 0.1, 600))
    assert isinstance(fit.spec_.approximation, Tiles) and replace(fit.spec_.accuracy, density_error=0).is_good
    assert report(fit, full=False)["approximation"].verdict == "warn"


def test_heavy_tails_among_repeated_inputs_settle_at_the_true_noise(tiled, monkeypatch):
    monkeypatch.setattr("howsure.gp.fitting.SITE_ROWS", 100)
    rng = np.random.default_rng(0)
    day, x = rng.integers(150, size=1000), rng.uniform(0, 3, 1000)
    y = np.sin(x + rng.uniform(0, 6, 150)[day]) + 0.05 * rng.standard_t(2, 1000)
    fit = GaussianProcess(observation="student", textbook=True, random_state=0).fit({"day": day, "x": x}, y)
    means = fit.summary()["mean"]
    assert isinstance(fit.spec_.approximation, Tiles) and fit.diagnose().verdict == "pass"
    assert means[["noise", "freedom", "amplitude"]].tolist() == pytest.approx([0.05, 2, 0.85], rel=0.3)


def test_the_tiles_of_format_1_are_still_independent():
    fit = load(ROOT / "tests" / "saved" / "format_1" / "gp_blocks.nc")
    spec, theta, expected = fit.spec_, as_theta(fit.draws_.subset(1)), 0.0
    owners, gaps = spec.approximation.owners(spec.rows.X), spec.rows.y - theta["intercept"].item()
    for rows in (owners == tile for tile in np.unique(owners)):
        K = spec.covariance.matrix(theta, spec.rows.X[rows], spec.rows.X[rows])[0]
        expected += stats.multivariate_normal.logpdf(gaps[rows], cov=K + theta["noise"] ** 2 * np.eye(len(K)))
    assert owners.max() > 0 and fit.log_marginal_likelihood().item() == pytest.approx(expected)
