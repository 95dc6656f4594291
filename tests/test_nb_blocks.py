"""The added blocks and their weights against closed forms, brute force and NUTS."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import assert_same_density
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp, softmax
from test_nb_choosing import tangled

from howsure import NaiveBayes
from howsure.core.settings import Settings
from howsure.inference.pymc_parts import compile_for_nuts
from howsure.naive_bayes.blocks.base import LeftOut
from howsure.naive_bayes.blocks.coding import Coding
from howsure.naive_bayes.blocks.concentration import learned_strength
from howsure.naive_bayes.blocks.covariance import Covariance
from howsure.naive_bayes.blocks.table import Table
from howsure.naive_bayes.codings import bin_edges
from howsure.naive_bayes.evidence import Evidence
from howsure.naive_bayes.plan import Plan
from howsure.naive_bayes.pymc_model import fast_model, plain_model
from howsure.naive_bayes.statistics import Labelled
from howsure.naive_bayes.weights import fit_weights

X, Y = tangled(40)
ROWS = Labelled(Y, np.resize([1.0, 2.0], 40), 2)
AXES = [Coding("length", "number"), Coding("width", "number"), Coding("assay", "number")]
PAIR = [Coding("left", "levels", ("u", "v")), Coding("assay", "bins", (-0.5, 0.5))]


def block_of(kind, rows=ROWS):
    if kind == "pair":
        return replace(
            Table.of(kind, PAIR, Table("", tuple(PAIR), np.empty((2, 3, 2)), 1).encode(X), rows)[0], strength=4
        )
    return Covariance.of(kind, AXES, X[["length", "width", "assay"]].to_numpy(), rows, kind == "shared")


KINDS = pytest.mark.parametrize("kind", ["pair", "shared", "by class"])


def posterior_of(block, rows):
    """Each class's Normal-inverse-Wishart posterior, under the block's prior, by the textbook's formulas."""
    z = block.encode(X)
    weights, scales, nus, centres, kappas = rows * ~np.isnan(z).any(axis=1), [], [], [], []
    for k in (0, 1):
        own, x = weights * (k == Y), np.nan_to_num(z)
        kappas.append(own.sum() + 0.1)
        centres.append(own @ x / kappas[k])
        scales.append((x.T * own) @ x - kappas[k] * np.outer(centres[k], centres[k]))
        nus.append(own.sum())
    if len(block.scatter) == 1:
        scales, nus = [sum(scales)] * 2, [sum(nus)] * 2
    prior = 4 + max(round(block.strength), 1)
    return [(centres[k], kappas[k], scales[k] + block.strength * block.typical, nus[k] + prior) for k in (0, 1)]


@pytest.mark.parametrize("kind", ["shared", "by class"])
def test_a_covariance_predicts_by_the_student_t_of_the_filled_cells_without_each_row(kind):
    block = block_of(kind)
    z = block.encode(X)
    found = block.evidence(z, LeftOut(Y, np.ones(40)))[..., 0]
    for row, filled in enumerate(~np.isnan(z)):
        for k, (centre, kappa, scale, nu) in enumerate(posterior_of(block, ROWS.weights - (np.arange(40) == row))):
            shape = (scale * (1 + 1 / kappa) / (nu - 2))[np.ix_(filled, filled)]
            assert found[row, k] == pytest.approx(
                stats.multivariate_t.logpdf(z[row, filled], centre[filled], shape, nu - 2)
            )


def test_a_table_without_each_row_is_a_recount_and_falls_back_on_its_margin():
    block = block_of("pair")
    found = np.exp(block.evidence(block.encode(X), LeftOut(Y, np.ones(40)))[..., 0])
    left, given = PAIR[0].cells(X), PAIR[1].cells(X)
    for row in range(40):
        a = block_of("pair", replace(ROWS, weights=ROWS.weights - (np.arange(40) == row))).counts
        a = a + 4 * (a.sum(axis=0) + 0.5) / (block.counts.sum(axis=0) + 0.5).sum(axis=1, keepdims=True)
        a = a.sum(axis=1) if given[row] < 0 else a[:, given[row]]
        assert found[row] == pytest.approx(a[:, left[row]] / a.sum(axis=1))


@KINDS
def test_the_closed_form_is_the_average_over_draws(kind):
    block = block_of(kind)
    data = block.encode(X)
    if kind == "shared":  # its draws leave out what the classes have in common, so compare them one by one
        precision, centre = block.posterior_draws(5).values()
        drawn = block.by_term({"class_share": np.empty(5)}, data)[:, :, 0]
        for row, filled in enumerate(~np.isnan(data)):
            covariance = np.linalg.inv(precision[3])[np.ix_(filled, filled)]
            a, b = (
                stats.multivariate_normal.logpdf(data[row, filled], centre[3, k, filled], covariance) for k in (0, 1)
            )
            assert drawn[row, 0, 3] - drawn[row, 1, 3] == pytest.approx(a - b)
        return
    drawn = logsumexp(block.by_term({"class_share": np.empty(20_000)}, data), axis=3)
    np.testing.assert_allclose(np.diff(drawn, axis=1), np.diff(block.evidence(data), axis=1), atol=0.05)


@pytest.fixture(scope="module")
def spec():
    fit = NaiveBayes(textbook=True).fit(X, Y, ROWS.weights)
    return replace(fit.spec_, plan=Plan(added=tuple(map(block_of, ["pair", "shared", "by class"]))))


@pytest.mark.slow
def test_the_blocks_statistics_have_the_density_of_their_rows(spec):
    assert_same_density(fast_model(spec), plain_model(spec))


@pytest.mark.slow
def test_the_blocks_exact_draws_agree_with_nuts(spec):
    import nutpie

    blocks = spec.blocks[-3:]
    trace = nutpie.sample(compile_for_nuts(fast_model(spec, blocks), True), seed=0, chains=4, progress_bar=False)
    for name, exact in (pair for block in blocks for pair in block.posterior_draws(20_000).items()):
        drawn = trace.posterior[name].to_numpy().reshape(-1, *exact.shape[1:])
        np.testing.assert_array_less(np.abs(drawn.mean(axis=0) - exact.mean(axis=0)), 0.13 * exact.std(axis=0))
        np.testing.assert_allclose(drawn.std(axis=0), exact.std(axis=0), rtol=0.1)


def test_pymc_simulates_from_an_amended_fit():
    fit = NaiveBayes(random_state=0, draws=5, chains=1, dependence=True, calibrate=False).fit(X, Y)
    assert {variable.name for variable in fit.model_.free_RVs} <= set(fit.idata_.posterior)
    for model in (fit.model_, fit.plain_model()):
        drawn = pm.sample_posterior_predictive(fit.idata_, model, random_seed=0, progressbar=False).posterior_predictive
        assert all(drawn[name].shape[2:] == fit.idata_.observed_data[name].shape for name in drawn)


def test_the_weights_sampler_agrees_with_importance_sampling_from_the_priors():
    rng = np.random.default_rng(0)
    labels, shared = rng.integers(3, size=40), rng.normal(size=(40, 3, 1))
    evidence = np.eye(3)[labels][..., None] * [1, 1, 0] + shared + rng.normal(0, 0.3, (40, 3, 3))
    parameters = NaiveBayes(calibrate=True, textbook=True, method="map").fit(X.iloc[:, :3], Y).spec_.weights.parameters
    likelihood = Evidence(np.zeros((40, 3)), evidence, labels, np.ones(40))
    draws = fit_weights(likelihood, parameters, Settings(draws=4000), is_amended=True).draws
    temperature = rng.lognormal(np.log(0.4), 0.7, (60_000, 1))
    prior = np.c_[temperature, temperature * rng.gamma(2, 1 / 2, (60_000, 3))]
    masses = softmax(np.log(softmax(evidence @ prior[:, 1:].T, axis=1)[np.arange(40), labels]).sum(axis=0))
    found = draws.matrix().reshape(-1, 7)[:, [0, 4, 5, 6]]
    assert draws.route == "hamiltonian" and not draws.notes
    np.testing.assert_allclose(found.mean(axis=0), masses @ prior, rtol=0.03)
    np.testing.assert_allclose(found.std(axis=0), np.sqrt(masses @ prior**2 - (masses @ prior) ** 2), rtol=0.06)


@pytest.mark.parametrize("strength", [30, 3000])
def test_the_learned_concentration_is_near_the_true_one(strength):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(2000, rng.dirichlet(strength * rng.dirichlet(np.full(30, 5)), 40))
    assert 0.5 < learned_strength(counts.astype(float))[0] / strength < 2


@given(st.integers(0, 1000), st.integers(2, 40), st.floats(0, 0.9))
def test_no_bin_is_empty_and_a_spike_has_its_own(seed, bins, zeros):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(300) < zeros, 0, rng.lognormal(size=300).round(1) + 0.1)
    cells = Coding("x", "bins", bin_edges(x, bins)).cells(pd.DataFrame({"x": np.r_[x, 0.01]}))
    assert np.bincount(cells).all() and (
        np.mean(x == 0) <= 1 / bins or set(cells[np.r_[x, 1] == 0]) == {0} and cells[np.r_[x, 1] > 0].all()
    )
