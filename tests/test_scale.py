"""Low-rank solvers, streams and Dask."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from conftest import Textbook, bundled

from howsure import NaiveBayes, contrast, load, read_batches, read_table, report
from howsure.gp import sizing
from howsure.gp.fitting import EXACT_ROWS
from howsure.gp.solvers import accuracy
from howsure.gp.solvers.bases import HilbertBasis, InducingBasis
from howsure.gp.solvers.tiles import Tiles
from howsure.naive_bayes import tally
from howsure.tables import text as text_files


def surface(rows, inputs, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 4, (rows, inputs))).add_prefix("x")
    return X, np.sin(2 * X["x0"]) + 0.3 * X.iloc[:, -1] + rng.normal(0, 0.3, rows)


@pytest.mark.parametrize(
    ("kernel", "inputs", "approximation", "known"),
    [
        ("rbf", 1, "hsgp", False),
        ("matern32", 1, "hsgp", True),
        ("rbf(x0) + matern52(x1)", 2, "hsgp", False),
        ("rbf(lengthscale=1)", 2, "hsgp", False),
        ("rbf", 4, "inducing", True),
        ("periodic(x0) + linear(x1)", 2, "inducing", False),
    ],
)
@pytest.mark.filterwarnings("ignore:A point estimate has seen")
def test_low_rank_agrees_with_exact(kernel, inputs, approximation, known, tmp_path):
    (X, y), (new, _) = surface(400, inputs), surface(50, inputs, 1)
    options = {"method": "map", "random_state": 0, "known_noise": "sd" if known else None}
    X = X.assign(sd=np.resize([0.05, 0.1, 0.25], 400)) if known else X
    exact, low = (Textbook(kernel, approximation=name, **options).fit(X, y) for name in ("exact", approximation))
    assert isinstance(low.spec_.approximation.basis, HilbertBasis if approximation == "hsgp" else InducingBasis)
    assert report(low, full=False)["approximation"].verdict == "pass"
    ours, theirs = low.predict_table(new), exact.predict_table(new)
    np.testing.assert_allclose(ours["mean"], theirs["mean"], atol=0.02)
    np.testing.assert_allclose(ours["curve_sd"], theirs["curve_sd"], rtol=0.05)
    assert np.sqrt(np.mean(((ours["mean"] - theirs["mean"]) / theirs["curve_sd"]) ** 2)) < 0.1
    np.testing.assert_allclose(low.loo().table["log_density"], exact.loo().table["log_density"], atol=0.1)
    assert low.log_marginal_likelihood().item() == pytest.approx(exact.log_marginal_likelihood().item(), abs=1)
    low.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(load(tmp_path / "fit.nc").predict_table(new), ours)


@pytest.mark.parametrize("approximation", ["hsgp", "inducing"])
def test_low_rank_posterior_agrees_with_exact(approximation):
    X, y = surface(200, 1)
    exact, low = (
        Textbook(approximation=name, draws=3000, random_state=0).fit(X, y).draws_.matrix().reshape(12_000, -1)
        for name in ("exact", approximation)
    )
    exact, low = (np.c_[np.log(draws[:, :3]), np.arcsinh(draws[:, 3])] for draws in (exact, low))  # with lighter tails
    assert (np.abs(low.mean(axis=0) - exact.mean(axis=0)) < 0.1 * exact.std(axis=0)).all()
    np.testing.assert_allclose(low.std(axis=0), exact.std(axis=0), rtol=0.06)


@pytest.mark.slow
def test_auto_finds_detail_that_a_thin_sample_takes_for_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 20_000)
    fit = Textbook(method="map", random_state=0).fit(x[:, None], np.sin(900 * x) + x + rng.normal(0, 0.5, len(x)))
    assert fit.spec_.approximation is not None
    assert fit.summary().loc["noise", "mean"] == pytest.approx(0.5, abs=0.02)


def test_a_basis_that_is_too_small_is_enlarged_or_reported(monkeypatch):
    X, y = surface(300, 3)
    monkeypatch.setattr(sizing, "RANKS", (4, 100))
    assert Textbook(approximation="inducing", method="map").fit(X, y).spec_.accuracy.enlargements == 1
    monkeypatch.setattr(sizing, "RANKS", (4,))
    fit = Textbook(approximation="inducing", method="map").fit(X, y)
    assert report(fit, full=False)["approximation"].verdict == "warn"


def test_an_error_that_is_small_beside_the_noise_but_not_beside_the_curves_sd_warns(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 200_000)
    y, priors = 0.2 * np.sin(2 * x) + rng.normal(size=len(x)), {"lengthscale": 1, "amplitude": 0.2}
    monkeypatch.setattr(sizing, "RANKS", (5,))
    fit = Textbook(approximation="inducing", priors=priors, method="map", random_state=0).fit(x[:, None], y)
    assert (
        fit.spec_.accuracy.mean_error < accuracy.MEAN_TOLERANCE and fit.spec_.accuracy.sd_error < accuracy.SD_TOLERANCE
    )
    assert report(fit, full=False)["approximation"].verdict == "warn"


@pytest.mark.filterwarnings("ignore:A point estimate has seen")
def test_detail_too_fine_for_any_basis_goes_to_tiles(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 1, 900), "batch": rng.integers(60, size=900).astype(float)})
    y = np.sin(3 * X["x"] + rng.uniform(0, 6, 60)[X["batch"].astype(int)]) + rng.normal(0, 0.1, 900)
    exact = Textbook(method="map", random_state=0).fit(X, y)
    monkeypatch.setattr(sizing, "RANKS", (50,))
    monkeypatch.setitem(EXACT_ROWS, "map", 100)
    Textbook(method="map", random_state=0).fit(X, y).save(tmp_path / "fit.nc")
    fit, new = load(tmp_path / "fit.nc"), X[:40].assign(x=0.5)
    assert isinstance(fit.spec_.approximation, Tiles) and fit.spec_.accuracy.is_good
    np.testing.assert_allclose(fit.predict(new, return_std=True), exact.predict(new, return_std=True), atol=0.005)
    np.testing.assert_allclose(fit.loo().table["mean"], exact.loo().table["mean"], atol=0.02)
    np.testing.assert_allclose(fit.sample_y(new, 4000).std(axis=1), exact.predict_table(new)["curve_sd"], rtol=0.1)


def labelled(rows):
    rng = np.random.default_rng(0)
    y = rng.choice(["a", "b"], rows)
    table = pd.DataFrame({"x": rng.normal(y == "a").round(4), "c": rng.choice(["u", "v\nw"], rows), "y": y})
    return table.assign(late=np.where(np.arange(rows) > rows / 2, rng.choice(["p", "q"], rows), None))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_stream_gives_the_same_fit(tmp_path, monkeypatch, suffix):
    table, path = labelled(3000), tmp_path / f"t.{suffix}"
    getattr(table, f"to_{suffix}")(path, index=False)
    monkeypatch.setattr(text_files, "CHUNK_CHARACTERS", 4000)
    monkeypatch.setattr("howsure.tables.typed._PARQUET_CELLS", 1000)
    monkeypatch.setattr(tally, "SAMPLE_ROWS", 1000)
    assert len(list(read_batches(path))) > 5
    pd.testing.assert_frame_equal(read_table(path), table, check_dtype=False)
    streamed, whole = (
        NaiveBayes(random_state=0).fit_batches(read_batches(path), "y"),
        NaiveBayes(random_state=0).fit(table, "y"),
    )
    np.testing.assert_allclose(streamed.predict_proba(table), whole.predict_proba(table))
    assert streamed.loo().elpd == pytest.approx(whole.loo().elpd) and "sample of 1,000 of 3,000" in str(streamed.loo())


@pytest.mark.slow
def test_a_streams_memory_does_not_grow():
    batch, peaks = labelled(20_000), []
    for batches in (3, 30):
        tracemalloc.start()
        NaiveBayes(random_state=0).fit_batches([batch] * batches, "y")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.slow
def test_dask_gives_the_same_posterior_and_folds():
    import dask.dataframe as dd
    import joblib
    from distributed import Client, LocalCluster

    table = bundled("penguins")  # sorted by species, so partitions see different classes
    local = NaiveBayes(random_state=0).fit(table, "species")
    expected = contrast(NaiveBayes(random_state=0), table, "species").scores
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        spread = dd.from_pandas(table, npartitions=5)
        for fit in (
            NaiveBayes(random_state=0).fit(spread, "species"),
            NaiveBayes(random_state=0).fit(spread.drop(columns="species"), spread["species"]),
        ):
            np.testing.assert_allclose(fit.draws_.matrix(), local.draws_.matrix(), rtol=1e-9)
        assert list(NaiveBayes().fit(spread, "species", classes=["Emperor"]).classes_).count("Emperor") == 1
        assert fit.loo().table.index.equals(local.loo().table.index)
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        with joblib.parallel_config(backend="dask"):
            pd.testing.assert_frame_equal(contrast(NaiveBayes(random_state=0), table, "species").scores, expected)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
