"""With textbook=False, a GP amends the textbook model where the data clearly ask, and only there."""

import re

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, hard

from howsure import GaussianProcess, InputError, load, report


def chosen(X, y, **options):
    return GaussianProcess(textbook=False, method="map", random_state=0, **options).fit(X, y)


def kept(fit):
    return list(fit.choices_.query("kept")["step"])


def test_a_peaked_positive_target_through_the_command(run, tmp_path):
    source = ROOT / "tests" / "inputs" / "peaked_positive.csv"
    result = run("regress", source, "--target", "zinc", "--no-textbook", "--out", "out")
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
    fit = GaussianProcess(textbook=False, random_state=0).fit(hard("growing_noise"), "y")
    table = fit.predict_table({"x": [1.5, 9.5]})
    np.testing.assert_allclose(table["mean"], [4.5, 28.5], atol=1)
    assert np.abs(np.log2(table["obs_sd"] / [0.11, 4.5])).max() < 1


def test_advice_does_not_name_what_was_chosen():
    x = np.random.default_rng(0).uniform(0, 6, 40)
    advice = " ".join(finding.advice for finding in report(chosen(x[:, None], (x - 5).clip(0)), full=False).findings)
    assert "--known-noise" in advice and not re.search("--varying-noise|--transform|--bounds", advice)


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
    [({"varying_noise": False}, "noise"), ({"transform": "none"}, "Box-Cox"), ({"kernel": "rbf"}, "rougher")],
)
def test_what_is_stated_is_not_chosen(options, word):
    steps = chosen(hard("growing_noise")[::3], "y", **options).choices_["step"]
    assert len(steps) and not steps.str.contains(word).any()


def test_the_default_and_stated_priors_choose_nothing():
    table = hard("growing_noise")
    assert GaussianProcess(method="map").fit(table, "y").choices_.empty
    assert chosen(table, "y", priors={"noise": "Gamma(2, 1)"}).choices_.empty
