"""By default, a GP amends the textbook model where the data clearly ask, and only there."""

import re

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, hard

from howsure import GaussianProcess, InputError, load, report
from howsure.core.limits import LIMITS


def chosen(X, y, **options):
    return GaussianProcess(method="map", random_state=0, **options).fit(X, y)


def kept(fit):
    return list(fit.choices_.query("kept")["step"])


def test_a_peaked_positive_target_through_the_command(run, tmp_path):
    source = ROOT / "tests" / "inputs" / "peaked_positive.csv"
    result = run("regress", source, "--target", "zinc", "--out", "out")
    assert "The data asked for a Box-Cox transform" in " ".join(result.stdout.split())
    assert result.exit_code == 0 and "could not run" not in result.stdout
    fit = load(tmp_path / "out")
    table = fit.predict_table({"km": [1, 2, 2.8, 5]})
    np.testing.assert_allclose(table["mean"][[0, 3]], [0.2, 40.2], rtol=0.2)
    assert table["obs_lower"].min() > 0 and "a Box-Cox transform of the target" in kept(fit)


def test_an_input_that_spans_six_powers_of_ten(tmp_path):
    fit, new = chosen(hard("six_powers_of_ten"), "loss"), {"rate": [1e-6, 1e-4]}
    assert "a log scale for rate" in kept(fit)
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(load(tmp_path / "fit.nc").predict(new), [0.52, 0.2], atol=0.05)
    assert fit.suggest(3)["rate"].between(0.99e-6, 1.01).all()
    with pytest.raises(InputError, match="'rate' on a log scale"):
        fit.refit({"rate": [-1, 1, 2]}, [1, 2, 3])


def test_noise_that_grows():
    fit = GaussianProcess(random_state=0).fit(hard("growing_noise"), "y")
    table = fit.predict_table({"x": [1.5, 9.5]})
    np.testing.assert_allclose(table["mean"], [4.5, 28.5], atol=1)
    assert np.abs(np.log2(table["obs_sd"] / [0.11, 4.5])).max() < 1


def test_advice_does_not_name_what_was_chosen():
    x = np.random.default_rng(0).uniform(0, 6, 40)
    advice = " ".join(finding.advice for finding in report(chosen(x[:, None], (x - 5).clip(0)), full=False).findings)
    assert advice and not re.search("--varying-noise|--transform|--bounds", advice)


def test_a_second_length_scale():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 30, 250)
    truth = 4 * np.sin(x / 4) + 0.3 * np.sin(5 * x)
    fit = chosen(x[:, None], truth + rng.normal(0, 0.1, 250))
    table = fit.predict_table(x[:, None])
    assert "a second length scale" in kept(fit)
    assert np.mean((table["curve_lower"] < truth) & (truth < table["curve_upper"])) > 0.85


def test_data_from_the_textbook_model_stay_textbook():
    amended = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 10, 40)
        y = rng.multivariate_normal(np.full(40, 5), np.exp(-0.5 * ((x[:, None] - x) / 1.5) ** 2) + 0.09 * np.eye(40))
        amended += bool(kept(chosen(x[:, None], y)))
    assert amended <= 2


def test_neither_units_nor_row_order_alter_the_choice():
    table = hard("growing_noise")
    fit, other = chosen(table, "y"), chosen(table.sample(frac=1, random_state=0) * [1000, 0.01], "y")
    assert "noise that varies with x" in kept(fit)
    pd.testing.assert_frame_equal(fit.choices_, other.choices_, atol=0.05)


@pytest.mark.parametrize(
    "options, word",
    [
        ({"varying_noise": False}, "varies"),
        ({"transform": "none"}, "Box-Cox"),
        ({"kernel": "rbf"}, "rougher"),
        ({"observation": "normal"}, "Student"),
    ],
)
def test_what_is_stated_is_not_chosen(options, word):
    steps = chosen(hard("growing_noise")[::3], "y", **options).choices_["step"]
    assert len(steps) and not steps.str.contains(word).any()


def test_the_textbook_and_stated_priors_choose_nothing():
    table = hard("growing_noise")
    assert chosen(table, "y", textbook=True).choices_.empty
    assert chosen(table, "y", priors={"noise": "Gamma(2, 1)"}).choices_.empty


def held_out_gain(fit, X, y):
    """Over the textbook model, per row."""
    return np.mean(fit.log_predictive(X, y) - fit.with_method("map", textbook=True).log_predictive(X, y))


def test_curves_that_add_up():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (400, 6))
    y = np.sin(1.5 * X).sum(axis=1) + rng.normal(0, 0.2, 400)
    fit = chosen(X[:100], y[:100])
    assert "a curve for each input, added up" in kept(fit) and held_out_gain(fit, X[100:], y[100:]) > 0.5


def test_many_levels_share_a_curve_and_pool_their_offsets():
    rng = np.random.default_rng(0)
    site, x = rng.integers(30, size=400), rng.uniform(0, 6, 400)
    X, y = pd.DataFrame({"site": [f"s{j}" for j in site], "x": x}), 3 * np.sin(2 * x) + rng.normal(0, 1, 30)[site]
    y = y + rng.normal(0, 0.2, 400)
    fit = chosen(X[:120], y[:120])
    unseen = fit.predict_table({"site": "new", "x": 0.8}).iloc[0]
    assert "linear" in fit.spec_.kernel and held_out_gain(fit, X[120:], y[120:]) > 0.1
    assert unseen["mean"] == pytest.approx(3, abs=0.5) and unseen["obs_sd"] == pytest.approx(1, rel=0.3)


def test_a_plane_needs_no_curve_and_the_gains_add_up():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 8))
    fit = chosen(X, X @ rng.normal(size=8) + rng.normal(size=80))
    gains = fit.choices_.query("kept")["gain"]
    assert fit.spec_.kernel == "linear" and gains.is_monotonic_increasing and gains.iloc[-1] > 3


def test_a_log_scale_by_name_takes_zeros():
    x = np.r_[0, np.geomspace(0.01, 100, 30)]
    fit = chosen({"dose": x}, np.log(x + 0.1) + 0.05 * (-1) ** np.arange(31), log_inputs=["dose"], textbook=True)
    np.testing.assert_allclose(fit.predict({"dose": [0, 1, 50]}), np.log([0.1, 1.1, 50.1]), atol=0.1)
    np.testing.assert_allclose(fit.training_rows()[0]["dose"], x, rtol=1e-12)
    with pytest.raises(InputError, match="Only numbers have a log scale"):
        chosen({"kind": ["a", "b", "a"]}, [1, 2, 4], log_inputs="kind")


def test_a_new_zero_is_possible_under_a_chosen_transform():
    fit = chosen(hard("peaked_positive"), "zinc")
    assert fit.spec_.rows.y.min() > 0 and np.isfinite(fit.log_predictive({"km": [1]}, [0])).all()


def test_an_amendment_that_cannot_be_fitted_is_passed_over(monkeypatch):
    monkeypatch.setitem(LIMITS, "kernel terms", 1)
    fit = chosen(hard("peaked_positive"), "zinc")
    assert fit.choices_.set_index("step").loc["a linear term", "gain"] == -np.inf and kept(fit)
