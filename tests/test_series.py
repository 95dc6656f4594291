"""Series: the Kalman filter against dense algebra, and forecasts against known truths."""

import io

import numpy as np
import pandas as pd
import pytest
from conftest import assert_same_density, hard
from scipy.signal import lfilter

from howsure import GaussianProcess, InputError, load, read_table, report
from howsure.core.splits import by_origin
from howsure.gp.checks import predictions
from howsure.gp.solvers.states import StateSolver
from howsure.inference.space import pick

QUICK = {"random_state": 0, "chains": 2, "draws": 250}
MAP = {"random_state": 0, "method": "map"}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
KERNELS = {
    "one": "linear('t') + trend('t') + drift('t') + season('t', period=2.5, harmonics=2) + additive('x')",
    "each": "linear('x') + trend('t') * group(name='a') + season('t', period=2, harmonics=1) * group(name='b') + group",
}


@pytest.fixture(scope="module")
def seasonal():
    return GaussianProcess(**QUICK).fit(hard("trend_and_season"), "y")


def uneven(kernel, **options):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"t": rng.uniform(0, 10, 40).round(1), "x": rng.normal(size=40), "g": rng.choice(3, 40)})
    y = np.exp(np.sin(table["t"]) + rng.normal(0, 0.2, 40))
    fit = GaussianProcess(KERNELS[kernel], group="g", textbook=True, transform="box-cox", **options)
    return fit.fit(table, y), table


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_filter_equals_the_dense_solver_with_ties_and_uneven_steps(kernel):
    fit, table = uneven(kernel, varying_noise=True, **MAP)
    spec = fit.spec_
    theta, ours, dense = (
        spec.space.draw_prior(np.random.default_rng(0), 11),
        spec.exact,
        spec.exact.problem.dense_solver(),
    )
    assert isinstance(ours, StateSolver)
    c, new = spec.combination(theta), spec.inputs.encode(table.assign(t=table["t"] * 1.3, g=table["g"] + 1)[:9])
    for ask in (
        lambda solver: solver.grams(theta),
        lambda solver: solver.moments(new)(theta, c),
        lambda solver: solver.moments(new, [1])(theta, c),
        lambda solver: solver.conditionals(np.arange(40))(theta, c),
    ):
        for found, expected in zip(ask(ours), ask(dense)):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
    one = pick(theta, [0])
    mean, V = dense.joint(one, c[:1])(new)
    covariance = spec.covariance.matrix(one, new, new)[0] - V @ V.T
    drawn, sds = ours.curve_drawer(new)(one, c[:1], 4000, np.random.default_rng(0)), np.sqrt(covariance.diagonal())
    assert np.abs((drawn.mean(axis=1) - mean) / sds).max() < 0.08
    assert np.abs((np.cov(drawn) - covariance) / np.outer(sds, sds)).max() < 0.1


@pytest.mark.slow
def test_the_pymc_model_of_a_series_has_the_filters_density():
    fit, _ = uneven("each", **MAP)
    assert_same_density(fit.model_, fit.plain_model(), 1e-3)


def test_a_trend_with_seasons_is_forecast(seasonal):
    future = seasonal.forecast(24)
    assert list(future["date"]) == list(pd.date_range("2024-01-01", periods=24, freq="MS"))
    np.testing.assert_allclose(future["mean"].iloc[[0, 1, 2, -2, -1]], [296.0, 301.0, 304.9, 311.1, 315.0], atol=1)
    assert not future["note"].any() and future["obs_sd"].iloc[-1] > future["obs_sd"].iloc[0]


def test_a_saved_series_forecasts_from_the_command(seasonal, run):
    seasonal.save("fit.nc")
    pd.testing.assert_frame_equal(load("fit.nc").forecast(3), seasonal.forecast(3))
    written = pd.read_csv(io.StringIO(run("predict", "fit.nc", "--ahead", 3).stdout))
    assert list(written["date"]) == ["2024-01-01", "2024-02-01", "2024-03-01"]
    np.testing.assert_allclose(written["mean"], seasonal.forecast(3)["mean"])


def test_the_report_and_the_contrast_score_the_same_forecasts(seasonal):
    page, y = report(seasonal), hard("trend_and_season")["y"].to_numpy()
    facts, text = page.to_dict(), page["held-out performance"].text
    naive = np.concatenate([(y[12:] - y[:-12])[origin - 12 : origin] for origin in (48, 57, 66, 75, 84)])
    assert facts["forecasts"]["naive_rmse"] == pytest.approx(np.sqrt(np.mean(naive**2)))
    assert facts["contrast"]["scores"]["full Bayes"]["rmse"] == pytest.approx(facts["forecasts"]["rmse"])
    assert text.startswith("Forecasting up to 12 steps") and "Leaving out" not in " ".join(page.answers.values())
    assert not any("could not run" in finding.text for finding in page.findings)


def test_a_textbook_fit_of_a_series_is_not_vouched_for():
    finding = report(GaussianProcess(textbook=True, **MAP).fit(hard("trend_and_season"), "y"), full=False)[
        "held-out performance"
    ]
    assert finding.verdict == "warn" and "--textbook" in finding.advice


@pytest.mark.parametrize("seed", range(20))
def test_no_origin_sees_its_future(seed):
    rng = np.random.default_rng(seed)
    times = rng.choice(200, rng.integers(12, 300)).astype(float)
    horizon = max(1, len(set(times)) // rng.integers(5, 20))
    for kept, held in by_origin(times, horizon, 5).parts:
        assert times[kept > 0].max() < times[held > 0].min() and len(set(times[held > 0])) == horizon


@pytest.mark.parametrize(
    ("start", "step"),
    [("2020-01-31", "ME"), ("2001-04-01", "QS"), ("2021-03-01", "B"), ("2021-03-07", "W"), ("2022-01-01", "15min")],
)
def test_a_forecast_continues_the_calendar(start, step):
    dates = pd.date_range(start, periods=37, freq=step)
    table = pd.DataFrame({"when": dates[:30], "y": np.sin(np.arange(30))}).drop(index=[4, 11])
    assert list(GaussianProcess(textbook=True, **MAP).fit(table, "y").forecast(7)["when"]) == list(dates[30:])


def test_a_forecast_continues_decimal_years_without_rounding_dust():
    table = pd.DataFrame({"time": np.round(1980 + np.arange(36) / 12, 11), "y": np.sin(np.arange(36))})
    future = GaussianProcess(textbook=True, **MAP).fit(table, "y").forecast(7)
    assert list(future["time"][::3]) == [1983, 1983.25, 1983.5]


def test_a_forecast_needs_an_order():
    with pytest.raises(InputError, match="orders the rows"):
        GaussianProcess(**MAP).fit({"x": [0.3, 1, 4.5]}, [1, 2, 0]).forecast(2)


def test_a_period_that_no_calendar_has_is_found_beside_gaps_and_another_input():
    rng, t = np.random.default_rng(0), np.arange(190)
    price = rng.normal(size=190)
    table = pd.DataFrame({"step": t, "price": price, "y": 3 * np.sin(2 * np.pi * t / 17) - 2 * price + t / 50})
    past = table[:170].sample(150, random_state=0)
    fit = GaussianProcess(**MAP).fit(past.assign(y=past["y"] + rng.normal(0, 0.3, 150)), "y")
    assert "a season of 17 steps" in list(fit.choices_.query("kept")["step"])
    assert np.abs(fit.predict(table[170:]) - table["y"][170:]).max() < 0.6


@pytest.mark.slow
def test_a_series_longer_than_any_matrix_finds_both_its_seasons():
    rng, t = np.random.default_rng(0), np.arange(15_000 + 168)
    truth = 4 * np.sin(2 * np.pi * t / 24) + 2 * np.cos(2 * np.pi * t / 168) - 30
    table = pd.DataFrame({"at": pd.date_range("2020-01-01", periods=15_000, freq="h")})
    fit = GaussianProcess(**MAP).fit(table, truth[:-168] + lfilter([1], [1, -0.7], rng.normal(size=15_000)))
    assert fit.spec_.approximation is None
    assert np.abs(fit.forecast(168)["mean"] - truth[-168:])[12:].max() < 0.5
    assert 1.2 < report(fit, full=False).to_dict()["forecasts"]["rmse"] < 1.6  # the noise's sd is 1.4


@pytest.mark.parametrize("kind", ["count", "student"])
def test_a_series_takes_counts_and_wild_rows(kind):
    rng, t = np.random.default_rng(2), np.arange(84)
    truth = np.exp(0.7 + np.sin(2 * np.pi * t / 12))
    y = rng.poisson(truth) if kind == "count" else truth - 5 + rng.normal(0, 0.2, 84) + 30 * (t == 69)
    fit = GaussianProcess(**MAP).fit({"date": pd.date_range("2010", periods=72, freq="MS")}, y[:72])
    assert fit.spec_.observation.name == kind
    assert np.abs(fit.forecast(12)["mean"] - truth[72:] + 5 * (kind == "student")).mean() < 0.7


def test_several_series_are_groups_that_each_go_on_from_their_own_end():
    rng, dates = np.random.default_rng(0), pd.date_range("2015", periods=40, freq="QS")
    season, lengths = np.resize([3.0, -1, -4, 2], 40), {"east": 36, "west": 30, "north": 36}
    shops = [
        pd.DataFrame({"shop": name, "date": dates[:n], "y": 20 * j + season[:n] + rng.normal(0, 0.3, n)})
        for j, (name, n) in enumerate(lengths.items())
    ]
    fit = GaussianProcess(group="shop", **MAP).fit(pd.concat(shops), "y")
    west = fit.forecast(4).query("shop == 'west'")
    assert list(west["date"]) == list(dates[30:34])
    np.testing.assert_allclose(west["mean"], 20 + season[30:34], atol=0.7)
    page = report(fit, full=False)
    assert page.to_dict()["forecasts"]["rmse"] < 1 and "new groups of shop" in page["new groups"].text


def test_a_report_spells_its_forecasts_times_as_typed_and_says_which_series_it_shows(tmp_path):
    rng, quarters = np.random.default_rng(0), [f"{2015 + j // 4} Q{j % 4 + 1}" for j in range(32)]
    y = np.resize([3.0, -1, -4, 2], 128) + rng.normal(0, 0.3, 128)
    table = pd.DataFrame({"shop": np.repeat(list("abcd"), 32), "quarter": quarters * 4, "y": y})
    table.to_csv(tmp_path / "shops.csv", index=False)
    fit = GaussianProcess(group="shop", **MAP).fit(read_table(tmp_path / "shops.csv"), "y")
    found = predictions.forecast(fit)
    assert found.table.index[0] == ("a", "2023 Q1") and found.table_note == "These are the first 3 of 4 series."
