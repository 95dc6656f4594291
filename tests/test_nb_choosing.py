"""The default classifier amends the textbook model where held-out rows ask, and nowhere else."""

import numpy as np
import pandas as pd
import pytest
from conftest import TextbookBayes, bundled, hard
from scipy import stats
from scipy.special import expit

from howsure import InputError, NaiveBayes, contrast, load, report

QUICK = {"random_state": 0, "chains": 2, "draws": 100}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def tangled(rows=600, seed=0):
    """Something for every step: related, skewed and interacting columns, a telling gap, rare levels and words."""
    rng = np.random.default_rng(seed)
    y, size, left = rng.integers(2, size=rows), rng.normal(0, 3, rows), rng.integers(2, size=rows)
    X = {"length": size + rng.normal(y), "width": size + rng.normal(size=rows)}
    X |= {"left": np.array(["u", "v"])[left], "right": np.array(["u", "v"])[left ^ y ^ (rng.random(rows) < 0.2)]}
    X["spend"] = np.where(rng.random(rows) < 0.3 + 0.3 * y, 0, rng.lognormal(3, 1, rows))
    X["assay"] = np.where(rng.random(rows) < 0.1 + 0.3 * y, np.nan, rng.normal(size=rows))
    return pd.DataFrame(X), y


@pytest.fixture(scope="module")
def tangled_fit():
    return NaiveBayes(random_state=0).fit(*tangled())


def loss(fit, X, y):
    return -fit.log_predictive(X, y).mean()


def true_log_odds(X):
    odds = (X["length"] - X["width"] - 0.5) / 2 + np.where(X["left"] == X["right"], -1, 1) * np.log(4)
    odds += np.where(X["spend"] == 0, np.log(2), np.log(4 / 7))
    return odds + np.where(X["assay"].isna(), np.log(4), np.log(6 / 9))


def test_each_fault_of_the_textbook_model_gets_its_term(tangled_fit):
    terms, (X, y) = set(tangled_fit.spec_.groups), tangled(5000, 1)
    assert {"shared covariance", "spend (histogram)", "assay (empty or not)"} <= terms
    assert terms & {"left given right", "right given left"} and tangled_fit.diagnose().verdict == "pass"
    best = -np.mean(np.log(expit(true_log_odds(X) * (2 * y - 1))))
    assert loss(tangled_fit, X, y) < best + 0.03 < loss(TextbookBayes().fit(*tangled()), X, y) - 0.15
    assert tangled_fit.loo().log_loss == pytest.approx(best, abs=0.06) and tangled_fit.loo().folds == 5


def test_intervals_hold_the_true_probabilities_on_average():
    X, _ = tangled(500, 100)
    tables = [NaiveBayes(**QUICK).fit(*tangled(600, seed)).predict_table(X) for seed in range(6)]
    assert 0.9 < np.mean([expit(true_log_odds(X)).between(t["lower[1]"], t["upper[1]"]) for t in tables]) < 0.99
    assert all(table["p[1]"].between(table["lower[1]"], table["upper[1]"]).all() for table in tables)


def test_the_ladder_gives_each_steps_held_out_score(tangled_fit):
    steps, (X, y) = tangled_fit.choices_, tangled(5000, 1)
    kept = steps[steps["kept"]]
    assert kept["gain"].is_monotonic_increasing and kept["gain"].iloc[-1] > 100
    assert kept["log_loss"].iloc[-1] == pytest.approx(loss(tangled_fit, X, y), abs=0.06)
    textbook = (steps["log_loss"] + steps["gain"] / 600).to_numpy()
    np.testing.assert_allclose(textbook, tangled_fit.loo(calibrate=False).log_loss, atol=0.02)


def test_a_feature_that_is_mostly_zeros():
    p = NaiveBayes(**QUICK).fit(hard("mostly_zeros"), "kind").predict_table({"refund": [0, 10, 300]})["p[leave]"]
    assert p.tolist() == pytest.approx([0.33, 0.75, 0.75], abs=0.15)


def test_an_empty_cell_that_tells_the_class():
    fit = NaiveBayes(**QUICK).fit(hard("telling_gaps"), "state")
    assert fit.predict_table({"assay": [None], "age": [50]})["p[ok]"].item() == pytest.approx(0.9, abs=0.05)


def test_an_empty_cell_that_tells_nothing_costs_only_that_cell():
    rng = np.random.default_rng(0)
    y, size = rng.integers(2, size=3000), rng.normal(0, 2, 3000)
    X = pd.DataFrame({"a": size + rng.normal(2 * y), "b": size + rng.normal(size=3000), "c": rng.normal(y)})
    fit = NaiveBayes(**QUICK).fit(X.mask(rng.random(X.shape) < 0.1), y)
    new = pd.DataFrame({"a": np.nan, "b": [3.0, -3.0, np.nan], "c": [1.5, 0.0, np.nan]})
    assert "shared covariance" in fit.spec_.groups and not [name for name in fit.spec_.groups if "empty" in name]
    assert fit.predict_proba(new)[:, 1] == pytest.approx(expit([1, -0.5, 0]), abs=0.05)


def test_a_rare_topic_among_long_texts():
    fit, new = NaiveBayes({"body": "text"}, **QUICK).fit(hard("rare_topic"), "topic"), hard("rare_topic_new")
    is_usual = fit.predict(new) == "usual"
    assert is_usual[:10].sum() <= 2 and is_usual[10:].all()
    assert "the shares of all classes" in fit.prior_table().loc["words[body]", "prior"]


@pytest.mark.parametrize("dependent", [False, True])
@pytest.mark.parametrize("value", [1e3, -1e6, 1e200])
def test_a_wild_value_is_no_evidence(dependent, value, tangled_fit):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    fit = tangled_fit if dependent else NaiveBayes(**QUICK).fit({"length": rng.normal(y), "width": rng.normal(y)}, y)
    row = tangled()[0][:1]
    wild, empty = (fit.predict_table(row.assign(length=each)) for each in (value, np.nan))
    assert fit.spec_.plan.is_chosen == dependent and "length is far outside" in wild.pop("note").item()
    pd.testing.assert_frame_equal(wild, empty.drop(columns="note"))


def test_a_wild_value_in_training_spoils_nothing_and_a_far_class_is_not_wild():
    rng, y = np.random.default_rng(0), np.r_[np.arange(596) % 2, 2, 2, 2, 2]
    x = np.r_[99999, rng.normal(np.array([0, 2, 50])[y[1:]])]
    p = NaiveBayes(**QUICK).fit({"x": x}, y).predict_proba({"x": [0, 2, 50]})
    assert p[:2, 1] == pytest.approx(expit([-2, 2]), abs=0.07) and p[2, 2] > 0.9


@pytest.mark.parametrize(("name", "target"), [("sailing", "Sail"), ("play_tennis", "PlayTennis")])
def test_small_tables_stay_textbook(name, target):
    table = bundled(name)
    ours, textbook = (model(random_state=0).fit(table, target) for model in (NaiveBayes, TextbookBayes))
    pd.testing.assert_frame_equal(ours.predict_table(table), textbook.predict_table(table))
    assert ours.choices_.empty


def test_textbook_data_mostly_stay_textbook():
    def is_amended(seed):
        rng, y = np.random.default_rng(seed), np.arange(200) % 2
        X = {"a": rng.normal(y), "b": rng.normal(y, 1 + y), "c": rng.random(200) < 0.3 + 0.4 * y}
        return NaiveBayes(method="map").fit(X, y).choices_["kept"].any()

    assert sum(map(is_amended, range(20))) <= 2


@pytest.mark.parametrize("options", [{"calibrate": False}, {"priors": {"class_share": "Dirichlet(a=1)"}}])
def test_what_describes_a_textbook_model_gives_it(options):
    X, y = tangled(200)
    np.testing.assert_array_equal(
        NaiveBayes(**options).fit(X, y).predict_proba(X), TextbookBayes().fit(X, y).predict_proba(X)
    )


def test_what_is_stated_is_kept():
    X, y = tangled()
    terms = NaiveBayes({"spend": "gaussian"}, dependence=False, method="map").fit(X, y).spec_.terms
    assert set(terms) - set(X) <= {
        "assay (empty or not)",
        "length (histogram)",
        "width (histogram)",
        "assay (histogram)",
    }
    rng = np.random.default_rng(0)
    forced = NaiveBayes(dependence=True, method="map").fit(rng.normal(y[:, None], 1, (600, 3)), y)
    assert "shared covariance" in forced.spec_.terms
    with pytest.raises(InputError, match="dependence must be True, False or 'auto'"):
        NaiveBayes(dependence="yes").fit(X, y)


def test_dependence_without_weights_is_one_generative_model():
    X, y = tangled(4000)
    X = X.drop(columns=["spend", "assay"])
    fit = NaiveBayes(calibrate=False, dependence=True, method="mle").fit(X, y)
    joint = []
    for k in (0, 1):
        numbers, labels = X.loc[y == k, ["length", "width"]], X.loc[y == k, ["left", "right"]]
        density = stats.multivariate_normal.pdf(X.iloc[0, :2].astype(float), numbers.mean(), numbers.cov(ddof=0))
        joint.append(density * (labels == X.iloc[0, 2:]).all(axis=1).sum())
    np.testing.assert_allclose(fit.predict_proba(X[:1])[0], joint / np.sum(joint), rtol=1e-4)


@pytest.mark.parametrize("seed", range(2))
def test_pure_noise_claims_nothing(seed):
    rng, y = np.random.default_rng(seed), np.arange(60) % 2
    fit = NaiveBayes(**QUICK).fit(rng.normal(size=(60, 200)), y)
    assert fit.loo().log_loss > np.log(2) - 0.05 and report(fit, full=False)["held-out performance"].verdict == "warn"
    assert np.mean(fit.predict_proba(rng.normal(size=(500, 200))).max(axis=1) > 0.9) < 0.05


def test_order_units_batches_and_row_weights_change_nothing(tangled_fit):
    (X, y), order = tangled(), np.random.default_rng(0).permutation(600)
    expected, streamed = tangled_fit.predict_proba(X), NaiveBayes(random_state=0)
    for rows in np.split(order, [1, 40, 333]):
        streamed.partial_fit(X.iloc[rows], y[rows])
    np.testing.assert_allclose(streamed.predict_proba(X), expected, atol=1e-9)
    other = X.assign(length=X["length"] * 1e-6, spend=X["spend"] * 1e4)
    np.testing.assert_allclose(NaiveBayes(random_state=0).fit(other, y).predict_proba(other), expected, atol=1e-3)
    counts = order % 3
    rows = np.repeat(np.arange(600), counts)
    counted, repeated = NaiveBayes(method="map").fit(X, y, counts), NaiveBayes(method="map").fit(X.iloc[rows], y[rows])
    np.testing.assert_allclose(counted.predict_proba(X), repeated.predict_proba(X), atol=2e-3)


def test_a_large_table_keeps_rows_of_its_rare_class_whatever_the_batches(tmp_path):
    import dask.dataframe as dd

    rng = np.random.default_rng(0)
    y, size = rng.random(150_000) < 0.002, rng.normal(0, 3, 150_000)
    table = pd.DataFrame({"a": size + rng.normal(4 * y), "b": size + rng.normal(size=len(y)), "y": y})
    whole = NaiveBayes(**QUICK).fit(table, "y")
    assert whole.spec_.tally.pool_marks["label"].sum() == y.sum() and len(whole.training_rows()[0]) == 20_000
    best = -np.mean(np.log(expit((2 * (table["a"] - table["b"] - 2) + np.log(0.002)) * (2 * y - 1))))
    assert loss(whole, table, y) < 1.05 * best
    whole.save(tmp_path / "fit.nc")
    first = NaiveBayes(**QUICK).fit(table[:70_000], "y")
    others = [
        load(tmp_path / "fit.nc"),
        first.partial_fit(table[70_000:], "y"),
        NaiveBayes(**QUICK).fit(dd.from_pandas(table, 5), "y"),
    ]
    for other in others:
        np.testing.assert_allclose(other.predict_proba(table[y]), whole.predict_proba(table[y]), atol=1e-9)


def test_many_classes_share_a_weight_within_each_family():
    rng = np.random.default_rng(0)
    centres, mixing, y = rng.normal(size=(60, 25)), rng.normal(size=(25, 25)) / 2, np.arange(1500) % 60
    X = centres[y] + rng.normal(size=(1500, 25)) @ mixing
    fit = NaiveBayes(method="map").fit(X[:900], y[:900])
    assert len(fit.spec_.groups) < 5 and fit.score(X[900:], y[900:]) > 0.95 > TextbookBayes().fit(X, y).score(X, y)


def test_an_explanation_has_each_block_and_each_word(tangled_fit):
    result = tangled_fit.explain(tangled()[0], 3)
    assert set(result.table.index) == {*tangled_fit.spec_.groups, "(class shares)", "(remainder)"}
    assert abs(result.table.loc["(remainder)", "evidence"]) < 0.1
    fit = NaiveBayes({"t": "text"}, random_state=0).fit({"t": ["a a b", "a c", "b b c", "b"]}, [0, 0, 1, 1])
    table = fit.explain({"t": "a a b new"}, classes=[0, 1]).table["evidence"]
    whole = np.log(7 * 8 * 9 / (8 * 9 * 10)) / 3  # each word's part of the Dirichlet-multinomial's denominator
    expected = {"(class shares)": 0, "t: a": np.log(4 * 5 / (1 * 2)) + 2 * whole, "t: b": np.log(2 / 4) + whole}
    assert table.to_dict() == pytest.approx(expected)


def test_the_most_telling_levels_have_their_beta_intervals():
    table = pd.DataFrame({"x": list("aabbcc"), "y": list("pqpqpq"), "n": [40, 4, 30, 30, 1, 0]})
    found = TextbookBayes(random_state=0).fit(table, "y", "n").telling(2)
    rng = np.random.default_rng(0)
    ratios = np.log(rng.beta(41, 33, 100_000) / rng.beta(5, 32, 100_000))
    assert found["class"].to_dict() == {("x", "a"): "p", ("x", "b"): "q"}
    expected = np.quantile(ratios, [0.5, 0.025, 0.975])
    assert found.loc[("x", "a"), ["log_ratio", "lower", "upper"]].tolist() == pytest.approx(expected, abs=0.15)


def test_all_arms_of_the_contrast_have_the_chosen_model_and_it_is_saved_whole(tangled_fit, tmp_path):
    X, y = tangled()
    result = contrast(NaiveBayes(**QUICK), X, y, folds=2)
    assert all(list(fit.spec_.groups) == list(tangled_fit.spec_.groups) for fit in result.fits.values())
    assert result.scores["log_score"][:2].min() > -0.5 and "chooses its own model" in result.method
    tangled_fit.save(tmp_path / "fit.nc")
    restored = load(tmp_path / "fit.nc")
    for ask in (lambda fit: fit.predict_table(X[:50]), lambda fit: fit.choices_, lambda fit: fit.prior_table()):
        pd.testing.assert_frame_equal(ask(restored), ask(tangled_fit))
