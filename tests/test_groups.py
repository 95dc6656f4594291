"""Repeated measures: a mixed model's closed form, and scores that leave out whole groups."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, hard

from howsure import GaussianProcess, InputError, NaiveBayes, load, report
from howsure.core.splits import by_groups
from howsure.naive_bayes.weights import training_evidence
from howsure.tables.groups import looks_like_groups

MAP = {"random_state": 0, "method": "map"}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:A point estimate")


def visits(subjects=12, days=6):
    rng = np.random.default_rng(0)
    who, day = np.repeat(np.arange(subjects), days), np.tile(np.arange(days), subjects)
    y = rng.normal(0, 8, subjects)[who] + rng.normal(3, 1.5, subjects)[who] * day + rng.normal(size=len(day))
    return pd.DataFrame({"Subject": 300 + 7 * who, "day": day, "y": y})


def test_offsets_and_slopes_are_a_mixed_models_for_known_and_new_groups():
    table, new = visits(), pd.DataFrame({"Subject": [307, 1], "day": [8, 8]})
    kernel = "linear(lengthscale=1, amplitude=4) + group(amplitude=8) + linear(lengthscale=1, amplitude=1.5) * group"
    fit = GaussianProcess(kernel, "zero", group="Subject", priors={"noise": 1}).fit(table, "y")
    both = pd.concat([table, new])
    day, same = both["day"].to_numpy() - 2.5, np.equal.outer(*[both["Subject"].to_numpy()] * 2)
    K = np.outer(day, day) * (16 + 2.25 * same) + 64 * same + np.eye(74)
    gain = np.linalg.solve(K[:72, :72], K[:72, 72:]).T
    found = fit.predict_table(new)
    np.testing.assert_allclose(found["mean"], gain @ table["y"], rtol=1e-6)
    np.testing.assert_allclose(found["obs_sd"] ** 2, np.diag(K[72:, 72:] - gain @ K[:72, 72:]), rtol=1e-6)
    assert "a new group of Subject" in found["note"][1] and fit.predict({"day": 8}) == pytest.approx(found["mean"][1])


@pytest.mark.parametrize("shape", [(12, 6), (70, 9)])
def test_a_gp_scores_new_groups_apart_from_new_rows(shape, tmp_path):
    fit = GaussianProcess(group="Subject", observation="normal", **MAP).fit(visits(*shape), "y")
    assert any("each group" in step for step in fit.choices_.query("kept")["step"])
    assert fit.loo(groups=False).rmse < 2 < 7 < fit.loo().rmse and fit.loo().coverage > 0.8
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(load(tmp_path).sample_y(visits()[:9], 2), fit.sample_y(visits()[:9], 2))
    assert set(fit.suggest(2)["Subject"]) <= set(visits(*shape)["Subject"].astype(str))


@pytest.mark.parametrize(("options", "reading"), [({}, "labels"), ({"textbook": True}, "a measurement")])
def test_a_numbered_subject_gets_a_finding(options, reading):
    finding = report(GaussianProcess(**options, **MAP).fit(visits(), "y"), full=False)["groups"]
    assert (
        finding.verdict == "warn" and f"took it for {reading}" in finding.text and "--group Subject" in finding.advice
    )


def test_nothing_carries_over_to_a_new_subject(run):
    source = ROOT / "tests" / "inputs" / "subjects.csv"
    assert "subject looks like a group" in run("classify", source, "--target", "group", "--no-report").stdout
    run("classify", source, "--target", "group", "--group", "subject", "--no-report", "--out", "by")
    with open("by/summary.json") as file:
        facts = json.load(file)
    assert facts["loo"]["leaves_out"] == "groups" and facts["loo"]["accuracy"] < 0.6
    assert 0.68 < facts["loo"]["log_loss"] < 0.85 and facts["verdict"] == "warn"
    fit = load("by")
    assert fit.loo(groups=False).accuracy > 0.9 and fit.loo().accuracy == facts["loo"]["accuracy"]
    assert np.abs(fit.predict_proba(hard("subjects").drop(columns="subject")) - 0.5).mean() < 0.25


def test_what_does_carry_over_is_still_learned():
    rng = np.random.default_rng(0)
    who, label = np.repeat(np.arange(240), 5), np.repeat(np.arange(240) % 2, 5)
    X = pd.DataFrame(rng.normal(size=(240, 5))[who] + rng.normal(0, 0.2, (1200, 5)), columns=list("abcde"))
    X = X.assign(a=X["a"] + 2 * label, site=who)
    fit = NaiveBayes(group="site", random_state=0).fit(X[:300], label[:300])
    best = np.logaddexp(0, -(2 * label - 1) * 2 * (X["a"] - 1) / 1.04)[300:].mean()
    assert -fit.log_predictive(X[300:], label[300:]).mean() < best + 0.08


def test_the_weights_meet_evidence_that_has_not_counted_the_rows_group():
    table = hard("subjects").query("subject < 's05'")
    fit = NaiveBayes(textbook=True, calibrate=True, group="subject", **MAP).fit(table, "group")
    seen = np.sort(np.diff(training_evidence(fit._predictor()).evidence.sum(axis=2))[:, 0])
    odds = []
    for _, own in table.groupby("subject"):
        others = table.drop(index=own.index).drop(columns="subject")
        priors = {name: prior for name, prior in fit.priors_.items() if name.startswith(("mean", "variance"))}
        rest = NaiveBayes(priors=priors | {"class_share": [0.5, 0.5]}, **MAP).fit(others, "group")
        odds += list(np.diff(rest.predict_log_proba(own))[:, 0])
    np.testing.assert_allclose(seen, np.sort(odds), rtol=1e-6)


@pytest.mark.parametrize("model", [GaussianProcess, NaiveBayes])
@pytest.mark.parametrize(("cells", "cause"), [(["a", "b", None] * 2, "needs its group"), (["a"] * 6, "one value")])
def test_a_useless_group_is_refused(model, cells, cause):
    with pytest.raises(InputError, match=cause):
        model(group="g").fit({"g": cells, "x": [1.5, 2, 4, 3, 7, 6]}, [0, 1, 0, 1, 1, 0])


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_whole_in_any_order_of_the_rows(seed):
    rng = np.random.default_rng(seed)
    groups, strata, order = (
        pd.Series(rng.integers(rng.integers(3, 30), size=80)),
        rng.integers(3, size=80),
        rng.permutation(80),
    )
    held = np.array(by_groups(np.ones(80), strata, 5, groups).parts)[:, 1]
    assert (held.sum(axis=0) == 1).all() and pd.Series(held.argmax(axis=0)).groupby(groups).nunique().max() == 1
    assert (np.array(by_groups(np.ones(80), strata[order], 5, groups[order]).parts)[:, 1] == held[:, order]).all()


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("PatientID", range(10), True),
        ("who", [f"p{j}" for j in range(10)], True),
        ("clinic", list("abcde"), True),
        ("school", range(8, 18), False),
        ("site", np.arange(10) / 4, False),
        ("lipid", range(10), False),
        ("colour", list("abcdefghij"), False),
    ],
)
def test_which_columns_look_like_groups(name, values, expected):
    assert looks_like_groups(pd.Series(list(values) * 3, name=name)) is expected
