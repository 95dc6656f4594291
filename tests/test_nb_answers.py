"""Naive Bayes against textbooks, closed forms, scikit-learn and brute force."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
from conftest import TextbookBayes, bundled
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import entr, logsumexp
from sklearn.datasets import load_breast_cancer, load_wine, make_classification
from sklearn.metrics import confusion_matrix, log_loss, precision_score
from sklearn.naive_bayes import GaussianNB

from howsure import InputError, JointTable, Prior

FEATURES = {"visits": "count", "note": "text"}


def mixed_table(seed, rows=24):
    """Every family, with gaps, a level and some words that occur once, and a 0/1 column."""
    rng = np.random.default_rng(seed)
    y = np.resize(["a", "b", "c"], rows)
    shift = (y == "a") * 1.0
    X = pd.DataFrame(
        {
            "size": rng.normal(50 + 5 * shift, 4),
            "colour": np.r_[["rare"], rng.choice(["red", "green"], rows - 1)],
            "flag": np.r_[0, 0, 1, 1, rng.integers(2, size=rows - 4)].astype(float),
            "visits": rng.poisson(1 + 3 * shift).astype(float),
            "note": [" ".join([*rng.choice(["x", "y", "z"], 3), f"only{row}" * (row % 9 == 0)]) for row in range(rows)],
        }
    )
    gaps = rng.random(X.shape) < 0.1
    gaps[:6] = False
    return X.mask(gaps), y


def test_mitchell():
    fit = TextbookBayes(method="mle").fit(bundled("play_tennis"), "PlayTennis")
    day = {"Outlook": "Sunny", "Temperature": "Cool", "Humidity": "High", "Wind": "Strong"}
    assert fit.predict_table(day)["p[No]"].item() == pytest.approx(0.795417, abs=1e-6)


@pytest.mark.parametrize(("method", "expected"), [("map", 0.689759), ("sample", 0.611983)])
def test_manning(method, expected):
    texts = ["Chinese Beijing Chinese", "Chinese Chinese Shanghai", "Chinese Macao", "Tokyo Japan Chinese"]
    fit = TextbookBayes({"text": "text"}, priors={"class_share": {"yes": 0.75, "no": 0.25}}, method=method)
    fit.fit({"text": texts}, ["yes", "yes", "yes", "no"])
    assert fit.predict_proba({"text": "Chinese Chinese Chinese Tokyo Japan"})[0, 1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_mle_is_scikit_learns(load):
    X, y = load(return_X_y=True)
    expected = GaussianNB(var_smoothing=0).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(TextbookBayes(method="mle").fit(X, y).predict_proba(X), expected, atol=1e-6)


def test_gaussian_predictive_is_student_t(fruit):
    priors = {
        "mean": Prior("Normal", mu=160),
        "mean_strength": 0.5,
        "variance": Prior("InverseGamma", alpha=2, beta=90),
    }
    joint = []
    for _, x in fruit.groupby("kind")["weight"]:
        n, k = len(x), len(x) + 0.5
        beta = 90 + (n * x.var(ddof=0) + 0.5 * n / k * (x.mean() - 160) ** 2) / 2
        joint.append((n + 1) * stats.t.pdf(168, 4 + n, (80 + x.sum()) / k, np.sqrt(beta * (k + 1) / (k * (2 + n / 2)))))
    fit = TextbookBayes(priors=priors).fit(fruit[["weight"]], fruit["kind"])
    np.testing.assert_allclose(fit.predict_proba([[168]])[0], joint / np.sum(joint), rtol=1e-10)


def test_fixed_values_are_plugged_in(fruit):
    priors = {"variance": 100, "mean": Prior("Normal", mu=160, sigma=20), "class_share": [0.1, 0.9], "rate": 2}
    fit = TextbookBayes({"spots": "count"}, priors=priors, random_state=0).fit(
        fruit[["weight", "spots"]], fruit["kind"]
    )
    joint = []
    for share, (_, x) in zip([0.1, 0.9], fruit.groupby("kind")["weight"]):
        variance = 1 / (1 / 400 + len(x) / 100)
        joint.append(share * stats.norm.pdf(150, variance * (160 / 400 + x.sum() / 100), np.sqrt(100 + variance)))
    np.testing.assert_allclose(fit.predict_proba([[150, 3]])[0], joint / np.sum(joint), rtol=1e-9)
    assert fit.summary().loc["variance[pear, weight]", "mean"] == pytest.approx(100)
    assert (fit.draws_.route, fit.diagnose().verdict) == ("exact", "pass")


def test_closed_form_is_the_average_of_the_joint_over_draws():
    X, y = mixed_table(0)
    fit = TextbookBayes(FEATURES, draws=10_000, random_state=0).fit(X, y)
    draws, row = fit.idata_.posterior, X.iloc[1]
    joint = draws["class_share"] * draws["levels"].sel(level=[f"colour={row['colour']}", "flag=0"]).prod("level")
    joint = joint * draws["words"].sel(word=[f"note={word}" for word in row["note"].split()]).prod("word")
    joint = joint * stats.norm.pdf(row["size"], draws["mean"], np.sqrt(draws["variance"]))[..., 0]
    joint = (joint * stats.poisson.pmf(row["visits"], draws["rate"])[..., 0]).mean(("chain", "draw"))
    np.testing.assert_allclose(fit.predict_proba(X)[1], joint / joint.sum(), atol=0.01)


@pytest.mark.parametrize("method", ["sample", "map", "mle"])
@pytest.mark.parametrize("weighted", [False, True])
def test_leave_one_out_is_refitting(method, weighted):
    X, y = mixed_table(1)
    w = np.resize([1, 3, 0.5, 2], len(X)) if weighted else np.ones(len(X))
    fit = TextbookBayes(FEATURES, method=method).fit(X, y, w)
    expected = []
    for row in range(len(X)):
        rest = w - (np.arange(len(X)) == row) * np.minimum(w, 1)
        refit = TextbookBayes(FEATURES, method=method, priors=fit.priors_).fit(X, y, rest)
        expected.append(refit.log_predictive(X.iloc[[row]], y[[row]])[0])
    np.testing.assert_allclose(fit.loo().table["log_density"], expected, rtol=1e-8, atol=1e-10)


def test_loo_scores_and_arviz_groups(penguin_fit):
    loo = penguin_fit.loo()
    truth, predicted = loo.table["observed"], loo.table["prediction"]
    assert loo.log_loss == pytest.approx(log_loss(truth, loo.table.filter(like="p[")))
    np.testing.assert_array_equal(loo.confusion, confusion_matrix(truth, predicted))
    np.testing.assert_allclose(loo.per_class["precision"], precision_score(truth, predicted, average=None))
    assert loo.calibration["rows"].sum() == 344
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # one row has a high Pareto k
        assert az.loo(penguin_fit.to_arviz()).elpd == pytest.approx(loo.elpd, abs=0.7)


@given(st.integers(0, 1000), st.lists(st.integers(1, 23), max_size=4, unique=True))
def test_batches_and_row_order_change_nothing(seed, cuts):
    X, y = mixed_table(seed)
    whole, streamed = TextbookBayes(FEATURES).fit(X, y), TextbookBayes(FEATURES)
    for rows in np.split(np.random.default_rng(seed).permutation(len(X)), sorted(cuts)):
        streamed.partial_fit(X.iloc[rows], y[rows])
    assert streamed.table_.kinds == whole.table_.kinds
    np.testing.assert_allclose(streamed.predict_proba(X), whole.predict_proba(X), atol=1e-10)


@given(st.integers(0, 1000))
def test_weights_are_frequencies(seed):
    X, y = mixed_table(seed)
    w = np.r_[0, 1, 1, 1, np.random.default_rng(seed).integers(4, size=len(X) - 4)]
    counted = TextbookBayes(FEATURES).fit(X, y, w)
    repeated = TextbookBayes(FEATURES).fit(X.iloc[np.repeat(X.index, w)], np.repeat(y, w))
    np.testing.assert_allclose(counted.predict_proba(X), repeated.predict_proba(X), atol=1e-10)
    assert counted.loo().elpd == pytest.approx(repeated.loo().elpd)
    assert "rare" not in counted.spec_.tally.statistics["categorical"].by_column["colour"].levels


def test_intervals_and_entropy_come_from_the_draws(fruit):
    fit = TextbookBayes(ci_prob=0.8, random_state=0).fit(fruit[["colour"]], fruit["kind"])
    rng = np.random.default_rng(1)
    share, apple, pear = (rng.beta(*counts, 200_000) for counts in ((7, 5), (3, 6), (3, 4)))
    p = share * apple / (share * apple + (1 - share) * pear)
    row = fit.predict_table({"colour": "green"}).iloc[0]
    assert [row["lower[apple]"], row["upper[apple]"]] == pytest.approx(np.quantile(p, [0.1, 0.9]), abs=0.03)
    assert row["aleatoric"] == pytest.approx(np.mean(entr(p) + entr(1 - p)), abs=0.015)
    assert row["aleatoric"] + row["epistemic"] == pytest.approx(entr(p.mean()) + entr(1 - p.mean()), abs=0.005)


def test_large_vocabulary_is_drawn_on_demand_and_rightly():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{j}" for j in rng.integers(300 + 100 * (row % 2), size=30)) for row in range(60)]
    fit = TextbookBayes({"t": "text"}, priors={"class_share": [0.5, 0.5]}, random_state=0).fit(
        {"t": texts}, np.arange(60) % 2
    )
    assert list(fit.draws_.values) == ["class_share"]
    new = pd.DataFrame({"t": ["w5", "w7 w350 w100"]})
    table, counts = fit.predict_table(new), fit.spec_.tally.statistics["text"].by_column["t"]
    a, b = (
        rng.beta(c[counts.levels.index("w5")] + 1, (c + 1).sum() - c[counts.levels.index("w5")] - 1, 100_000)
        for c in counts.counts
    )
    assert table.loc[0, ["lower[0]", "upper[0]"]].tolist() == pytest.approx(
        np.quantile(a / (a + b), [0.025, 0.975]), abs=0.04
    )
    pd.testing.assert_frame_equal(fit.predict_table(new.iloc[[1]]), table.iloc[[1]])


def test_words_stay_whole_in_any_script():
    fit = TextbookBayes({"t": "text"}).fit({"t": ["हिन्दी भाषा", "Größe, don\u2019t ПРИВЕТ", "สวัสดี 東京 a"]}, [0, 1, 1])
    assert set(fit.spec_.tally.statistics["text"].by_column["t"].levels) == {
        "हिन्दी",
        "भाषा",
        "grösse",
        "don't",
        "привет",
        "สวัสดี",
        "東京",
        "a",
    }


def test_a_calibrated_explanation_is_each_columns_evidence_times_its_weight():
    X, y = mixed_table(2, 45)
    fit = TextbookBayes(FEATURES, calibrate=True, random_state=0).fit(X, y)
    table, weights = fit.explain(X, 3, ["c", "a"]).table["evidence"], fit.summary()["mean"]
    for name in X:  # the classes are equally common, so a fit to one column has just its evidence
        alone = (
            TextbookBayes({name: FEATURES[name]} if name in FEATURES else None)
            .fit(X[[name]], y)
            .predict_log_proba(X)[3]
        )
        assert table.filter(regex=f"^{name}").sum() == pytest.approx(
            (alone[2] - alone[0]) * weights[f"weight[{name}]"], rel=0.2
        )
    assert abs(table["(remainder)"]) < 0.2 * table.abs().sum()


@pytest.mark.parametrize("options", [{}, {"method": "map"}])
def test_explanation_adds_up(options):
    X, y = mixed_table(2, 45)
    fit = TextbookBayes(FEATURES, random_state=0, **options).fit(X, y)
    result, log_proba = fit.explain(X, 3, ["c", "a"]), fit.predict_log_proba(X)[3]
    assert result.table["evidence"].sum() == pytest.approx(log_proba[2] - log_proba[0]) == result.log_odds
    assert "(remainder)" not in result.table.index
    assert fit.explain(X, 3).classes[0] == fit.predict(X)[3]
    assert logsumexp(log_proba) == pytest.approx(0, abs=1e-12)


def test_calibration_undoes_repeated_columns():
    X, y = make_classification(
        2400, 2, n_informative=2, n_redundant=0, n_clusters_per_class=1, class_sep=0.5, random_state=0
    )
    copies = X[:, [0, 0, 0, 0, 1, 1, 1, 1, 1, 1]]
    fit = TextbookBayes(calibrate=True, random_state=0).fit(copies[:400], y[:400])
    once, plain = (
        TextbookBayes().fit(data[:400], y[:400]).log_predictive(data[400:], y[400:]).mean() for data in (X, copies)
    )
    assert plain < once - 0.1 and fit.log_predictive(copies[400:], y[400:]).mean() > once - 0.01
    assert fit.diagnose().verdict == "pass" and -fit.loo().log_loss == pytest.approx(once, abs=0.08)


def census():
    table = pd.MultiIndex.from_product([[0, 1]] * 3, names=["M", "H", "R"]).to_frame(index=False)
    return table.assign(p=[0.253, 0.024, 0.042, 0.012, 0.331, 0.097, 0.134, 0.106])


def test_joint_table_beside_the_naive_answer():
    table = JointTable.from_probabilities(census(), "p")
    answers = pd.DataFrame([table.query("R", {"M": m, "H": h}).loc["1"] for m in (0, 1) for h in (0, 1)])
    assert answers["probability"].tolist() == pytest.approx([0.087, 0.222, 0.227, 0.442], abs=6e-4)
    assert answers["naive"].tolist() == pytest.approx([0.074, 0.206, 0.223, 0.482], abs=6e-4)
    assert "lower" not in answers and table.parameter_counts("R") == {"joint": 7, "naive": 5}


def test_joint_table_posterior_from_rows_or_counts():
    counts = census().assign(p=[5, 0, 2, 1, 3, 4, 0, 6])
    rows = counts.iloc[np.repeat(counts.index, counts["p"])].drop(columns="p")
    answer = JointTable.from_rows(rows).query("R", {"M": 1})
    pd.testing.assert_frame_equal(answer, JointTable.from_counts(counts, "p").query("R", {"M": 1}))
    assert answer.loc["1", ["lower", "upper"]].tolist() == pytest.approx(stats.beta.ppf([0.025, 0.975], 12, 5))
    assert JointTable.from_rows(rows).query(["R", "M"]).loc[("1", "0"), "probability"] == pytest.approx(1 / 21)


def test_joint_table_refuses_what_it_cannot_hold():
    with pytest.raises(InputError, match="16,777,216"):
        JointTable.from_rows(np.eye(24))
