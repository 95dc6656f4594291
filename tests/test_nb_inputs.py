"""Naive Bayes on inputs that trip other tools."""

import numpy as np
import pandas as pd
import pytest
from conftest import bundled, hard
from hypothesis import given
from hypothesis import strategies as st

from howsure import InputError, NaiveBayes, Prior, load, report


def p_apple(table, row, **options):
    features = {"spots": "count"} if "spots" in row else None
    return NaiveBayes(features, **options).fit(table[list(row)], table["kind"]).predict_proba(row)[0, 0]


def test_unseen_level_is_missing_and_named(fruit):
    row = NaiveBayes().fit(fruit[["colour"]], fruit["kind"]).predict_table({"colour": "purple"}).iloc[0]
    assert row["p[apple]"] == pytest.approx(7 / 12)
    assert "colour" in row["note"] and "purple" in row["note"]


def test_empty_cell_costs_only_that_cell(fruit):
    assert p_apple(fruit, {"weight": 168, "width": np.nan}) == pytest.approx(p_apple(fruit, {"weight": 168}))
    gappy = fruit.assign(width=fruit["width"].mask(fruit.index == 0))
    assert p_apple(gappy, {"weight": 168, "width": None}) == pytest.approx(p_apple(fruit, {"weight": 168}))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"colour": "red"}, 0.8448),
        ({"colour": "RED "}, 0.8448),
        ({"colour": "red", "spots": 5}, 0.0996),
        ({"spots": 0}, 0.9171),
        ({"spots": 5}, 0.0277),
        ({"colour": "yellow"}, 0.2663),
    ],
)
def test_exact_values(fruit, row, expected):
    assert p_apple(fruit, row) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("bad", [-4, 1.5])
def test_bad_counts_are_refused_by_row_and_column(fruit, bad):
    broken = fruit.assign(spots=fruit["spots"].mask(fruit.index == 2, bad))
    with pytest.raises(InputError, match=f"'spots' has {bad}.* in row 3"):
        NaiveBayes({"spots": "count"}).fit(broken, "kind")
    with pytest.raises(InputError, match="'spots'.*row 3"):
        NaiveBayes({"spots": "count"}).fit(fruit, "kind").predict(broken)


def test_large_counts_are_not_dragged_down_by_the_prior():
    fit = NaiveBayes({0: "count"}, method="map").fit([[1000], [1020], [2000], [2020]], [0, 0, 1, 1])
    assert fit.draws_.values["rate"].ravel() == pytest.approx([1010, 2010], rel=0.01)


@given(st.floats(-9, 9), st.floats(-1e6, 1e6), st.sampled_from(["sample", "map", "mle"]))
def test_units_change_nothing(power, shift, method):
    fruit, scale = hard("nb_fruit"), 10**power
    moved = fruit.assign(weight=(fruit["weight"] + shift) * scale)
    expected = p_apple(fruit, {"weight": 168, "width": 6.5}, method=method)
    assert p_apple(moved, {"weight": (168 + shift) * scale, "width": 6.5}, method=method) == pytest.approx(
        expected, abs=1e-7
    )


def test_no_spread_within_a_class():
    table = hard("nb_flat_in_one_class")
    p = NaiveBayes().fit(table, "group").predict_proba([[5.0], [5.01]])[:, 0]
    assert 0.71 < p[0] < 0.81 and abs(p[0] - p[1]) < 0.001
    collapsed = NaiveBayes(method="mle").fit(table, "group")
    assert collapsed.predict_proba([[5.0], [5.01]])[:, 0] == pytest.approx([1, 0])
    assert "dose has variance 0 in class a" in collapsed.diagnose().text


def test_copied_columns_are_flagged(fruit):
    fit = NaiveBayes(random_state=0).fit({f"c{j}": fruit["colour"] for j in range(10)}, fruit["kind"])
    result = report(fit)
    assert result["independence"].verdict == "warn" and "c0 and c1" in result["independence"].text
    assert list(result["calibration"].table.index) == ["full Bayes", "calibrated"]


def test_two_thousand_columns_do_not_underflow(fruit):
    X = pd.DataFrame({f"c{j}": fruit["colour"] for j in range(2000)})
    log_proba = NaiveBayes().fit(X, fruit["kind"]).predict_log_proba(X.iloc[[2]])[0]
    assert log_proba[0] - log_proba[1] == pytest.approx(-502.29, abs=0.01)
    assert np.exp(log_proba).sum() == pytest.approx(1)


def test_map_smooths_and_the_other_estimates_name_their_zeros(fruit):
    assert p_apple(fruit, {"colour": "yellow"}, method="map") == pytest.approx(0.2663, abs=1e-4)
    for options in ({"method": "mle"}, {"method": "map", "jacobian": False}):
        fit = NaiveBayes(**options).fit(fruit[["colour"]], fruit["kind"])
        assert fit.predict_proba({"colour": "yellow"})[0, 0] == 0
        assert "colour=yellow has probability 0 in class apple" in fit.diagnose().text


def test_a_row_impossible_in_every_class_is_said_to_be():
    fit = NaiveBayes(method="mle").fit({"a": ["x", "y"], "b": ["x", "y"]}, [0, 1])
    row = {"a": "x", "b": "y"}
    assert "impossible" in fit.predict_table(row)["note"].item()
    assert fit.log_predictive(row, [0])[0] == -np.inf


def test_one_class_is_refused(fruit):
    with pytest.raises(InputError, match="one value"):
        NaiveBayes().fit(fruit[fruit["kind"] == "apple"], "kind")


def test_degenerate_columns_are_left_out_with_reasons():
    table = bundled("penguins")
    rows = np.arange(len(table))
    extras = {
        "same": 0.1,
        "word": "x",
        "blank": np.nan,
        "n": rows + 1,
        "tag": [f"P{row}" for row in rows],
        "user_id": rows * 7 + 3,
    }
    extras["remark"] = [f"seen near the nest number {row}" for row in rows]
    fit = NaiveBayes(random_state=0).fit(table.assign(**extras), "species")
    assert set(fit.table_.left_out) == set(extras)
    np.testing.assert_allclose(
        fit.predict_proba(table), NaiveBayes(random_state=0).fit(table, "species").predict_proba(table)
    )
    assert "--text" in report(fit, full=False)["columns left out"].advice


@pytest.mark.parametrize("method", ["sample", "map", "mle"])
def test_a_class_of_one_row_without_a_value(fruit, method):
    table = pd.concat([fruit, pd.DataFrame([{"kind": "quince", "weight": 300.0}])], ignore_index=True)
    fit = NaiveBayes(method=method).fit(table, "kind")
    assert fit.predict(table)[-1] == "quince"
    np.testing.assert_allclose(fit.predict_proba(table).sum(axis=1), 1)
    assert not fit.loo().table["log_density"].isna().any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"varience": 1}}, "Did you mean 'variance'.*class_share"),
        ({"priors": {"variance[wieght]": 1}}, r"variance\[weight\]"),
        ({"priors": {"variance": -1}}, "above 0"),
        ({"priors": {"variance": Prior("Normal", mu=0, sigma=1)}}, "is positive"),
        ({"priors": {"levels": 2}}, r"Dirichlet\(a=2\)"),
        ({"priors": {"class_share": {"apple": 1}}}, "no number for pear"),
        ({"features": {"colour": "gaussian"}}, "'red' in row 1"),
        ({"features": {"colour": "normal"}}, "gaussian, count, categorical"),
        ({"features": {"color": "text"}}, "Did you mean 'colour'"),
        ({"method": "vi"}, "sample, nuts"),
        ({"ci_prob": 95}, "between 0 and 1"),
    ],
)
def test_bad_settings_name_the_cause(fruit, options, message):
    with pytest.raises(InputError, match=message):
        NaiveBayes(**options).fit(fruit, "kind")


def test_bad_cells_name_the_cause(fruit):
    with pytest.raises(InputError, match="'width' has inf in row 2"):
        NaiveBayes().fit(fruit.replace(7.6, np.inf), "kind")
    with pytest.raises(InputError, match="'width' has 'wide' in row 2"):
        NaiveBayes().fit(fruit.astype({"width": "str"}).replace("7.6", "wide"), "kind")
    with pytest.raises(InputError, match="Too many classes"):
        NaiveBayes().fit(np.zeros((2000, 1)), np.arange(2000))


@pytest.mark.parametrize(
    "labels",
    [
        [" apple", "pear "],
        ["cafe\u0301", "the\u0301"],
        pd.to_datetime(["2024-01-31", "2024-02-01"]),
        pd.to_datetime(["2024-01-31", "2024-02-01"], utc=True),
        pd.to_datetime(["2024-01-31", "2024-02-01"]).date,
        pd.IntervalIndex.from_breaks([0, 1.5, 3]),
    ],
)
def test_the_classes_are_the_targets_own_values(labels, tmp_path):
    X, y = np.c_[[0.1, 5, 0.2, 6, 0.3, 7]], pd.Series(list(labels) * 3)
    fit = NaiveBayes().fit(X, y)
    fit.save(tmp_path / "fit.nc")
    for each in (fit, load(tmp_path), fit.refit(X, y)):
        assert (y == each.predict(X)).all() and each.score(X, y) == 1


def test_measurements_as_text_are_no_classes():
    with pytest.raises(InputError, match="For a measurement, use"):
        NaiveBayes().fit(np.c_[np.sin(np.arange(30))], [f"{value / 7:.2f}" for value in range(30)])
