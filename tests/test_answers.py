"""Effects, differences, slopes, optima, chances and decisions, against closed forms and known functions."""

import io

import numpy as np
import pandas as pd
import pytest
from conftest import Textbook, TextbookBayes, bundled
from scipy import stats
from scipy.special import expit

from howsure import GaussianProcess, InputError, NaiveBayes, compare, report

QUICK = {"random_state": 0, "chains": 2, "draws": 250}
FIXED = {"lengthscale": 1, "amplitude": 1, "noise": 0.3}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def rbf(a, b):
    return np.exp(-0.5 * np.sum((a[:, None] - b) ** 2, axis=2))


@pytest.fixture(scope="module")
def bowl():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (150, 3)), columns=["curved", "straight", "idle"])
    X["kind"] = rng.choice(list("abc"), 150)
    y = -4 * (X["curved"] - 0.1) ** 2 + X["straight"] * np.where(X["kind"] == "c", 1.5, 0.5) + 0.6 * (X["kind"] == "b")
    return Textbook(**QUICK).fit(X, y + rng.normal(0, 0.1, 150)), X


def test_effects_find_a_curved_input_and_an_interaction(bowl):
    fit, X = bowl
    table = fit.effects()
    assert (table.index[0], table.index[-1]) == ("curved", "idle") and table.loc["kind", "to"] == "b"
    low, high = X["straight"].quantile([0.1, 0.9])
    assert table.loc["straight", ["from", "to"]].tolist() == pytest.approx([low, high])
    assert table.loc["straight", "effect"] == pytest.approx((high - low) * (0.5 + (X["kind"] == "c").mean()), abs=0.1)
    assert abs(table.loc["idle", "effect"]) < 0.05
    rng = np.random.default_rng(1)
    pair = rng.uniform(-1, 1, (60, 3))
    found = Textbook(method="map", random_state=0).fit(pair, pair[:, 0] * pair[:, 2] + rng.normal(0, 0.02, 60))
    assert set(found.interactions().index[0]) == set(found.effects().index[:2]) == {"x0", "x2"}
    widths = np.ptp(np.quantile(pair[:, [0, 2]], [0.1, 0.9], axis=0), axis=0)
    assert found.interactions()["effect"].iloc[0] == pytest.approx(widths.prod(), abs=0.1)


def test_the_optimum_is_found_and_measured_near(bowl):
    fit, _ = bowl
    best = fit.optimum("max")
    assert best.loc["curved", "best"] == pytest.approx(0.1, abs=0.08) and best.loc["straight", "best"] > 0.9
    assert best.loc["kind", "best"] == "c" and best.loc["y", "best"] == pytest.approx(1.5, abs=0.2)
    assert fit.optimum("min").loc["curved", "upper"] < -0.9
    points = fit.suggest(2, aim="max")
    assert abs(points["curved"][0] - 0.1) < 0.3 and points["expected_gain"].is_monotonic_increasing


def test_a_difference_a_slope_and_a_chance_equal_their_closed_forms():
    x, y, new = np.array([[0.0], [1], [2.5]]), np.array([0.2, 1, -0.5]), np.array([[0.6], [2]])
    fit = GaussianProcess(mean="zero", priors=FIXED, random_state=0).fit(x, y)
    gain = np.linalg.solve(rbf(x, x) + 0.09 * np.eye(3), rbf(x, new)).T
    mean, cov = gain @ y, rbf(new, new) - gain @ rbf(x, new)
    gap = stats.norm(mean[0] - mean[1], np.sqrt(cov[0, 0] + cov[1, 1] - 2 * cov[0, 1]))
    expected = [gap.mean(), *gap.interval(0.95), gap.sf(0)]
    np.testing.assert_allclose(fit.difference(new[:1], new[1:]), expected, atol=0.07)
    pull = (x - new[0]) * rbf(x, new[:1])
    weights = np.linalg.solve(rbf(x, x) + 0.09 * np.eye(3), pull)
    rise = stats.norm((weights.T @ y).item(), np.sqrt(1 - weights.T @ pull).item())
    np.testing.assert_allclose(fit.slopes(new[:1]).iloc[0], [rise.mean(), *rise.interval(0.95), rise.sf(0)], atol=0.07)
    table, sds = fit.predict_table(new, above=0.5, below=0), np.sqrt(cov.diagonal())
    np.testing.assert_allclose(table["p_above"], stats.norm(mean, np.hypot(sds, 0.3)).sf(0.5))
    np.testing.assert_allclose(table["p_below"], stats.norm(mean, np.hypot(sds, 0.3)).cdf(0))
    np.testing.assert_allclose(table["p_above_upper"], stats.norm(mean + 1.96 * sds, 0.3).sf(0.5), atol=0.01)


def test_a_count_is_neither_above_nor_below_itself():
    x = np.linspace(0, 1, 20)[:, None]
    fit = GaussianProcess(observation="count", textbook=True, method="map").fit(x, np.arange(20) % 4)
    row = fit.predict_table(x[:1], above=2, below=2).iloc[0]
    assert row["p_above"] + row["p_below"] + np.exp(fit.log_predictive(x[:1], [2])) == pytest.approx(1, abs=1e-3)


def test_a_gps_intervals_cover_at_their_rate():
    """Each curve comes from the prior, so every 95% interval must hold its truth 95 times in 100."""
    rng, hits, grid = np.random.default_rng(0), [], np.linspace(0, 4, 201)[:, None]
    root = np.linalg.cholesky(rbf(grid, grid) + 1e-10 * np.eye(201))
    for seed in range(120):
        f, at = root @ rng.normal(size=201), np.r_[0, 200, rng.choice(np.arange(1, 200), 8, replace=False)]
        fit = GaussianProcess(mean="zero", priors=FIXED, random_state=seed).fit(
            grid[at], f[at] + rng.normal(0, 0.3, 10)
        )
        effect, best = fit.effects().iloc[0], fit.optimum()
        chance = fit.predict_table([[1.0]], above=0).iloc[0]
        pairs = [
            (effect, np.diff(np.interp([effect["from"], effect["to"]], grid[:, 0], f)).item()),
            (fit.difference([[3.0]], [[1.0]]), f[150] - f[50]),
            (fit.slopes([[2.0]]).iloc[0], (f[101] - f[99]) / 0.04),
            ({"lower": best["lower"].iloc[0] - 0.011, "upper": best["upper"].iloc[0] + 0.011}, grid[f.argmax(), 0]),
            (best.iloc[1], f.max()),
            ({"lower": chance["p_above_lower"], "upper": chance["p_above_upper"]}, stats.norm.cdf(f[50] / 0.3)),
        ]
        hits.append([row["lower"] <= truth <= row["upper"] for row, truth in pairs])
    assert np.mean(hits, axis=0).min() > 0.89 and 0.93 < np.mean(hits) < 0.975


def test_a_classifiers_intervals_cover_at_their_rate():
    rng, hits = np.random.default_rng(0), []
    for seed in range(100):
        label = rng.integers(2, size=200)
        X = pd.DataFrame({"x": rng.normal(label), "mark": np.where(rng.random(200) < 0.3 + 0.4 * label, "on", "off")})
        fit = TextbookBayes(random_state=seed).fit(X, label)

        def truth(rows):
            return expit(rows["x"] - 0.5 + np.where(rows["mark"] == "on", 1, -1) * np.log(7 / 3)).mean()

        pairs = [
            (row, truth(X.assign(**{name: row["to"]})) - truth(X.assign(**{name: row["from"]})))
            for name, row in fit.effects().iterrows()
        ]
        pairs.append((fit.difference(X[:1], X[1:2]), truth(X[:1]) - truth(X[1:2])))
        pairs.append((fit.slopes().iloc[0], (truth(X.assign(x=X["x"] + 1e-4)) - truth(X)) / 1e-4))
        hits.append([row["lower"] <= value <= row["upper"] for row, value in pairs])
    assert np.mean(hits, axis=0).min() > 0.88 and 0.92 < np.mean(hits) < 0.98


def test_answers_take_dates_counts_texts_and_several_classes(fruit):
    X = fruit.assign(text=["a b", "b c"] * 5, day=pd.date_range("2024-01-01", periods=10))
    fit = NaiveBayes({"spots": "count", "text": "text"}, random_state=0).fit(X, "kind")
    effects, of = fit.effects(), fit.classes_[0]
    assert effects.loc["day", "from"] == pd.Timestamp("2024-01-02") and "text" not in effects.index
    step = fit.difference(X.iloc[0].to_dict() | {"spots": X["spots"][0] + 1}, X.iloc[0], of)
    assert fit.slopes(X[:1], of=of).loc[(0, "spots"), "mean"] == pytest.approx(step["mean"]) and step.name == of


def test_the_slope_of_repeated_measures_is_the_populations():
    rng = np.random.default_rng(0)
    who, day = np.repeat(np.arange(14), 6), np.tile(np.arange(6.0), 14)
    y = rng.normal(0, 8, 14)[who] + rng.normal(3, 2, 14)[who] * day + rng.normal(size=84)
    own = [np.polyfit(day[:6], row, 1)[0] for row in y.reshape(14, 6)]  # with balanced rows, a mixed model's t interval
    found = GaussianProcess(group="who", **QUICK).fit({"who": who, "day": day}, y).slopes().loc["day"]
    np.testing.assert_allclose(
        found[["lower", "upper"]], stats.t.interval(0.95, 13, np.mean(own), stats.sem(own)), atol=0.4
    )


def test_a_decision_has_the_least_expected_cost():
    days = bundled("sailing")
    fit = NaiveBayes(random_state=0).fit(days, "Sail")
    short, p = fit.predict_table(days, costs={"yes": 4}), fit.predict_proba(days)[:, 1]
    assert list(short["decision"] == "yes") == list(p > 0.2) and (short["decision"] != short["prediction"]).any()
    np.testing.assert_allclose(short["expected_cost"], np.minimum(4 * p, 1 - p))
    yes = short[short["decision"] == "yes"]
    np.testing.assert_allclose(yes["cost_upper"], yes["upper[no]"])
    full = {"yes": {"yes": 0, "no": 1, "ask": 0.3}, "no": {"yes": 1, "no": 0, "ask": 0.3}}
    assert list(fit.predict_table(days, costs=full)["decision"] == "ask") == list(np.abs(p - 0.5) < 0.2)


@pytest.mark.parametrize(
    ("costs", "cause"),
    [({"maybe": 2}, "maybe"), ({"yes": -1}, "negative"), ({"yes": {"no": 1}}, "each true class"), (3, "a dict")],
)
def test_costs_that_cannot_be_read_are_refused(costs, cause):
    with pytest.raises(InputError, match=cause):
        NaiveBayes().fit(bundled("sailing"), "Sail").predict_table(bundled("sailing"), costs=costs)


def test_the_first_screen_gives_a_rare_classes_recall_and_precision():
    rng = np.random.default_rng(0)
    label = rng.random(1500) < 0.04
    fit = TextbookBayes(random_state=0).fit({"x": rng.normal(2 * label)}, np.where(label, "default", "paid"))
    said, hit = report(fit, full=False).answers["How well does it predict?"], fit.loo().table["prediction"] == "default"
    assert f"recall is {hit[label].mean():.0%}" in said and f"precision {label[hit].mean():.0%}" in said


def test_compare_agrees_with_arviz_and_refuses_other_rows_or_targets(wave, wave_fit):
    import arviz as az

    fits = {"line": GaussianProcess("linear", textbook=True, **QUICK).fit(wave, "y"), "rbf": wave_fit}
    ours, theirs = compare(fits), az.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
    assert list(ours["reading"].items()) == [("rbf", "best"), ("line", "worse")]
    np.testing.assert_allclose(ours[["log_score", "se"]] * len(wave), theirs[["elpd", "dse"]].astype(float), rtol=0.03)
    points = compare({name: fit.with_method("map") for name, fit in fits.items()})
    assert points.index[0] == "rbf" and "5-fold" in points.attrs["method"]
    for table, cause in ((wave[1:], "rows"), (wave[::-1], "rows"), (wave.assign(y=np.exp(wave["y"])), "targets")):
        with pytest.raises(InputError, match=f"different {cause}"):
            compare({"one": wave_fit, "other": Textbook(method="map").fit(table, "y")})


def test_every_answer_comes_from_the_command(run, wave, wave_fit, penguin_fit):
    wave_fit.save("gp.nc")
    wave_fit.with_method("map").save("map.nc")
    penguin_fit.save("nb.nc")
    wave[:2].to_csv("two.csv", index=False)
    bundled("penguins")[:2].to_csv("birds.csv", index=False)

    def table(*arguments):
        assert (result := run(*arguments)).exit_code == 0, result.stderr
        return pd.read_csv(io.StringIO(result.stdout))

    assert table("effects", "gp.nc")["effect"].item() == pytest.approx(wave_fit.effects()["effect"].item())
    assert list(table("difference", "gp.nc", "two.csv", "--method", "all")["method"]) == ["full Bayes", "MAP", "MLE"]
    assert list(table("slopes", "gp.nc", "two.csv")["row"]) == [1, 2]
    assert table("optimum", "gp.nc", "--aim", "min")["best"][0] == pytest.approx(
        wave_fit.optimum("min")["best"].iloc[0]
    )
    assert "expected_gain" in table("suggest", "gp.nc", "--aim", "max", "--method", "map")
    assert table("predict", "gp.nc", "two.csv", "--above", -99)["p_above"].min() > 0.999
    assert set(table("predict", "nb.nc", "birds.csv", "--cost", "Chinstrap=1e12")["decision"]) == {"Chinstrap"}
    assert set(table("effects", "nb.nc", "--interactions", "--of", "Gentoo")["class"]) == {"Gentoo"}
    assert set(table("compare", "gp.nc", "map.nc")["fit"]) == {"gp.nc", "map.nc"}
    for arguments in (
        ("optimum", "nb.nc"),
        ("predict", "gp.nc", "two.csv", "--cost", "a=1"),
        ("compare", "gp.nc", "nb.nc"),
    ):
        assert run(*arguments).exit_code == 2


def test_a_question_refuses_a_mistyped_label_and_names_an_empty_input(bowl):
    fit, X = bowl
    row = X.iloc[0].to_dict()
    with pytest.raises(InputError, match="level of kind called 'd'"):
        fit.difference(row | {"kind": "d"}, row)
    with pytest.raises(InputError, match="level of kind called 'd'"):
        fit.slopes(X[:3].assign(kind=["a", "d", "b"]))
    with pytest.raises(InputError, match="gaps in: idle"):
        fit.difference(row | {"idle": np.nan}, row)
    assert fit.difference(row | {"kind": "B."}, row | {"kind": "b"})["mean"] == 0
    days = {"sky": ["sunny", "sunny", "rain", "rain"], "sail": ["yes", "yes", "no", "no"]}
    with pytest.raises(InputError, match="Did you mean 'sunny'"):
        NaiveBayes().fit(days, "sail").difference({"sky": "suny"}, {"sky": "rain"})
