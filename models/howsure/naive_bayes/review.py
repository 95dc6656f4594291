"""How a Naive Bayes fit is reported on and contrasted."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from howsure.core.errors import listed
from howsure.core.finding import Picture
from howsure.core.predictive import Predictive
from howsure.naive_bayes.blocks.base import LeftOut
from howsure.naive_bayes.checks import CHECKS
from howsure.naive_bayes.class_plots import separation
from howsure.naive_bayes.counting import split_rows
from howsure.naive_bayes.loo import unit_rows
from howsure.naive_bayes.prediction import ranking_rows
from howsure.naive_bayes.predictive import Classes
from howsure.naive_bayes.scores import class_scores, predicted_class
from howsure.review import BAYES, EXPLAINED, POINTS, Cases, Review
from howsure.tables.frames import UNSEEN

if TYPE_CHECKING:
    from howsure.naive_bayes.estimator import NaiveBayes


class ClassifierReview(Review["NaiveBayes"]):
    title, checks = "Naive Bayes", CHECKS
    why_rows_are_lost = "no label or a weight of zero"
    ways_to_include = {
        "looks like a row id": "--categorical NAME or --gaussian NAME",
        "looks like free text": "--text NAME",
    }
    side_by_side_note = "Each method's probability of the class that full Bayes predicts."

    @property
    def contrast_rows(self) -> int:
        return 3000 if self.fit.spec_.weights else 20_000

    @property
    def group(self) -> str | None:
        return self.fit.spec_.tally.group

    @property
    def model_words(self) -> str:
        plan = self.fit.spec_.plan
        if plan.is_chosen:
            return f"Naive Bayes, for which the fit chose {'; '.join(step.name for step in plan.steps if step.kept)}."
        if plan.is_weighted or plan.added:
            parts = ["weights on its evidence"] * plan.is_weighted + ["dependent columns"] * bool(plan.added)
            return f"Naive Bayes with {' and '.join(parts)}."
        return "Textbook Naive Bayes." + " Held-out rows asked for no amendment." * bool(plan.steps)

    def formulas(self) -> list[str]:
        spec, target = self.fit.spec_, self.fit.table_.target
        lines = [f"P({target} = c | x) ∝ class_share[c] × Πⱼ p(xⱼ | c){'^weight[j]' if spec.weights else ''}"]
        used, by_formula = {term for terms in spec.groups.values() for term in terms}, dict[str, list[str]]()
        for block in spec.blocks:
            by_formula.setdefault(block.formula, []).extend(term for term in block.terms if term in used)
        return lines + [f"xⱼ | c ~ {formula}, for {listed(terms, 6)}" for formula, terms in by_formula.items() if terms]

    def picture(self) -> Picture:
        caption = "Each row was predicted without having been seen. The further right, the surer of the right answer."
        return Picture(lambda: separation(self.fit.loo()), "Held-out probabilities of each row's true class", caption)

    @property
    def inputs_to_explain(self) -> list[str]:
        return [name for name in self.order if self.fit.table_.kinds[name] != "text"][:EXPLAINED]

    def score_words(self, scores: Mapping[str, float]) -> str:
        commonest = (weights := self.fit.spec_.tally.weights).max() / weights.sum()
        return f"an accuracy of {scores['accuracy']:.1%}, against {commonest:.1%} for always naming the commonest class"

    @property
    def shared_by_folds(self) -> str:
        return " Each fold chooses its own model, for all three methods." if self.fit.spec_.plan.steps else ""

    @property
    def why_map_is_the_same(self) -> str | None:
        if set(self.fit.table_.kinds.values()) - {"categorical"} or self.fit.spec_.plan.groups:
            return None
        return (
            "With only categorical features, MAP's and full Bayes' probabilities are identical: only the "
            "interval is new."
        )

    def some_rows(self, most: int = 1000) -> tuple[pd.DataFrame, np.ndarray]:
        """Held rows, each standing for one case and indexed by its row number from 1, and their classes."""
        tally, rows = self.fit.spec_.tally, unit_rows(self.fit.spec_, most)
        numbers = pd.Index(tally.marks["position"].to_numpy()[rows] + 1, name="row")
        return tally.sample.iloc[rows].set_axis(numbers), tally.marks["label"].to_numpy()[rows]

    @cached_property
    def order(self) -> list[str]:
        spec = self.fit.spec_
        frame, labels = self.some_rows(ranking_rows(spec))
        left_out = LeftOut(labels, np.full(len(labels), min(1, spec.tally.marks["weight"].min())))
        return self.fit._predictor().ranking(frame, left_out, np.ones(len(labels)))

    def held_cases(self) -> Cases:
        return Cases(*self.fit.training_rows())

    def all_cases(self, X: Any, y: Any, sample_weight: Any) -> Cases:
        frame, target, weights = split_rows(X, y, sample_weight)
        used = np.flatnonzero((self.outcomes(target) >= 0) & (weights > 0))
        return Cases(frame.iloc[used].set_axis(used), target.iloc[used].set_axis(used), weights[used])

    def refit(self, cases: Cases, **changes: Any) -> "NaiveBayes":
        return self.fit.refit(cases.X, cases.y, cases.weights, **changes)

    def outcomes(self, y: pd.Series) -> np.ndarray:
        return self.fit._codes(y, len(y))

    def unseen(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes == UNSEEN

    def strata(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes

    def digest(self, predictive: Predictive) -> np.ndarray:
        assert isinstance(predictive, Classes)
        return predictive.log_proba

    def scores(self, digest: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        return {name: value for name, value in class_scores(digest, outcomes, weights).items() if name != "log_loss"}

    def side_by_side(self, fits: Mapping[str, "NaiveBayes"], X: pd.DataFrame) -> pd.DataFrame:
        """The difference is in probability."""
        table = fits[BAYES].predict_table(X)
        best, own = predicted_class(table)
        points = {name: fits[name].predict_proba(X)[np.arange(len(X)), best] for name in POINTS}
        shown = own.rename(columns={"p": BAYES}).assign(**points, difference=np.abs(own["p"] - points["MAP"]))
        shown.insert(0, "prediction", table["prediction"])
        return shown
