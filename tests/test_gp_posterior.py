"""The samplers against quadrature, and what is computed from their draws."""

from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from conftest import Textbook, assert_within_monte_carlo_error
from scipy import stats
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from howsure import Prior
from howsure.core.draws import Draws
from howsure.inference import fitting, guided
from howsure.inference.convergence import judge
from howsure.inference.modes import with_mass
from howsure.inference.surrogate import Surrogate

X7 = np.array([1, 2.5, 3, 5, 6, 7, 8])
Y7 = X7 * np.sin(X7) + np.random.default_rng(0).normal(0, 0.5, 7)
PRIORS = {
    "lengthscale": Prior("LogNormal", mu=np.log(2), sigma=0.75),
    "amplitude": Prior("HalfNormal", sigma=6),
    "noise": Prior("Gamma", alpha=2, beta=2),
}


def log_marginal(x, y, length, amplitude, noise):
    K = amplitude[:, None, None] ** 2 * np.exp(-0.5 * (x[:, None] - x) ** 2 / length[:, None, None] ** 2)
    K += noise[:, None, None] ** 2 * np.eye(len(x))
    return -0.5 * (np.linalg.slogdet(K)[1] + np.linalg.solve(K, y) @ y + len(x) * np.log(2 * np.pi))


def grid(*ranges, points=45):
    return [axis.ravel() for axis in np.meshgrid(*(np.geomspace(low, high, points) for low, high in ranges))]


@pytest.fixture(scope="module")
def quadrature():
    length, amplitude, noise = nodes = grid((0.1, 40), (0.05, 30), (0.005, 9))
    prior = stats.lognorm.logpdf(length, 0.75, scale=2) + stats.halfnorm.logpdf(amplitude, scale=6)
    return nodes, prior + stats.gamma.logpdf(noise, 2, scale=0.5) + np.log(length * amplitude * noise)


@pytest.fixture
def dear(monkeypatch):
    """Every density is taken to be so dear that the surrogate's own draws are kept."""
    monkeypatch.setattr(fitting, "_suits_a_surrogate", lambda *_: True)
    monkeypatch.setattr(guided, "_DEAR_CELLS", 0)


@pytest.mark.parametrize("route", ["mode-started", "guided", "surrogate", pytest.param("nuts", marks=pytest.mark.slow)])
def test_samplers_match_quadrature(quadrature, route, monkeypatch):
    monkeypatch.setattr(fitting, "_suits_a_surrogate", lambda *_: route != "mode-started")
    monkeypatch.setattr(guided, "_DEAR_CELLS", 0 if route == "surrogate" else np.inf)
    method = "nuts" if route == "nuts" else "sample"
    nodes, prior = quadrature
    weights = softmax(prior + log_marginal(X7, Y7, *nodes))
    fit = Textbook(mean="zero", priors=PRIORS, method=method, random_state=0).fit(X7[:, None], Y7)
    named = dict(zip(["lengthscale[x0]", "amplitude", "noise"], nodes))
    means = {name: weights @ values for name, values in named.items()}
    sds = {name: np.sqrt(weights @ (named[name] - means[name]) ** 2) for name in ("amplitude", "noise")}
    assert (fit.draws_.route, fit.diagnose().verdict) == (route, "pass")
    assert_within_monte_carlo_error(fit.summary(), means, sds)


def test_loo_matches_refits_by_quadrature(quadrature):
    nodes, prior = quadrature

    def evidence(rows):
        return np.logaddexp.reduce(prior + log_marginal(X7[rows], Y7[rows], *nodes))

    expected = [evidence(np.arange(7)) - evidence(np.arange(7) != row) for row in range(7)]
    fit = Textbook(mean="zero", priors=PRIORS, random_state=0).fit(X7[:, None], Y7)
    np.testing.assert_allclose(fit.loo().elpd_i, expected, atol=0.12)


def two_modes():
    rng = np.random.default_rng(1)
    x = np.linspace(0, 10, 40)
    y = np.sin(x / 2) + 0.32 * np.sin(5.5 * x) + rng.normal(0, 0.1, 40)
    priors = {
        "amplitude": 1,
        "lengthscale": Prior("LogNormal", mu=0.5, sigma=1.5),
        "noise": Prior("LogNormal", mu=-2, sigma=1.5),
    }
    length, noise = grid((0.05, 60), (0.003, 2), points=130)
    density = log_marginal(x, y, length, np.ones_like(length), noise)
    weights = softmax(density + stats.norm.logpdf(np.log(length), 0.5, 1.5) + stats.norm.logpdf(np.log(noise), -2, 1.5))
    return x[:, None], y, priors, length, weights


@pytest.mark.parametrize("seed", range(3))
def test_each_of_two_modes_gets_its_mass(seed):
    x, y, priors, length, weights = two_modes()
    short = weights[length < 1].sum()
    assert 0.15 < short < 0.85 and weights[(length > 0.8) & (length < 1.2)].sum() < 0.01
    fit = Textbook(mean="zero", priors=priors, random_state=seed).fit(x, y)
    assert np.mean(fit.draws_.values["lengthscale"] < 1) == pytest.approx(short, abs=0.05)
    assert fit.diagnose().verdict == "pass" and "2 separate modes" in fit.diagnose().text


def test_a_mode_that_the_starts_miss_is_still_weighed(monkeypatch):
    x, y, priors, length, weights = two_modes()
    monkeypatch.setattr("howsure.gp.search.starting_points", lambda *_: np.array([[0.5, 0.5]]))
    fit = Textbook(mean="zero", priors=priors, random_state=0).fit(x, y)
    assert np.mean(fit.draws_.values["lengthscale"] < 1) == pytest.approx(weights[length < 1].sum(), abs=0.05)


def test_a_short_run_has_no_scouts_and_still_weighs_a_missed_mode(monkeypatch):
    x, y, priors, length, weights = two_modes()
    monkeypatch.setattr("howsure.gp.search.starting_points", lambda *_: np.array([[0.5, 0.5]]))
    fit = Textbook(mean="zero", priors=priors, random_state=0, chains=2, draws=500).fit(x, y)
    assert np.mean(fit.draws_.values["lengthscale"] < 1) == pytest.approx(weights[length < 1].sum(), abs=0.07)


def test_a_short_runs_surrogate_agrees_with_long_exact_chains():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (180, 3))
    y = np.sin(2 * X[:, 0]) + np.cos(X[:, 1]) + rng.normal(0, 0.2, 180)
    short, long = (Textbook(random_state=0, draws=draws).fit(X, y) for draws in (250, None))
    assert (short.draws_.route, long.draws_.route) == ("surrogate", "mode-started")
    a, b = (np.quantile(fit.draws_.matrix(), [0.1, 0.5, 0.9], axis=(0, 1)) for fit in (short, long))
    assert (np.abs(a - b) < 0.15 * (b[-1] - b[0])).all()


def test_map_says_when_its_starts_disagree():
    x, y, priors, *_ = two_modes()
    assert "2 different optima" in Textbook(mean="zero", priors=priors, method="map").fit(x, y).diagnose().text


def test_a_surrogates_draws_have_the_exact_chains_mean_coefficients(dear):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (80, 2))
    model = Textbook(mean="linear", random_state=0)
    y = np.sin(3 * X[:, 0]) + np.cos(2 * X[:, 1]) + X[:, 1] + rng.normal(0, 0.2, 80)
    ours = model.fit(X, y).draws_
    exact = model.set_params(approximation="exact").fit(X, y).draws_
    assert (ours.route, exact.route) == ("surrogate", "guided") and "error in log density" in ours.notes[0]
    a, b = (np.quantile(draws.matrix(), [0.025, 0.25, 0.5, 0.75, 0.975], axis=(0, 1)) for draws in (ours, exact))
    assert (np.abs(a - b) < 0.08 * (b[-1] - b[0])).all()


def test_the_guided_sampler_is_exact_with_a_wrong_surrogate(wave, wave_fit, dear, monkeypatch):
    right = Surrogate.of
    monkeypatch.setattr(Surrogate, "of", lambda *given: replace(each := right(*given), centre=each.centre + 0.1))
    fit = Textbook(random_state=1).fit(wave, "y")
    assert fit.draws_.route == "guided" and fit.draws_.stats["acceptance_rate"].mean() < 0.85
    assert_within_monte_carlo_error(fit.summary(), wave_fit.summary()["mean"].to_dict())


def test_the_guided_sampler_starts_again_from_a_higher_hill(wave, wave_fit, monkeypatch):
    starts, guide = [], guided.Trainer
    monkeypatch.setattr(guided, "Trainer", lambda *given: starts.append(given[1][0].value) or guide(*given))
    monkeypatch.setattr(fitting, "_suits_a_surrogate", lambda *_: True)

    def lower(target, modes):
        mode = with_mass(target, modes)[0]
        return [replace(mode, point=mode.point + 1, value=target.values(mode.point[None] + 1)[0])]

    monkeypatch.setattr(fitting, "with_mass", lower)
    fit = Textbook(random_state=1).fit(wave, "y")
    assert len(starts) == 2 and starts[1] > starts[0] + 2
    assert_within_monte_carlo_error(fit.summary(), wave_fit.summary()["mean"].to_dict())


@pytest.mark.slow
def test_hands_over_to_nuts_and_says_so(wave, wave_fit, monkeypatch):
    monkeypatch.setattr(fitting, "HOPELESS", 2)
    monkeypatch.setattr("howsure.inference.guided._HOPELESS", 2)
    fit = Textbook(random_state=1).fit(wave, "y")
    assert fit.draws_.route == "nuts" and "handed over to NUTS" in fit.diagnose().text
    np.testing.assert_allclose(fit.summary()["mean"], wave_fit.summary()["mean"], atol=0.05)


def test_same_seed_same_numbers_on_any_core_count():
    X = np.random.default_rng(0).uniform(size=(130, 2))
    y = np.sin(4 * X[:, 0]) + np.random.default_rng(1).normal(0, 0.2, 130)
    one, two = (Textbook(random_state=5, cores=cores).fit(X, y).draws_.matrix() for cores in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("method", ["map", "mle"])
def test_a_refit_that_starts_from_the_fit_reaches_the_same_optimum(method):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (170, 3))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + np.cos(X[:, 2]) + rng.normal(0, 0.2, 170)
    near = Textbook(random_state=0, chains=2, draws=300).fit(X, y).with_method(method)
    afar = Textbook(method=method, random_state=0).fit(X, y)
    np.testing.assert_allclose(near.summary()["mean"][:5], afar.summary()["mean"][:5], rtol=0.02)


def test_a_short_run_fails_aloud(wave):
    with pytest.warns(ConvergenceWarning, match="ESS"):
        assert Textbook(draws=10, random_state=0).fit(wave, "y").diagnose().verdict == "fail"


def test_verdicts():
    rng = np.random.default_rng(0)
    x, calm = rng.normal(size=(4, 1000)), np.zeros((4, 1000), dtype=bool)
    good = Draws(
        "nuts",
        {"x": x},
        {"x": []},
        {},
        {"x": np.array(True)},
        {"diverging": calm, "reached_max_treedepth": calm, "energy": x},
    )

    def verdict(values=x, **stats):
        return judge(replace(good, values={"x": values}, stats=good.stats | stats), (0.025, 0.975)).verdict

    assert verdict() == verdict(x * 1e-20) == "pass"
    assert verdict(np.where(x > 3, np.nan, x)) == verdict(x * 0) == verdict(x + np.arange(4)[:, None]) == "fail"
    assert (verdict(diverging=x > 3), verdict(diverging=x > 1)) == ("warn", "fail")
    assert (verdict(reached_max_treedepth=x > 1), verdict(energy=x.cumsum(axis=1))) == ("warn", "fail")


def test_summary_is_arvizs(wave_fit):
    theirs = az.summary(wave_fit.idata_, ci_prob=0.95, round_to="none").rename(
        columns={"eti95_lb": "lower", "eti95_ub": "upper"}
    )
    ours = wave_fit.summary()
    assert list(ours.index) == list(theirs.index)
    tail = az.ess(wave_fit.idata_, method="tail", prob=(0.025, 0.975))
    theirs["ess_tail"] = [tail[label.partition("[")[0]].item() for label in theirs.index]
    np.testing.assert_allclose(ours, theirs[ours.columns], rtol=1e-3)


def test_prediction_is_the_mixture_over_draws():
    fit = Textbook(random_state=0).fit(X7[:, None], Y7)
    draws, moments = fit.draws_.subset(400), []
    for length, amplitude, noise, intercept in zip(
        *(draws[name].ravel() for name in ("lengthscale", "amplitude", "noise", "intercept"))
    ):
        K = amplitude**2 * np.exp(-0.5 * (np.r_[X7, 9][:, None] - np.r_[X7, 9]) ** 2 / length**2)
        gain = np.linalg.solve(K[:7, :7] + noise**2 * np.eye(7), K[7, :7])
        moments.append((intercept + gain @ (Y7 - intercept), K[7, 7] - gain @ K[7, :7], noise**2))
    mean, variance, noise = np.array(moments).T
    row = fit.predict_table([[9]]).iloc[0]
    assert stats.norm.cdf(row["curve_lower"], mean, np.sqrt(variance)).mean() == pytest.approx(0.025, abs=1e-7)
    assert stats.norm.cdf(row["obs_upper"], mean, np.sqrt(variance + noise)).mean() == pytest.approx(0.975, abs=1e-7)
    assert fit.variance_parts([[9]]).iloc[0].tolist() == pytest.approx([noise.mean(), variance.mean(), mean.var()])
    assert fit.log_predictive([[9]], [4])[0] == pytest.approx(
        np.log(stats.norm.pdf(4, mean, np.sqrt(variance + noise)).mean())
    )


def test_joint_draws_have_the_posterior_covariance(wave):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    new = np.array([[5], [10], [10.5], [10.5], [13]])
    fit = Textbook(mean="zero", priors={"lengthscale": 1.5, "amplitude": 1, "noise": 0.15}).fit(wave, "y")
    peer = GaussianProcessRegressor(kernels.RBF(1.5), alpha=0.15**2, optimizer=None).fit(wave[["x"]].values, wave["y"])
    mean, covariance = peer.predict(new, return_cov=True)
    curves = fit.sample_y(new, 40_000, random_state=0)
    np.testing.assert_allclose(curves.mean(axis=1), mean, atol=0.02)
    np.testing.assert_allclose(np.cov(curves), covariance, atol=0.02)


def test_arviz_groups_and_compare(wave, wave_fit):
    tree = wave_fit.to_arviz()
    assert az.loo(tree).elpd == pytest.approx(wave_fit.loo().elpd, abs=0.05)
    np.testing.assert_allclose(az.loo_pit(tree)["y"], wave_fit.loo().table["pit"], atol=0.05)
    line = Textbook("linear", random_state=0).fit(wave, "y")
    assert list(az.compare({"line": line.loo(), "rbf": wave_fit.loo()}, round_to="none").index) == ["rbf", "line"]
    with pytest.warns(UserWarning, match="seen every row"):
        assert not Textbook(method="map").fit(wave, "y").loo().held_out


def test_suggestions_are_the_greedy_optimum():
    options = {"mean": "zero", "priors": {"lengthscale": 1, "amplitude": 3, "noise": 0.3}}
    candidates, x = np.linspace(0, 11, 23)[:, None], list(X7)
    found = Textbook(**options).fit(X7[:, None], Y7).suggest(3, candidates)

    def variance(points):
        return (
            Textbook(**options).fit(np.c_[points], np.zeros(len(points))).variance_parts(candidates)["function"].mean()
        )

    for point, reduction in zip(found["x0"], found["variance_reduction"]):
        assert point == min(candidates[:, 0], key=lambda candidate: variance([*x, candidate]))
        x.append(point)
        assert reduction == pytest.approx(1 - variance(x) / variance(X7))


def test_suggestions_use_each_candidates_known_noise(wave):
    fit = Textbook(known_noise="sd", method="map").fit(wave.assign(sd=0.05), "y")
    candidates = {"x": [15, 15, 5], "sd": [1000, 0.05, 0.05]}
    assert fit.suggest(1, candidates)["sd"].item() == 0.05
    assert fit.suggest(1, {"x": [15], "sd": [1000]})["variance_reduction"].item() < 1e-4


def test_whole_inputs_get_whole_suggestions():
    rng = np.random.default_rng(0)
    X = {
        "count": rng.integers(1, 30, 20),
        "dose": rng.uniform(size=20),
        "day": np.datetime64("2024-01-01") + rng.integers(99, size=20),
    }
    found = Textbook(method="map").fit(X, np.sin(X["count"] / 5) + X["dose"]).suggest(5)
    assert (found["count"] % 1 == 0).all() and (found["day"] == found["day"].dt.normalize()).all()
    assert (found["dose"] % 1 > 0).all()


def test_a_predictive_is_one_distribution(wave_fit, penguin_fit):
    rng = np.random.default_rng(0)
    belief, row = wave_fit.predictive([[5], [12]]), wave_fit.predict_table([[5], [12]])
    np.testing.assert_allclose([belief.mean(), belief.quantile(0.975)], [row["mean"], row["obs_upper"]])
    at = belief.quantile(0.3)
    slope = (belief.cdf(at + 1e-5) - belief.cdf(at - 1e-5)) / 2e-5
    np.testing.assert_allclose([belief.cdf(at), slope], [[0.3, 0.3], np.exp(belief.log_density(at))], rtol=1e-6)
    np.testing.assert_allclose(np.mean(belief.sample(4000, rng) < at[:, None], axis=1), 0.3, atol=0.025)
    bird = dict.fromkeys(penguin_fit.table_.kinds) | {"island": "Dream"}
    classes, p = penguin_fit.predictive(bird), penguin_fit.predict_proba(bird)[0]
    assert [classes.cdf(1)[0], classes.quantile(0.9)[0], classes.log_density(0)[0]] == pytest.approx(
        [p[:2].sum(), 1, np.log(p[0])]
    )
    np.testing.assert_allclose(np.bincount(classes.sample(4000, rng)[0]) / 4000, p, atol=0.025)
