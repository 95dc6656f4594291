"""Student-t noise and counts, against sums over the curve that are written out here."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from howsure import GaussianProcess, InputError, contrast, load, report
from howsure.gp.mixtures import Normals
from howsure.gp.observations.negative_binomial import Counts
from howsure.gp.observations.scale_mixtures import Students
from howsure.inference.target import Target

X = np.linspace(0, 4, 10)
NEW = 1.1
PRIORS = {
    "lengthscale": 2,
    "amplitude": "LogNormal(0, 0.4)",
    "noise": "LogNormal(-0.9, 0.4)",
    "intercept": "Normal(1, 0.5)",
}
TARGETS = {
    "student": np.array([0.9, 1.6, 1.3, 2.2, 7.0, 1.9, 1.2, 1.4, 0.3, 0.6]),
    "count": np.array([0, 2, 1, 5, 3, 14, 6, 4, 0, 2.0]),
}


def by_importance(name):
    """Draws from the priors, each with its distribution of the rows' targets and then of a new one."""
    rng, count, x = np.random.default_rng(0), 600_000, np.r_[X, NEW]
    drawn = {"amplitude": rng.lognormal(0, 0.4, count), "noise": rng.lognormal(-0.9, 0.4, count)}
    drawn["intercept"] = rng.normal(1, 0.5, count)
    unit = rng.multivariate_normal(np.zeros(11), np.exp(-0.5 * ((x[:, None] - x) / 2) ** 2), count).T
    curve = drawn["intercept"] + drawn["amplitude"] * unit
    if name == "student":
        drawn["freedom"] = rng.lognormal(np.log(5), 0.6, count)
        rows, new = (stats.t(drawn["freedom"], part, drawn["noise"]) for part in (curve[:10], curve[10]))
        return drawn, rows.logpdf(TARGETS[name][:, None]), new
    alpha = drawn["noise"] ** -2
    rows, new = (stats.nbinom(alpha, alpha / (alpha + np.exp(part))) for part in (curve[:10], curve[10]))
    return drawn, rows.logpmf(TARGETS[name][:, None]), new


def assert_is_the_posterior(fit, name):
    drawn, terms, new = by_importance(name)
    weights, summary = special.softmax(terms.sum(axis=0)), fit.summary()
    for parameter, values in drawn.items():
        sd = np.sqrt(weights @ (values - weights @ values) ** 2)
        assert summary.loc[parameter, "mean"] == pytest.approx(weights @ values, abs=0.15 * sd), parameter
        assert summary.loc[parameter, "sd"] == pytest.approx(sd, rel=0.15), parameter
    for y in (0, 2, 4):
        assert fit.predictive([[NEW]]).cdf(np.array([y]))[0] == pytest.approx(weights @ new.cdf(y), abs=0.025)
    left_out = special.logsumexp(terms.sum(axis=0)) - special.logsumexp(terms.sum(axis=0) - terms, axis=1)
    np.testing.assert_allclose(fit.loo().elpd_i, left_out, atol=0.1, rtol=0.05)


@pytest.mark.parametrize("name", TARGETS)
def test_the_posterior_predictions_and_leave_one_out(name):
    fit = GaussianProcess(observation=name, priors=PRIORS, random_state=0).fit(X[:, None], TARGETS[name])
    assert fit.draws_.route == "mode-started" and 0 < fit.spec_.site_error < 0.1
    assert_is_the_posterior(fit, name)


@pytest.mark.slow
def test_pymc_takes_over_when_the_error_is_too_large(monkeypatch, tmp_path):
    monkeypatch.setattr("howsure.gp.fitting.SITE_TOLERANCE", 0)
    fit = GaussianProcess(observation="student", priors=PRIORS, random_state=0).fit(X[:, None], TARGETS["student"])
    assert fit.draws_.route == "nuts" and "PyMC took over" in fit.diagnose().text
    fit.save(tmp_path / "fit.nc")
    assert_is_the_posterior(load(tmp_path / "fit.nc"), "student")


@pytest.mark.parametrize("name", TARGETS)
def test_pymc_replicates_from_the_hidden_variables(name):
    import pymc as pm

    y = TARGETS[name]
    fit = GaussianProcess(observation=name, priors=PRIORS, chains=2, draws=100, random_state=0).fit(X[:, None], y)
    assert {variable.name for variable in fit.model_.free_RVs} <= set(fit.idata_.posterior)
    if name == "student":
        assert fit.idata_.posterior["stretch"].median(["chain", "draw"]).argmax("row") == 4
        return
    found = pm.sample_posterior_predictive(fit.idata_, fit.model_, random_seed=0, progressbar=False)
    means = found.posterior_predictive["y"].mean(["chain", "draw"])
    np.testing.assert_allclose(means, fit.predict(X[:, None]), rtol=0.25)


@given(st.floats(1, 40), st.floats(-3, 3), st.floats(-2, 4))
def test_student_noise_around_a_normal_curve(freedom, log_sd, log_gap):
    sd, gap = np.exp(log_sd), np.exp(log_gap)
    belief = Students(Normals(np.zeros((1, 1)), np.full((1, 1), sd**2)), np.ones((1, 1)), np.full((1, 1), freedom))
    curve = np.unique(np.r_[np.linspace(-12, 12, 4001) * sd, gap + np.linspace(-30, 30, 4001)])
    density, share = (
        integrate.trapezoid(stats.norm.pdf(curve, 0, sd) * part(gap - curve, freedom), curve)
        for part in (stats.t.pdf, stats.t.cdf)
    )
    assert belief.log_density(np.array([gap]))[0] == pytest.approx(np.log(density), abs=0.03)
    assert belief.cdf(np.array([gap]))[0] == pytest.approx(share, abs=0.003)
    assert belief.cdf(belief.quantile(0.975))[0] == pytest.approx(0.975)


@given(st.floats(-3, 9), st.floats(0.01, 1.5), st.floats(0.001, 2), st.sampled_from([0.025, 0.5, 0.975]))
def test_counts_around_a_normal_curve(mean, sd, noise, level):
    belief = Counts(Normals(np.full((1, 1), mean), np.full((1, 1), sd**2)), np.full((1, 1), noise**2))
    curve, y = mean + sd * np.linspace(-7, 7, 20001), belief.quantile(level)
    weights, each = (
        special.softmax(-0.5 * ((curve - mean) / sd) ** 2),
        stats.nbinom(noise**-2, 1 / (1 + noise**2 * np.exp(curve))),
    )
    assert belief.cdf(y - 1) < level <= belief.cdf(y) and y == y.round()
    assert belief.cdf(y)[0] == pytest.approx(weights @ each.cdf(y), abs=0.02)
    assert belief.log_density(y)[0] == pytest.approx(np.log(weights @ each.pmf(y)), abs=0.005)
    assert belief.mean()[0] == pytest.approx(weights @ each.mean(), rel=1e-4)


def wavy(name, rows, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(0, 6, (2, rows))
    if name == "count":
        return pd.DataFrame({"x": x, "z": z, "y": rng.poisson(np.exp(1 + np.sin(x)) * rng.gamma(4, 1 / 4, rows))})
    noise = rng.standard_t(4, rows) if name == "student" else rng.normal(size=rows) * np.exp(0.3 * (x - 3))
    return pd.DataFrame({"x": x, "z": z, "y": 20 + np.sin(x) + 0.3 * noise})


@pytest.mark.parametrize(
    "options", [{"observation": "count"}, {"observation": "student", "transform": "box-cox", "varying_noise": True}]
)
def test_the_gradient_follows_the_density(options):
    table = wavy(options["observation"], 80)
    table.loc[::4, "z"] = None
    fit = GaussianProcess(**options, textbook=True, fill_gaps=True, method="map", random_state=0).fit(table, "y")
    target = Target(fit.spec_.space, fit.spec_.marginal)
    at = fit.spec_.space.unconstrain({name: v.reshape(1, -1) for name, v in fit.draws_.subset(1).items()})[0]
    at, steps = at + 0.05, 1e-4 * np.eye(len(at))
    differences = [(target.gradient(at + step)[0] - target.gradient(at - step)[0]) / 2e-4 for step in steps]
    np.testing.assert_allclose(target.gradient(at)[1], differences, atol=0.1, rtol=0.02)


@pytest.mark.parametrize("name", ["student", "count", "normal"])
def test_frozen_sites_agree_with_those_that_follow_the_parameters(name):
    model = GaussianProcess(
        observation=name, varying_noise=name == "normal", textbook=True, random_state=0, chains=2, draws=400
    )
    table, new = wavy(name, 200), wavy(name, 30, 1)
    exact = model.fit(table, "y")
    frozen = exact.with_method("sample", approximation="hsgp")
    ours, theirs = frozen.summary(), exact.summary()
    assert "fixed at the posterior's mode" in str(frozen.spec_.sites) and frozen.spec_.site_error > 0
    for parameter in ("noise", "lengthscale[x]", "intercept"):
        assert abs(ours.loc[parameter, "mean"] - theirs.loc[parameter, "mean"]) < 0.45 * theirs.loc[parameter, "sd"]
    assert ours.loc["noise", "sd"] == pytest.approx(theirs.loc["noise", "sd"], rel=0.25)
    np.testing.assert_allclose(frozen.log_predictive(new, new["y"]), exact.log_predictive(new, new["y"]), atol=0.08)


@pytest.mark.parametrize("name, noise", [("student", 0.3), ("count", 0.5), ("normal", 0.3)])
def test_a_large_table_chooses_and_recovers_its_noise(name, noise, tmp_path):
    table = wavy(name, 2500).drop(columns="z")
    fit = GaussianProcess(random_state=0, chains=2, draws=300).fit(table, "y")
    assert fit.spec_.observation.name == name and fit.spec_.approximation is not None and fit.spec_.site_error < 0.3
    assert fit.summary().loc["noise", "mean"] == pytest.approx(noise, rel=0.1)
    assert 0.93 < fit.loo().coverage < 0.99 and len(fit.suggest(2)) == 2
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(load(tmp_path / "fit.nc").predict_table(table[:5]), fit.predict_table(table[:5]))


@pytest.mark.parametrize("name", ["student", "count"])
def test_report_contrast_and_saving(name, tmp_path):
    table = wavy(name, 60)
    fit = GaussianProcess(observation=name, textbook=True, random_state=0, chains=2, draws=300).fit(table, "y")
    result = report(fit, full=False)
    assert not [finding.text for finding in result.findings if "could not run" in finding.text]
    assert {
        result[check].verdict
        for check in ("likelihood approximation", "calibration", "residuals", "posterior predictive")
    } == {"pass"}
    scores = contrast(fit, table, "y", folds=2).scores["log_score"]
    assert scores.max() - scores.min() < 0.5
    again = load(result.save(tmp_path, page=False))
    pd.testing.assert_frame_equal(again.predict_table(table), fit.predict_table(table))


def test_counts_are_predicted_as_whole_numbers():
    table = wavy("count", 120)
    fit = GaussianProcess(method="map", random_state=0).fit(table, "y")
    predicted = np.c_[
        fit.predict_table(table)[["obs_lower", "median", "obs_upper"]], fit.sample_y(table, 5, noise=True)
    ]
    assert (predicted == predicted.round()).all() and predicted.min() == 0
    assert np.isneginf(fit.log_predictive(table[:2], [-1, 2.5])).all()


def test_a_slipped_decimal_point_moves_no_curve_and_is_named(run, tmp_path):
    result = run(
        "regress", ROOT / "tests" / "inputs" / "slipped_decimal.csv", "--target", "y", "--no-report", "--out", "out"
    )
    assert "discounts 1 row far from the curve: row 21." in " ".join(result.stdout.split())
    assert "could not run" not in result.stdout and "no better than a flat line" not in " ".join(result.stdout.split())
    np.testing.assert_allclose(load(tmp_path / "out").predict({"x": [1.5, 4.7, 8]}), [14, 10, 14], atol=0.3)


def test_one_slip_in_a_large_table_is_found():
    table = wavy("normal", 3000).assign(y=lambda t: 20 + np.sin(t["x"]) + np.random.default_rng(1).normal(0, 0.2, 3000))
    table.loc[1234, "y"] *= 10
    fit = GaussianProcess(method="map", random_state=0).fit(table[["x", "y"]], "y")
    assert "row 1235" in report(fit, full=False)["discounted rows"].text
    assert fit.predict_table({"x": 3})["obs_sd"][0] < 0.3


@pytest.mark.parametrize(
    "options, y, message",
    [
        ({"observation": "count"}, [0, 1, 2.5], "whole numbers from 0 up, but the target 'y' has 2.5"),
        ({"observation": "count"}, [0, -1, 2], "has -1"),
        ({"observation": "count", "transform": "log"}, [0, 1, 2], "normal or the student"),
        ({"observation": "count", "known_noise": "sd"}, [0, 1, 2], "follows from its mean"),
        ({"observation": "poisson"}, [0, 1, 2], "count"),
    ],
)
def test_refusals(options, y, message):
    with pytest.raises(InputError, match=message):
        GaussianProcess(**options).fit({"x": [0, 1, 3], "sd": [1, 2, 1]}, y)
