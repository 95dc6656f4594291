"""Every check warns where it should and passes where it should, and its advice can be followed."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, Textbook, bundled, hard

from howsure import NaiveBayes, report

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def regression(target="normal", rows=100, **options):
    rng, x = np.random.default_rng(0), np.linspace(0, 6, rows)
    curve, noise = np.sin(2 * x), rng.normal(size=rows)
    y = {
        "normal": curve + 0.2 * noise,
        "binary": np.where(curve + noise > 0, 1.0, 0.0),
        "poisson": rng.poisson(np.exp(1 + curve / 2)),
        "log-normal": np.exp(curve + noise),
        "cauchy": curve + 0.2 * rng.standard_cauchy(rows),
        "growing noise": curve + noise * x / 10,
        "only noise": noise,
        "far away": curve + 1000,
    }[target]
    X = pd.DataFrame({"x": x, "sd": 0.01}) if "known_noise" in options else pd.DataFrame({"x": x})
    return Textbook(**{"random_state": 0, "method": "map"} | options).fit(X, y)


def classification(columns, rows=400, **options):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    a, b = rng.normal(y), rng.normal(y)
    made = {"a": a, "b": b, "noise": rng.normal(size=rows), "skewed": np.exp(1.5 * a), "far away": a + 1000}
    made |= {f"copy {j}": a + rng.normal(0, 0.1, rows) for j in range(4)}
    made |= {"remark": [f"seen near the nest number {row}" for row in range(rows)], "wild": rng.geometric(0.1, rows)}
    return NaiveBayes(random_state=0, **options).fit(pd.DataFrame(made)[columns], y)


def fine_detail():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 5000)
    y = np.sin(x / 8) + 0.3 * np.sin(12 * x) + rng.normal(0, 0.3, 5000)
    return Textbook(method="map", priors={"lengthscale": 10}, random_state=0).fit({"x": x}, y)


def too_few_bases():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("howsure.gp.sizing.RANKS", (3,))
        return regression(approximation="inducing")


COPIES = ["a", "copy 0", "copy 1", "copy 2", "copy 3"]
FITS = {
    "sound GP": lambda: regression(method="sample", approximation="hsgp"),
    "sound classifier": lambda: classification(["a", "b"]),
    **{
        name: lambda name=name: regression(name)
        for name in ("binary", "poisson", "log-normal", "cauchy", "growing noise")
    },
    "flat": lambda: regression("only noise", method="sample", rows=40),
    "flat MLE": lambda: regression("only noise", method="mle", priors={"lengthscale": 50}),
    "short run": lambda: regression(method="sample", draws=20),
    "wrong units": lambda: regression("far away", priors={"intercept": "Normal(0, 1)", "amplitude": "HalfNormal(1)"}),
    "three rows": lambda: regression(method="sample", rows=3),
    "gaps": lambda: Textbook(method="map").fit(hard("gp_wave").assign(z=[1, 2, 3, None, None] * 5), "y"),
    "sentinel": lambda: Textbook(method="map", random_state=0).fit(hard("sentinel_input", keep=[999999]), "y"),
    "fine detail": fine_detail,
    "hardly more rows than bends": lambda: regression(
        "cauchy", rows=20, method="sample", observation="student", approximation="inducing", chains=2, draws=200
    ),
    "too few bases": too_few_bases,
    "copied columns": lambda: classification(COPIES, textbook=True),
    "no signal": lambda: classification(["noise"]),
    "skewed feature": lambda: classification(["skewed"], textbook=True),
    "free text": lambda: classification(["a", "remark"]),
    "classifier's units": lambda: classification(["far away"], priors={"mean": "Normal(mu=0)", "variance": 1}),
    "six rows": lambda: NaiveBayes(random_state=0).fit(bundled("play_tennis")[:6], "PlayTennis"),
}
WARNINGS = [
    *(("posterior predictive", name) for name in ("binary", "poisson", "log-normal", "cauchy")),
    ("residuals", "growing noise"),
    ("residuals", "cauchy"),
    ("calibration", "cauchy"),
    ("held-out performance", "flat"),
    ("point estimate", "flat MLE"),
    ("convergence", "short run"),
    ("prior predictive", "wrong units"),
    ("sensitivity of predictions", "three rows"),
    ("empty inputs", "gaps"),
    ("two values", "binary"),
    ("likelihood approximation", "hardly more rows than bends"),
    ("far cells", "sentinel"),
    ("neighbouring residuals", "fine detail"),
    ("approximation", "too few bases"),
    ("independence", "copied columns"),
    ("calibration", "copied columns"),
    ("held-out performance", "no signal"),
    ("feature densities", "skewed feature"),
    ("columns left out", "free text"),
    ("prior predictive", "classifier's units"),
    ("sensitivity of predictions", "six rows"),
]


@cache
def checked(name):
    return report(FITS[name](), full=False)


@pytest.mark.parametrize(("check", "fit"), WARNINGS)
def test_the_check_warns(check, fit):
    finding = checked(fit)[check]
    assert finding.verdict in ("warn", "fail") and finding.advice and "could not run" not in finding.text


@pytest.mark.parametrize("fit", ["sound GP", "sound classifier"])
def test_a_sound_fit_passes_every_check_and_each_has_a_warning_above(fit):
    from howsure.reporting import data_checks, posterior_checks

    result = checked(fit)
    assert [finding for finding in result.findings if finding.verdict not in ("pass", "info")] == []
    own = {check for check, name in WARNINGS if type(checked(name).fit) is type(result.fit)}
    assert {check.name for check in result.fit._review.checks if not check.only_informs} - {
        "choices",
        "discounted rows",
        "groups",  # warns in test_groups.py
        "new groups",
    } <= own
    shared = {check.name for check in (*data_checks.CHECKS, *posterior_checks.CHECKS) if not check.only_informs}
    assert shared - {"data"} <= {check for check, _ in WARNINGS}


def test_the_default_classifier_mends_what_the_textbook_one_is_warned_of():
    result = report(classification([*COPIES, "skewed"]), full=False)
    assert result.verdict == "pass" and "one weight on all the evidence" in result["choices"].text
    assert result["independence"].verdict == result["feature densities"].verdict == "info"


def test_a_quick_report_has_the_verdict_of_a_full_one(run, tmp_path):
    options = ["classify", ROOT / "data" / "penguins.csv", "--target", "species", "--textbook", "--out"]
    assert run(*options, "full").exit_code == 0
    quick = run(*options, "quick", "--no-report").stdout
    warned = [
        [
            finding
            for finding in json.loads((tmp_path / name / "summary.json").read_text())["findings"]
            if finding["advice"]
        ]
        for name in ("full", "quick")
    ]
    assert "Verdict: warn" in quick and warned[0] == warned[1] != []
    assert "contrast" in quick.partition("were not run")[2]


def test_one_far_cell_sets_no_prior_and_is_named():
    result, clean = checked("sentinel"), Textbook(method="map").fit(hard("sentinel_input", keep=[999999])[1:], "y")
    assert "a has 999999 in row 1" in result["far cells"].text
    assert result.fit.priors_["lengthscale[a]"]["mu"] == pytest.approx(clean.priors_["lengthscale[a]"]["mu"], abs=0.02)
    assert result.fit.summary().loc["noise", "mean"] == pytest.approx(0.3, abs=0.08)
    labelled = hard("sentinel_input", keep=[999999]).assign(y=lambda table: table["y"] > 3)
    assert "a has 999999 in row 1" in report(NaiveBayes().fit(labelled, "y"), full=False)["far cells"].text


def test_copied_rows_count_once_and_this_is_said():
    fit = Textbook(random_state=0).fit(hard("copied_rows"), "y")
    assert fit.summary().loc["noise", "mean"] == pytest.approx(0.3, abs=0.08) and fit.loo().rmse > 0.25
    assert "6 copied rows" in report(fit, full=False)["data"].text
    twice, once = (Textbook(random_state=0).fit(hard(f"table_pasted_{name}"), "y") for name in ("twice", "once"))
    pd.testing.assert_frame_equal(twice.summary(), once.summary())


@pytest.mark.parametrize("unit", [1, 0.45359237, 1e-7])
@pytest.mark.parametrize("kind", ["rounded", "many repeats", "zeros"])
@pytest.mark.parametrize("seed", range(3))
def test_real_repeats_stay(kind, unit, seed):
    rng = np.random.default_rng(seed)
    x = np.repeat(np.arange(4.0), 150) if kind == "many repeats" else np.repeat(np.arange(20.0), 4)
    y = x + rng.normal(size=len(x))
    y = {"rounded": (2 * y).round() / 2, "many repeats": y.round(2), "zeros": np.maximum(y - 5, 0)}[kind] * unit
    assert pd.DataFrame({"x": x, "y": y}).duplicated().any()
    assert Textbook(method="map").fit(x[:, None], y).table_.rows_used == len(y)


@pytest.mark.parametrize(
    ("make", "in_force"),
    [
        (lambda: classification(["noise"], calibrate=True), "--calibrate"),
        (lambda: regression("cauchy", kernel="matern32"), "--kernel matern32"),
        (lambda: regression("growing noise", known_noise="sd"), "--known-noise"),
        (lambda: regression("cauchy", known_noise="sd"), "--known-noise"),
        (lambda: classification(["wild"], features={"wild": "count"}), "--count"),
        (
            lambda: Textbook(method="map").fit({"x": np.arange(40.0)}, np.r_[np.sin(np.arange(39)), 1e9]),
            "leave them out",
        ),
    ],
)
def test_advice_is_never_already_in_force(make, in_force):
    advice = [finding.advice for finding in report(make(), full=False).findings if finding.advice]
    assert advice and not [text for text in advice if in_force in text]


def test_other_rows_are_told_from_the_training_table():
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    for labels in (y, y.astype(str)):
        fit = NaiveBayes(random_state=0).fit(X[::2], labels[::2])
        accuracy = np.mean(fit.predict(X[1::2]) == labels[1::2])
        assert f"accuracy {accuracy:.1%}" in report(fit, X[1::2], y[1::2], full=False)["other rows"].text
    assert "other rows" not in [finding.name for finding in report(fit, X[148::-2], y[148::-2], full=False).findings]
    assert report(fit, X[1::2], y[1::2] + 1, full=False)["other rows"].verdict == "warn"
