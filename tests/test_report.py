"""The contrast, the checks and the page."""

import base64
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from conftest import bundled
from scipy import stats
from sklearn.datasets import make_classification

from howsure import GaussianProcess, NaiveBayes, plots, report
from howsure.core.wording import as_text, shortened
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
    assert not soup.find_all(["script", "link"]) and LABELS[0] in soup.text and len(soup.find_all("dt")) == 7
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


def test_the_page_opens_with_its_answers_and_suits_a_phone_and_a_printer(page, browser, tmp_path):
    (tmp_path / "page.html").write_text(page, encoding="utf-8")
    browser.set_viewport_size({"width": 375, "height": 700})
    browser.goto((tmp_path / "page.html").as_uri())
    assert browser.evaluate("document.documentElement.scrollWidth") == 375
    assert browser.evaluate("[...document.images].every(image => image.naturalWidth) && document.images.length > 8")
    assert browser.locator("header img").bounding_box()["width"] < 375
    priors = browser.locator(".formulas")
    assert not priors.is_visible()
    browser.set_viewport_size({"width": 1366, "height": 768})
    assert all(part.bounding_box()["y"] < 600 for part in browser.locator("header img, dt:has-text('How sure')").all())
    browser.emulate_media(media="print")
    assert browser.evaluate("document.querySelector('.formulas').checkVisibility()")


def test_only_a_section_that_warns_is_unfolded_and_exact_draws_have_no_traces(penguin_fit):
    result = complete(penguin_fit)
    sections = BeautifulSoup(result.to_html(), "html.parser").select("section > details")
    warned = {finding.section for finding in result.findings if finding.verdict == "warn"}
    assert [
        name for name in warned for each in sections if name in each.summary.text and not each.has_attr("open")
    ] == []
    assert sum(each.has_attr("open") for each in sections) == len(warned) > 0
    assert not result["convergence"].figures and "class_share" in penguin_fit._repr_html_()


def test_a_flat_prior_on_a_share_is_drawn_flat():
    fit = NaiveBayes(random_state=0).fit(bundled("sailing"), "Sail")
    assert {axis.get_xscale() for axis in plots.prior_posterior(fit).axes} == {"linear"}


def test_long_decimals_are_cut_and_an_explanation_shows_its_evidence():
    assert shortened("Normal(mu=2009.31, sigma=0.123456) x1.23456") == "Normal(mu=2009, sigma=0.1235) x1.23456"
    rows = {"text": ["win " + "cash" * 30, "see you"] * 3, "x": [0.1 + 0.2, 1, 0.5, 2, 0.4, 3]}
    shown = repr(NaiveBayes({"text": "text"}, random_state=0).fit(rows, ["spam", "ham"] * 3).explain(rows))
    assert "evidence" in shown and "0000000" not in shown and max(map(len, shown.splitlines())) < 110


@pytest.mark.slow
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
