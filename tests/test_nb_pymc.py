"""The shortcuts against the PyMC models that define them."""

import numpy as np
import pymc as pm
import pytest
from conftest import TextbookBayes, assert_same_density, assert_within_monte_carlo_error, hard
from scipy import stats
from scipy.special import softmax
from test_gp_kernels import assert_gradient
from test_nb_answers import FEATURES, mixed_table

from howsure import Prior
from howsure.core.priors import PriorBook
from howsure.inference.pymc_parts import model_mode
from howsure.inference.space import Space
from howsure.inference.target import Target
from howsure.naive_bayes.evidence import Evidence
from howsure.naive_bayes.weights import weight_parameters

OTHER_PRIORS = {
    "mean[size]": Prior("StudentT", nu=4, mu=50, sigma=10),
    "variance[size]": Prior("LogNormal", mu=3, sigma=1),
    "variance[age]": 2.0,
    "mean_strength": Prior("Gamma", alpha=2, beta=4),
    "rate": Prior("HalfNormal", sigma=5),
    "levels[flag]": [0.3, 0.7],
    "class_share": Prior("Dirichlet", a=[1, 2, 3]),
}


@pytest.mark.parametrize("priors", [None, OTHER_PRIORS])
@pytest.mark.slow
def test_model_agrees_with_the_per_row_likelihood(priors):
    X, y = mixed_table(0)
    X["age"] = np.sqrt(np.arange(len(X)))
    fit = TextbookBayes(FEATURES, priors=priors).partial_fit(X, y, sample_weight=np.resize([1, 2], len(X)))
    assert tuple(fit.model_.named_vars_to_dims["mean"]) == ("class", "feature")
    assert_same_density(fit.model_, fit.plain_model())


@pytest.mark.slow
def test_nuts_matches_exact_draws_for_every_family():
    X, y = mixed_table(0)
    X["size"] = X["size"].mask(y == "c", 50.0)  # no spread in one class
    exact = TextbookBayes(FEATURES, draws=20_000, random_state=0).fit(X, y).summary()
    fit = TextbookBayes(FEATURES, method="nuts", random_state=0).fit(X, y)
    assert (fit.draws_.route, fit.diagnose().verdict) == ("nuts", "pass")
    assert_within_monte_carlo_error(fit.summary(), exact["mean"], exact["sd"].filter(regex="^(?!variance)").to_dict())
    assert fit.summary().loc["variance[c, size]", "lower"] > 0.1


@pytest.mark.parametrize("jacobian", [True, False])
@pytest.mark.slow
def test_closed_form_map_is_the_models_mode(jacobian):
    X, y = mixed_table(0)
    priors = dict.fromkeys(("levels", "words"), Prior("Dirichlet", a=2))
    fit = TextbookBayes(FEATURES, method="map", jacobian=jacobian, priors=priors).fit(X, y)
    mode = model_mode(fit.model_, jacobian, np.random.default_rng(0))
    for name, values in fit.draws_.values.items():
        np.testing.assert_allclose(values[0, 0], mode[name], rtol=1e-4)


def test_other_priors_go_to_nuts_and_match_quadrature():
    fruit = hard("nb_fruit")
    X, y = fruit[["spots", "colour"]], fruit["kind"]
    options = {"features": {"spots": "count"}, "priors": {"rate": Prior("LogNormal", mu=0, sigma=1)}, "random_state": 0}
    fit = TextbookBayes(**options).fit(X, y)
    rate = np.linspace(1e-3, 15, 3000)

    def posterior(counts):
        density = stats.lognorm.pdf(rate, 1) * stats.poisson.pmf(np.asarray(counts)[:, None], rate).prod(axis=0)
        return density / density.sum()

    def p_apple(apples, pears, spots):
        apple, pear = ((len(c) + 1) * posterior(c) @ stats.poisson.pmf(spots, rate) for c in (apples, pears))
        return apple / (apple + pear)

    apples, pears = X["spots"][:6], X["spots"][6:]
    assert fit.draws_.route == "nuts"
    assert_within_monte_carlo_error(
        fit.summary(), {"rate[apple, spots]": posterior(apples) @ rate, "levels[apple, colour=red]": 5 / 9}
    )
    assert fit.predict_proba({"spots": 2, "colour": None})[0, 0] == pytest.approx(p_apple(apples, pears, 2), abs=0.02)
    odds = p_apple(apples.drop(3), pears, 2) / (1 - p_apple(apples.drop(3), pears, 2)) * (4 / 8) / (1 / 7)
    assert fit.loo().table["p[apple]"][3] == pytest.approx(odds / (1 + odds), abs=0.03)
    mode = TextbookBayes(**options, method="map").fit(X, y).summary().loc["rate[pear, spots]", "mean"]
    assert mode == pytest.approx(rate[np.argmax(posterior(pears) * rate)], abs=0.005)
    # The first fit compiled the model, and this one finds it in the cache.
    np.testing.assert_array_equal(TextbookBayes(**options).fit(X, y).draws_.matrix(), fit.draws_.matrix())


def test_calibration_samples_its_pymc_model():
    X, y = mixed_table(3, 45)
    fit = TextbookBayes(FEATURES, calibrate=True, random_state=0).fit(X, y)
    logp, draws, gaps = fit.calibration_model_.compile_logp(mode="FAST_COMPILE"), fit.calibration_idata_, []
    assert isinstance(fit.calibration_model_, pm.Model)
    for draw in range(0, 50, 10):
        point = {
            f"{name}_log__": np.log(draws.posterior[name].values[0, draw])
            for name in ("temperature", "relative_weight")
        }
        gaps.append(logp(point) - draws.sample_stats["lp"].values[0, draw])
    assert np.ptp(gaps) < 1e-8


def test_the_calibration_likelihood_and_its_gradient():
    rng = np.random.default_rng(0)
    evidence, labels, counts = rng.normal(size=(30, 3, 4)), rng.integers(3, size=30), rng.uniform(0.5, 2, 30)
    likelihood = Evidence(np.log(np.tile([0.2, 0.3, 0.5], (30, 1))), evidence, labels, counts)
    spec = TextbookBayes().fit(rng.normal(size=(30, 4)), labels).spec_
    space, u = Space(weight_parameters(spec, PriorBook(None, {}))), rng.normal(size=5)
    theta = space.constrain(u[None])
    p = softmax(np.log([0.2, 0.3, 0.5]) + evidence @ (theta["temperature"] * theta["relative_weight"])[0], axis=1)
    assert likelihood.values(theta).item() == pytest.approx(counts @ np.log(p[np.arange(30), labels]))
    assert_gradient(Target(space, likelihood), u)
