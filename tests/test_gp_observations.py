"""Transformed targets and varying noise, against formulas that are written out here."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, Textbook, assert_same_density, assert_within_monte_carlo_error, hard
from scipy import special, stats
from test_gp_kernels import assert_gradient

from howsure import InputError, contrast, load, report
from howsure.inference.target import Target

RNG = np.random.default_rng(0)
X = np.sort(RNG.uniform(0, 6, 24))
Y = np.exp(np.sin(X) + RNG.normal(0, 0.05 + 0.05 * X))
SKEWED = pd.DataFrame({"x": X, "y": Y})
TYPICAL = stats.gmean(Y)
FIXED = {"lengthscale": 1.5, "amplitude": 1.0, "intercept": 1.0}
MODELS = {
    "log": {"transform": "log"},
    "box-cox": {"transform": "box-cox"},
    "bounds": {"bounds": (0, 10)},
    "varying noise": {"varying_noise": True},
    "both": {"transform": "box-cox", "varying_noise": True, "mean": "linear"},
}


def correlation(a, b):
    return np.exp(-0.5 * ((a[:, None] - b) / 1.5) ** 2)


def log_normal(z, sds):
    return stats.multivariate_normal(np.ones(len(X)), correlation(X, X) + np.diag(sds**2 * np.ones(len(X)))).logpdf(z)


def assert_matches_quadrature(fit, name, nodes, log_density):
    weights = special.softmax([log_density(node) for node in nodes])
    mean = weights @ nodes
    assert_within_monte_carlo_error(fit.summary(), {name: mean}, {name: np.sqrt(weights @ (nodes - mean) ** 2)})


def test_the_box_cox_power_matches_quadrature():
    def log_density(power):
        z = TYPICAL * (1 + special.boxcox(Y / TYPICAL, power))
        return log_normal(z, 0.2) + (power - 1) * np.log(Y / TYPICAL).sum() + stats.lognorm.logpdf(power, 0.75, 0, 0.4)

    fit = Textbook(transform="box-cox", priors=FIXED | {"noise": 0.2}, random_state=0).fit(SKEWED, "y")
    assert_matches_quadrature(fit, "power", np.linspace(0.001, 2, 600), log_density)


def test_a_noise_weight_matches_quadrature():
    def log_density(weight):
        sds = 0.3 * np.exp(weight * (X - X.mean()) / X.std())
        return log_normal(Y, sds) + stats.norm.logpdf(weight, 0, 0.4)

    bumps = {f"noise_weight[x, bump {j}]": 0 for j in range(1, 6)}
    fit = Textbook(varying_noise=True, priors=FIXED | {"noise": 0.3} | bumps, random_state=0).fit(SKEWED, "y")
    assert_matches_quadrature(fit, "noise_weight[x]", np.linspace(-2, 2, 400), log_density)


def test_a_log_transform_predicts_a_lognormal_in_the_users_units():
    fit = Textbook(transform="log", priors=FIXED | {"noise": 0.2}).fit(SKEWED, "y")
    new, z = np.array([0.5, 3, 7]), TYPICAL * (1 + np.log(Y / TYPICAL))
    weights = np.linalg.solve(correlation(X, X) + 0.04 * np.eye(len(X)), correlation(X, new))
    mean, variance = 1 + (z - 1) @ weights, 1.04 - np.sum(weights * correlation(X, new), axis=0)
    truth = stats.lognorm(np.sqrt(variance) / TYPICAL, scale=TYPICAL * np.exp(mean / TYPICAL - 1))
    expected = np.c_[truth.mean(), truth.std(), truth.ppf(0.025), truth.ppf(0.975)]
    table = fit.predict_table({"x": new})
    np.testing.assert_allclose(table[["mean", "obs_sd", "obs_lower", "obs_upper"]], expected, rtol=1e-6)
    np.testing.assert_allclose(fit.log_predictive({"x": new}, [1, 2, 3]), truth.logpdf([1, 2, 3]), rtol=1e-6)
    draws = fit.sample_y({"x": new}, 4000, noise=True)
    assert stats.kstest(truth.cdf(draws.T)[:, 2], "uniform").pvalue > 0.001


@pytest.mark.parametrize("name", MODELS)
def test_gradient_pymc_twin_and_saving(name, tmp_path):
    table = SKEWED.assign(sd=0.02 * Y)
    fit = Textbook(**MODELS[name], known_noise="sd", method="map", random_state=0).fit(table, "y")
    assert_gradient(Target(fit.spec_.space, fit.spec_.marginal), np.full(fit.spec_.space.size, 0.2))
    assert_same_density(fit.model_, fit.plain_model(), 1e-5)
    fit.save(tmp_path / "fit.nc")
    again = load(tmp_path / "fit.nc")
    assert again.get_params() == fit.get_params()
    pd.testing.assert_frame_equal(again.predict_table(table), fit.predict_table(table))


def test_leave_one_out_has_the_jacobian():
    model = Textbook(transform="log", priors=FIXED | {"noise": 0.2})
    z = TYPICAL * (1 + np.log(Y / TYPICAL))
    plain = Textbook(priors=model.priors).fit(X[:, None], z)
    np.testing.assert_allclose(model.fit(SKEWED, "y").loo().elpd_i, plain.loo().elpd_i + np.log(TYPICAL / Y))


def test_a_share_that_reaches_its_bounds_stays_within_them():
    x = np.linspace(-4, 4, 40)
    y = (100 * special.expit(1.5 * x + np.random.default_rng(1).normal(0, 0.5, 40))).round()
    fit = Textbook(bounds=(0, 100), random_state=0).fit(x[:, None], y)
    table = fit.predict_table([[-9], [-4], [0], [4], [9]])
    assert (y.min(), y.max()) == (0, 100) == (table["obs_lower"].min(), table["obs_upper"].max())
    assert table["mean"][2] == pytest.approx(50, abs=8) and fit.loo().coverage > 0.85


def test_a_lone_zero_is_possible_in_every_fold():
    table = SKEWED.assign(y=np.where(Y.min() == Y, 0, Y))
    result = contrast(Textbook(transform="log", random_state=0), table, "y", folds=2)
    assert np.isfinite(result.scores["log_score"]).all()


def test_a_large_table_fixes_the_power():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 4000)
    fit = Textbook(transform="box-cox", method="map", random_state=0)
    fit.fit(x[:, None], (2 + np.sin(x) + rng.normal(0, 0.2, 4000)) ** 2)
    row = fit.predict_table([[1.5]]).iloc[0]
    assert fit.spec_.approximation is not None and "power" not in fit.summary().index
    np.testing.assert_allclose(
        row[["obs_lower", "obs_upper"]].tolist(), (2 + np.sin(1.5) + np.array([-0.392, 0.392])) ** 2, rtol=0.04
    )


def test_the_command_takes_them_by_name(run, tmp_path):
    source = ROOT / "tests" / "inputs" / "peaked_positive.csv"
    result = run(
        "regress",
        source,
        "--target",
        "zinc",
        "--bounds",
        0,
        1000,
        "--varying-noise",
        "--method",
        "map",
        "--no-report",
        "--out",
        "out",
    )
    assert result.exit_code == 0 and "could not run" not in result.stdout
    assert "noise_weight[km]" in json.loads((tmp_path / "out" / "summary.json").read_text())["parameters"]
    assert load(tmp_path / "out").predict_table({"km": [-5, 1, 30]})["obs_lower"].min() >= 0


@pytest.mark.parametrize("transform", ["none", "box-cox"])
def test_advice_names_what_is_not_yet_in_force(transform):
    fit = Textbook(transform=transform, method="map", random_state=0).fit(hard("growing_noise"), "y")
    advice = report(fit, full=False)["residuals"].advice
    assert "--varying-noise" in advice and ("--transform" in advice) == (transform == "none")


@pytest.mark.parametrize(
    "options, shift, message",
    [
        ({"transform": "log"}, -1, "must be at least 0"),
        ({"bounds": (0, 2)}, 0, "must lie between 0 and 2"),
        ({"bounds": (5, 1)}, 0, "finite lower and a higher upper"),
        ({"transform": "logit"}, 0, "two finite bounds"),
        ({"transform": "log", "bounds": (0, 10)}, 0, "cannot keep to the bounds"),
        ({"transform": "sqrt"}, 0, "box-cox"),
        ({"varying_noise": "yes"}, 0, "True, False"),
    ],
)
def test_refusals(options, shift, message):
    with pytest.raises(InputError, match=message):
        Textbook(**options).fit(X[:, None], Y + shift)
