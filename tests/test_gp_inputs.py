"""The GP on inputs that trip other tools."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from conftest import hard

from howsure import GaussianProcess, InputError

FIXED = {"mean": "zero", "priors": {"lengthscale": 1.5, "amplitude": 1, "noise": 0.15}}
NUMBERS = ["mean", "curve_sd", "curve_lower", "curve_upper", "obs_sd", "obs_lower", "obs_upper"]


@pytest.mark.parametrize(("method", "tolerance"), [("map", 1e-4), ("mle", 1e-4), ("sample", 0.015)])
@pytest.mark.parametrize(
    ("x_scale", "x_shift", "y_scale", "y_shift"),
    [(1000, 0, 1, 0), (1, 1.7e9, 1, 0), (1, 0, 1e6, 0), (1e-9, 0, 1e-6, 0), (1, 0, 1, 1e4)],
)
def test_units_change_nothing(wave, method, tolerance, x_scale, x_shift, y_scale, y_shift):
    base = GaussianProcess(method=method, random_state=0).fit(wave, "y")
    moved = GaussianProcess(method=method, random_state=0).fit(
        wave[["x"]] * x_scale + x_shift, wave["y"] * y_scale + y_shift
    )
    expected, found = base.predict_table([[5]])[NUMBERS], moved.predict_table([[5 * x_scale + x_shift]])[NUMBERS]
    np.testing.assert_allclose(
        (found - y_shift * ~found.columns.str.endswith("sd")) / y_scale, expected, atol=tolerance
    )
    ratios = (moved.summary()["mean"] / base.summary()["mean"])[:3]
    np.testing.assert_allclose(ratios, [x_scale, y_scale, y_scale], rtol=4 * tolerance)
    assert expected["mean"].item() == pytest.approx(-0.955, abs=0.02) and expected["obs_sd"].item() == pytest.approx(
        0.12, abs=0.02
    )


def test_map_says_when_it_is_flat():
    noise = np.random.default_rng(3).normal(size=60)
    assert "flat" in GaussianProcess(method="mle", random_state=0).fit(np.arange(60.0)[:, None], noise).diagnose().text


def test_map_keeps_its_noise_on_seven_points():
    x = np.array([1, 2.5, 3, 5, 6, 7, 8])
    for seed in range(20):
        y = x * np.sin(x) + np.random.default_rng(seed).normal(0, 0.5, 7)
        assert GaussianProcess(method="map", random_state=0).fit(x[:, None], y).draws_.values["noise"].item() > 0.1


def test_repeated_inputs():
    fit = GaussianProcess(random_state=0).fit(hard("gp_repeats"), "y")
    row = fit.predict_table([[3]]).iloc[0]
    assert fit.table_.rows_used == 15 and fit.summary().loc["noise", "mean"] == pytest.approx(0.3, abs=0.04)
    assert row["obs_lower"] < 3.7 and row["obs_upper"] > 4.3


@pytest.mark.parametrize("method", ["sample", "map", "mle"])
@pytest.mark.parametrize(("function", "mean"), [(np.square, "constant"), (lambda x: x / 2, "linear")])
def test_no_noise_at_all(method, function, mean):
    x = np.linspace(0, 1, 40)[:, None]
    fit = GaussianProcess(mean=mean, method=method, random_state=0).fit(x, function(x[:, 0]))
    table = fit.predict_table(np.linspace(0, 1, 101)[:, None])
    assert table["mean"][50] == pytest.approx(0.25, abs=0.001)
    assert ((table["curve_upper"] > table["curve_lower"]) & np.isfinite(table["obs_upper"])).all()
    assert "floor" in fit.diagnose().text and fit.diagnose().verdict in ("pass", "not applicable")


def test_both_intervals_are_given():
    fit = GaussianProcess(mean="zero", priors={"lengthscale": 1, "amplitude": 1, "noise": 0.5}).fit([[0], [1]], [1, 2])
    row = fit.predict_table([[0.5]]).iloc[0]
    assert row[["mean", "curve_sd", "obs_sd"]].tolist() == pytest.approx([1.4260, 0.4013, 0.6411], abs=1e-4)
    assert row["obs_upper"] == pytest.approx(1.4260 + 1.96 * 0.6411, abs=1e-3)


@pytest.mark.parametrize("approximation", ["exact", "hsgp", "inducing"])
def test_beyond_the_data(wave, approximation):
    table = GaussianProcess(approximation=approximation, **FIXED).fit(wave, "y").predict_table([[12], [19], [400], [5]])
    tolerance = 1e-3 if approximation == "exact" else 0.03
    np.testing.assert_allclose(table[["mean", "curve_sd"]][:3], [[-0.345, 0.913], [0, 1], [0, 1]], atol=tolerance)
    assert table["note"].str.contains("extrapolation: x").tolist() == [True, True, True, False]


def test_leave_one_out_has_a_term_per_row(wave):
    fit = GaussianProcess(**FIXED).fit(wave, "y")
    assert fit.loo().elpd_i.size == 25 and fit.loo().elpd == pytest.approx(12.504, abs=1e-3)
    assert fit.log_marginal_likelihood().item() == pytest.approx(1.134, abs=1e-3)


def test_many_new_rows_in_bounded_memory(wave_fit):
    new = np.linspace(-1, 11, 20_000)[:, None]
    tracemalloc.start()
    table, curves = wave_fit.predict_table(new), wave_fit.sample_y(new, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6  # a new-by-new matrix would take 3,200 MB
    assert np.abs(np.diff(curves, axis=0)).max() < 0.01
    np.testing.assert_allclose(wave_fit.predict_table(new[[17_123]])[NUMBERS], table[NUMBERS].iloc[[17_123]], atol=1e-9)


def test_rows_with_gaps_are_left_out_and_counted(wave):
    gappy = pd.concat([wave, pd.DataFrame({"x": [np.nan, 3], "y": [1, np.nan]})]).assign(same=1, blank=np.nan)
    fit = GaussianProcess(**FIXED).fit(gappy, "y")
    assert (fit.table_.rows_given, fit.table_.rows_used, set(fit.table_.left_out)) == (27, 25, {"same", "blank"})
    table = fit.predict_table(gappy)
    assert np.isnan(table["mean"].iloc[25]) and "x is empty" in table["note"].iloc[25]
    np.testing.assert_allclose(table["mean"][:25], GaussianProcess(**FIXED).fit(wave, "y").predict(wave))


def test_dates_are_in_the_stated_unit(wave):
    dated = wave.assign(x=pd.Timestamp("2024-01-01") + pd.to_timedelta(wave["x"], unit="D"))
    fit = GaussianProcess(time_unit="day", **FIXED).fit(dated, "y")
    np.testing.assert_allclose(fit.predict({"x": "2024-01-06"}), GaussianProcess(**FIXED).fit(wave, "y").predict([[5]]))
    assert dated["x"].min() <= fit.suggest(1)["x"].item() <= dated["x"].max()
    with pytest.raises(InputError, match="needs date values"):
        fit.predict({"x": 5})


def test_a_free_period_is_found_in_monthly_dates():
    months = np.arange(96)
    y = np.sin(2 * np.pi * months / 12) + 0.02 * months + np.random.default_rng(0).normal(0, 0.2, 96)
    X = pd.DataFrame({"date": pd.date_range("2000-01-01", periods=96, freq="MS")})
    fit = GaussianProcess("rbf + periodic", method="map", random_state=0).fit(X, y)
    assert fit.summary().loc["periodic_period[date]", "mean"] == pytest.approx(1, abs=0.01)
    pd.testing.assert_frame_equal(fit.training_rows()[0], X, check_dtype=False, check_index_type=False)


def test_categorical_input_and_unseen_level(wave):
    both = pd.concat([wave.assign(site="a"), wave.assign(site="b", y=wave["y"] + 2)])
    table = GaussianProcess(method="map").fit(both, "y").predict_table({"x": [5] * 3, "site": ["a", "b", "c"]})
    assert table["mean"][:2].tolist() == pytest.approx([-0.955, 1.045], abs=0.1)
    assert table["curve_sd"][2] > 5 * table["curve_sd"][0] and table["note"][2] == "unseen level of site: c"


def test_known_noise_is_scikit_learns_alpha(wave):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    sds = np.linspace(0, 1, 25)
    fit = GaussianProcess(known_noise="sd", **FIXED).fit(wave.assign(sd=sds), "y")
    peer = GaussianProcessRegressor(kernels.RBF(1.5), alpha=sds**2 + 0.15**2, optimizer=None).fit(
        wave[["x"]].values, wave["y"]
    )
    (mean,), (sd,) = peer.predict([[8]], return_std=True)
    row = fit.predict_table({"x": 8, "sd": 0.4}).iloc[0]
    assert row[["mean", "curve_sd", "obs_sd"]].tolist() == pytest.approx([mean, sd, np.sqrt(sd**2 + 0.15**2 + 0.16)])
    assert "no known noise" in fit.predict_table({"x": 8})["note"].item()


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([[1], [2], [3]], [5, 5, 5], {}, "one value"),
        ([[1], [1], [1]], [1, 2, 3], {}, "No column can serve"),
        ([[1]], [1], {}, "needs 2 rows"),
        ([[1], [np.inf]], [1, 2], {}, "infinite"),
        ([[1], [2]], ["a", "b"], {}, "a number is needed"),
        ([[1], [2]], [1, 2, 3], {}, "2 rows but y has 3"),
        ([[1], [2]], [1, 2], {"priors": {"lenghtscale": 1}}, "lengthscale, amplitude, noise"),
        ([[1], [2]], [1, 2], {"priors": {"noise": "Gama(alpha=1, beta=1)"}}, "Did you mean 'Gamma'"),
        ([[1], [2]], [1, 2], {"kernel": "periodic", "approximation": "hsgp"}, "Use inducing"),
        (
            np.arange(20_000.0)[:, None],
            np.arange(20_000),
            {"kernel": "rbf", "approximation": "exact", "textbook": True},
            "exact GP: 20,000",
        ),
        (np.eye(3, 600) + np.arange(3)[:, None], [1, 2, 3], {}, "GP inputs: 600"),
    ],
)
def test_bad_input_names_the_cause(X, y, options, message):
    with pytest.raises(InputError, match=message):
        GaussianProcess(**options).fit(X, y)


@pytest.mark.parametrize(
    "prior",
    [
        "AsymmetricLaplace(kappa=1, mu=0, b=1)",
        "Moyal(mu=1000, sigma=1)",
        "ExGaussian(mu=0, sigma=1, nu=1)",
        "SkewStudentT(a=2, b=2, mu=0, sigma=1)",
        "VonMises(mu=0, kappa=1)",
        "TruncatedNormal(mu=1, sigma=1, upper=3)",
        "Triangular(lower=-1, c=1, upper=3)",
    ],
)
def test_a_positive_parameter_refuses_any_prior_that_is_not(wave, prior):
    with pytest.raises(InputError, match="noise is positive"):
        GaussianProcess(priors={"noise": prior}, method="map").fit(wave, "y")


@pytest.mark.parametrize("prior", ["Pareto(alpha=1, m=0.01)", "Beta(alpha=2, beta=2)", "Wald(mu=1, lam=1)"])
def test_a_positive_parameter_takes_any_prior_that_is(wave, prior):
    fit = GaussianProcess(priors={"noise": prior}, method="map").fit(wave, "y")
    assert 0.08 < fit.summary().loc["noise", "mean"] < 0.2


def test_a_normal_prior_needs_its_sigma(wave):
    with pytest.raises(InputError, match="intercept.*lacks a sigma"):
        GaussianProcess(priors={"intercept": "Normal(mu=50)"}).fit(wave, "y")
