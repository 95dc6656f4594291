"""The contrast of full Bayes with MAP and MLE."""

import numpy as np
import pytest
from conftest import bundled, hard
from sklearn.datasets import load_diabetes, make_classification
from sklearn.linear_model import LogisticRegression

from howsure import GaussianProcess, NaiveBayes, contrast


def test_a_collapse_is_called_one():
    result = contrast(GaussianProcess(random_state=0), hard("eight_eruptions"), "waiting")
    assert result.differences.loc["MLE", "difference"] > 1000
    assert "MLE collapsed" in result.conclusion and "MLE is as good" not in result.conclusion


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        (np.resize([0.2, 0.0], 100), "Full Bayes predicts better than MAP"),
        (np.resize([-0.2, 0.0], 100), "MAP predicts better than full Bayes"),
        (np.resize([0.011, -0.01], 100), "MAP is as good"),
        (np.resize([0.5, -0.44], 100), "cannot tell MAP from full Bayes"),
        (np.r_[np.zeros(7), 1e8], "MAP collapsed"),
        (np.r_[np.zeros(7), -50], "Full Bayes collapsed"),
        (np.r_[np.zeros(7), 3], "cannot tell"),
        (np.r_[np.full(99, 0.02), 6], "Full Bayes predicts better than MAP"),
    ],
)
def test_the_conclusion_follows_the_numbers(gaps, expected):
    from howsure.reporting.conclusion import Gap

    assert expected in Gap.of(gaps, np.zeros(len(gaps)), np.ones(len(gaps))).reading("MAP")[1]


@pytest.mark.parametrize(
    "lead, opening", [([0.2, 0.0], "Yes."), ([-0.2, 0.0], "No."), ([0.5, -0.44], "These rows do not settle it.")]
)
def test_the_conclusion_opens_with_its_answer(lead, opening):
    from howsure.reporting.conclusion import Gap, conclude

    gaps = {"MAP": lead, "MLE": [0.5, -0.44]}
    gaps = {name: Gap.of(np.resize(gap, 100), np.zeros(100), np.ones(100)) for name, gap in gaps.items()}
    assert conclude(gaps, None, []).startswith(opening)


def test_calibrations_gain_is_not_credited_to_bayes():
    X, y = make_classification(400, 2, n_informative=2, n_redundant=0, class_sep=0.5, random_state=0)
    result = contrast(NaiveBayes(calibrate=True, random_state=0), X[:, [0, 0, 0, 0, 1, 1, 1, 1]], y)
    assert all(fit.calibrate for fit in result.fits.values())
    assert abs(result.differences.loc["MLE", "difference"]) < 0.02


def test_weights_by_maximum_likelihood_are_logistic_regression():
    X, y = make_classification(300, 3, n_informative=3, n_redundant=0, n_clusters_per_class=1, random_state=1)
    X, y = (np.r_[values[y == 0][:140], values[y == 1][:140]] for values in (X, y))
    held_out = [np.log(NaiveBayes(method="mle").fit(X[:, [j]], y).loo().table[["p[0]", "p[1]"]]) for j in range(3)]
    own_share = np.where(y == 1, 1, -1) * np.log(139 / 140)
    evidence = np.column_stack([each["p[1]"] - each["p[0]"] - own_share for each in held_out])
    logistic = LogisticRegression(alpha=0, fit_intercept=False, tol=1e-10)
    assert logistic.fit(evidence, y).coef_[0, 2] < 0  # a weight cannot be, so this one stops at 0
    expected = [*logistic.fit(evidence[:, :2], y).coef_[0], 0]
    found = NaiveBayes(calibrate=True, method="mle").fit(X, y).summary().filter(regex=r"^weight\[", axis=0)["mean"]
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.slow
def test_folds_that_do_not_converge_are_run_again_or_named(monkeypatch):
    X, y = (values[:40] for values in load_diabetes(return_X_y=True))
    runs, refit = [], GaussianProcess._refit

    def recorded(self, *arguments, **options):
        runs.append(refit(self, *arguments, **options))
        return runs[-1]

    monkeypatch.setattr(GaussianProcess, "_refit", recorded)
    monkeypatch.setattr("howsure.review.Review.fold_draws", lambda self, rows: 20)
    model = GaussianProcess(random_state=0)
    assert "did not converge" not in contrast(model, X[:, [2, 8]], y, folds=2).conclusion
    assert [fit.diagnose().verdict for fit in runs if fit.method == "sample"] == ["fail", "pass"] * 2
    monkeypatch.setattr("howsure.reporting.contrast._RERUN_ROWS", 0)
    assert "did not converge in 2 of 2 folds" in contrast(model, X[:, [2, 8]], y, folds=2).conclusion


def test_contrast_on_categories_counts_infinite_losses():
    result = contrast(NaiveBayes(random_state=0), bundled("sailing"), "Sail")
    assert "identical: only the interval is new" in result.conclusion
    assert result.scores.loc["MLE", "log_score"] == -np.inf and result.scores.loc["MLE", "infinite_losses"] >= 1


def test_contrast_is_plain_refitting(wave):
    """With as many folds as rows, each score must be that of separate fits that never saw the row."""
    table = wave[::3]
    result = contrast(GaussianProcess(random_state=0), table, "y", folds=len(table))
    fits = [GaussianProcess(method="map", random_state=0).fit(table.drop(row), "y") for row in table.index]
    terms = [fit.log_predictive(table.loc[[row]], table["y"][[row]])[0] for fit, row in zip(fits, table.index)]
    assert result.scores.loc["MAP", "log_score"] == pytest.approx(np.mean(terms), abs=1e-4)
    gap = result.scores.loc["full Bayes", "log_score"] - np.mean(terms)
    assert (
        result.differences.loc["MAP", "difference"] == pytest.approx(gap, abs=1e-4)
        and result.differences.loc["MAP", "se"] > 0
    )
    assert {"full Bayes", "MAP", "MLE"} <= set(result.parameters) & set(result.largest(2))


def test_folds_split_counts():
    from howsure.core.splits import by_rows

    weights = np.array([7, 1, 0.5, 100])
    parts = np.array(by_rows(weights, np.array([0, 0, 1, 1]), 5, np.random.default_rng(0)).parts)[:, 1]
    np.testing.assert_allclose(parts.sum(axis=0), weights)
    assert set(parts[:, 0]) == {1, 2} and set(parts[:, 3]) == {20}
