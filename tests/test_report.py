"""The contrast, the checks and the page."""

import base64
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from conftest import bundled
from scipy import stats
from sklearn.datasets import make_classification

from howsure import GaussianProcess, NaiveBayes, report
from howsure.core.wording import as_text
from howsure.gp.checks import model, predictions, residuals
from howsure.naive_bayes.checks import densities, independence, priors

LABELS = ["<script>alert(1)</script>", "$10_to_$20", "_東京 हिन्दी\x07"]


def complete(fit):
    result = report(fit)
    assert not [finding.text for finding in result.findings if "could not run" in finding.text]
    assert all(finding.advice for finding in result.findings if finding.verdict in ("warn", "fail"))
    return result


@pytest.fixture(scope="module")
def page():
    table = bundled("penguins").replace(dict(zip(["Adelie", "Gentoo", "Chinstrap"], LABELS)))
    return complete(NaiveBayes(random_state=0).fit(table.rename(columns={"sex": "$5%-$6 <b>"}), "species")).to_html()


def test_the_page_is_one_accessible_file_and_labels_stay_text(page):
    soup = BeautifulSoup(page, "html.parser")
    assert not soup.find_all(["script", "link"]) and LABELS[0] in soup.text and len(soup.find_all("dt")) == 5
    assert [link["href"][1:] for link in soup.find_all("a")] == [section["id"] for section in soup.find_all("section")]
    drawn = ""
    for figure in soup.find_all("figure"):
        assert figure.img["alt"] and figure.figcaption.text
        drawn += " ".join(
            ElementTree.fromstring(
                base64.b64decode(figure.img["src"].removeprefix("data:image/svg+xml;base64,"))
            ).itertext()
        )
    assert all(text in drawn for text in ("$10_to_$20", "_東京 हिन्दी", "$5%-$6 <b>"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_chromium_shows_every_figure_within_a_phones_width(page, tmp_path):
    probe = (
        "<script>onload = () => document.title = "
        "JSON.stringify([[...document.images].filter(i => !i.naturalWidth).length,"
        " document.images.length > 8, document.body.scrollWidth <= 375])</script><style>body {width: 343px}</style>"
    )
    (tmp_path / "page.html").write_text(re.sub('<meta http-equiv="Content-Security[^>]*>', "", page) + probe)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update"
    )
    flags += " --disable-sync --window-size=500,800" + " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "page.html").as_uri(),
    ]
    assert (
        "<title>[0,true,true]</title>"
        in subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    )


def test_many_features_and_classes_stay_small():
    X, y = make_classification(600, 200, n_informative=20, n_classes=20, random_state=0)
    result = complete(NaiveBayes(draws=150, random_state=0).fit(X, y))
    assert len(result.to_html().encode()) < 5e6


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"method": "mle"}, ["a", "b"]),
        ({"kernel": "rbf(a) + linear(day)", "mean": "linear", "method": "map"}, ["a", "day", "site"]),
        ({"priors": {"lengthscale": 1, "amplitude": 1, "noise": 0.3}, "mean": "zero"}, ["site"]),
        ({"approximation": "hsgp"}, ["day"]),
    ],
)
def test_gp_reports_run_every_check(options, columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=30), "b": rng.normal(size=30), "site": rng.choice(LABELS, 30)})
    X["day"] = pd.date_range("2024-01-01", periods=30, freq="3D")
    fit = GaussianProcess(random_state=0, **options).fit(
        X[columns], np.sin(X["a"]) + X.index / 20 + rng.normal(0, 0.2, 30)
    )
    assert "<figure>" in complete(fit).to_html()


@pytest.mark.parametrize("options", [{"method": "mle"}, {"method": "map", "calibrate": True}, {"calibrate": True}])
def test_classifier_reports_run_every_check(fruit, options):
    X = fruit.assign(text=["a b", "b c"] * 5, day=pd.date_range("2024-01-01", periods=10))
    fit = NaiveBayes({"spots": "count", "text": "text"}, random_state=0, **options).fit(
        X, "kind", np.arange(10) % 3 + 0.5
    )
    assert "<figure>" in complete(fit).to_html()


def test_a_broken_check_is_reported(wave, monkeypatch):
    monkeypatch.setattr("howsure.gp.plots.residuals", None)
    finding = report(GaussianProcess(method="map").fit(wave, "y"))["residuals"]
    assert finding.verdict == "warn" and "could not run" in finding.text


def test_other_rows_are_scored_and_training_rows_are_not(wave, wave_fit):
    assert "RMSE" in report(wave_fit, wave[["x"]][:5], wave["y"][:5], full=False)["other rows"].text
    assert "other rows" not in [finding.name for finding in report(wave_fit, wave, "y", full=False).findings]


def test_digits_follow_the_interval():
    table = pd.DataFrame(
        {"mean": [2020.3, 3.04e-7, 30], "lower": [2019.98, 2.512e-7, 0.61], "upper": [2020.62, 3.5e-7, 120]}
    )
    expected = [["2020.30", "2019.98", "2020.62"], ["3.04e-07", "2.51e-07", "3.50e-07"], ["30", "0.6", "120"]]
    assert as_text(table).to_numpy().tolist() == expected


def test_independence_check_covers_every_pairing_and_ignores_the_class():
    rng = np.random.default_rng(0)
    y, shared = rng.integers(2, size=600), rng.normal(size=(3, 600))
    noisy = np.repeat(shared, 2, axis=0) + 0.5 * rng.normal(size=(6, 600))
    X = pd.DataFrame(
        {"n1": noisy[0], "n2": noisy[1] * (2 * y - 1), "n3": noisy[2], "c1": noisy[3] > 0, "c2": noisy[4] > 0}
    )
    X = X.assign(c3=np.digitize(noisy[5], [-1, 1]).astype(str), free1=rng.normal(5 * y), free2=rng.normal(5 * y))
    table = independence.pair_table(X, y, [name.startswith("c") for name in X])
    assert set(zip(table["first"][:3], table["second"][:3])) == {("n1", "n2"), ("n3", "c1"), ("c2", "c3")}
    assert table["strength"][3] < 0.15
    alone = independence.pair_table(X[["n1", "free1"]], y * 0, [False, False])
    assert alone["p"].item() == pytest.approx(stats.spearmanr(X["n1"], X["free1"]).pvalue, abs=0.01)


def test_feature_check_names_only_the_misfits():
    rng = np.random.default_rng(0)
    X = {
        "normal": rng.normal(size=500),
        "skewed": rng.lognormal(size=500),
        "poisson": rng.poisson(3, 500),
        "wild": rng.geometric(0.1, 500),
    }
    fit = NaiveBayes({"poisson": "count", "wild": "count"}, random_state=0).fit(X, np.arange(500) % 2)
    assert set(densities.feature_fit(fit).table.index) == {"skewed", "wild"}


@pytest.mark.parametrize(
    ("noise", "expected"),
    [("even", "even in size"), ("growing", "noise changes with x0"), ("heavy", "have heavy tails")],
)
def test_residual_check(noise, expected):
    rng, x = np.random.default_rng(0), np.linspace(0, 6, 120)
    errors = {"even": rng.normal(size=120), "growing": rng.normal(size=120) * x / 3, "heavy": rng.standard_t(2, 120)}[
        noise
    ]
    fit = GaussianProcess(textbook=True, random_state=0).fit(x[:, None], np.sin(2 * x) + 0.2 * errors)
    assert expected in residuals.residuals(fit).text


def test_suggested_points_keep_their_digits(wave):
    fit = GaussianProcess(method="map", random_state=0).fit(wave[["x"]] + 2000, wave["y"])
    shown = as_text(predictions.next_points(fit).table)["x"].astype(float)
    np.testing.assert_allclose(shown, fit.suggest(3)["x"], atol=0.01)


def test_priors_in_the_wrong_unit_are_caught(wave):
    fit = GaussianProcess(priors={"intercept": "Normal(0, 1)", "amplitude": "HalfNormal(1)"}, method="map")
    assert model.prior_predictive(fit.fit(wave[["x"]], wave["y"] + 1000)).verdict == "warn"


def test_default_priors_pass_their_own_check_with_many_classes():
    X, y = make_classification(300, 6, n_informative=5, n_redundant=0, n_classes=12, random_state=0)
    fit = NaiveBayes(random_state=0).fit(X, y)
    assert priors.prior_predictive(fit).verdict == "pass"
