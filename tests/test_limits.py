"""Everything within a stated limit works, and anything past one is refused at once."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from howsure import GaussianProcess, InputError, NaiveBayes, load


@pytest.mark.slow
def test_a_thousand_classes_work(tmp_path):
    y = np.arange(3000) % 1000
    X = np.random.default_rng(0).normal(y, 0.1)[:, None]
    NaiveBayes(random_state=0).fit(X, y).save(tmp_path / "fit.nc")
    assert load(tmp_path).predict_table([[7], [999]])["prediction"].tolist() == [7, 999]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, rows: fit.with_method("sample", draws=50_000_000), "draws in all chains"),
        (lambda fit, rows: fit.with_method("nuts", tune=10**9), "tuning steps"),
        (lambda fit, rows: fit.suggest(2000, rows), "points to suggest"),
        (lambda fit, rows: fit.sample_y(rows, 10**6), "simulated values"),
        (lambda fit, rows: fit.prior_predictive(rows[:1000], 10**7), "simulated values"),
    ],
)
def test_too_much_is_refused_before_it_is_allocated(wave_fit, call, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            call(wave_fit, np.linspace(0, 10, 10_000)[:, None])
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_many_suggestions_take_bounded_memory(wave):
    fit = GaussianProcess(method="map").fit(wave, "y")
    tracemalloc.start()
    found = fit.suggest(500, np.linspace(0, 10, 10_000)[:, None])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["x"].nunique() == 500 and peak < 60e6  # a draw's matrix of the shortlist is 8 MB


def test_too_many_levels_are_refused_and_ids_left_out():
    rows = np.arange(100_002)
    table = pd.DataFrame({"x": np.sin(rows), "y": rows % 2, "code": [f"c{row // 2}" for row in rows]})
    with pytest.raises(InputError, match="Too many levels.*'code'"):
        NaiveBayes().fit(table, "y")
    fit = NaiveBayes().fit(table.assign(code=[f"c{row}" for row in rows]), "y")
    assert fit.table_.left_out == {"code": "looks like a row id"}


@pytest.mark.parametrize("scale", [1e300, 1e160, 1e100, 1e55, 1e-55, 1e-100, 1e-160, 1e-300])
@pytest.mark.parametrize(("model", "column"), [(GaussianProcess, "x"), (GaussianProcess, "y"), (NaiveBayes, "x")])
def test_any_scale_fits_or_its_column_is_named(wave, model, column, scale):
    table = wave if model is GaussianProcess else wave.assign(y=wave["y"] > 0)
    scaled = table.assign(**{column: table[column] * scale})
    if abs(np.log10(scale)) > (60 if model is GaussianProcess else 140):
        with pytest.raises(InputError, match=f"Column '{column}'.*too (large|little) to compute with"):
            model().fit(scaled, "y")
        return
    expected, found = (
        model(method="map", random_state=0).fit(each, "y").log_predictive(each, each["y"]) for each in (table, scaled)
    )
    np.testing.assert_allclose(found + (np.log(scale) if column == "y" else 0), expected, atol=1e-3)
