"""What held-out log scores say about full Bayes against a point estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from howsure.core.wording import count, number

# All in nats.
_NEGLIGIBLE = 0.002  # per row; a smaller lead is not called one
_AS_GOOD = 0.02  # per row: 2% in probability. The whole margin of error must lie within this
_CATASTROPHE = 7.0  # one row was given over a thousand times less probability
_COLLAPSE = 0.1  # per row, from such rows alone
_CAP = 1.0  # on each row's gap, in the second look that no single row can decide


@dataclass
class Gap:
    """Full Bayes' log score minus a point estimate's, on the rows where both are finite."""

    gaps: np.ndarray
    weights: np.ndarray
    infinite_rows: float
    clusters: np.ndarray | None = None  # rows of one group or one forecast err together

    @classmethod
    def of(cls, ours: np.ndarray, theirs: np.ndarray, weights: np.ndarray, clusters: np.ndarray | None = None) -> "Gap":
        finite = np.isfinite(ours) & np.isfinite(theirs)
        own = None if clusters is None else pd.factorize(clusters[finite])[0]
        return cls(ours[finite] - theirs[finite], weights[finite], float(weights[np.isinf(theirs)].sum()), own)

    def _mean_and_se(self, gaps: np.ndarray) -> tuple[float, float]:
        weights = self.weights
        mean = np.average(gaps, weights=weights)
        variance = np.average((gaps - mean) ** 2, weights=weights) / max(weights.sum() - 1, len(weights) - 1)
        if self.clusters is not None and (count := self.clusters.max() + 1) > 1:
            sums = np.bincount(self.clusters, (gaps - mean) * weights) / weights.sum()
            variance = max(variance, sums @ sums * count / (count - 1))
        return mean, np.sqrt(variance)

    def figures(self) -> dict[str, float]:
        mean, se = self._mean_and_se(self.gaps) if len(self.gaps) > 1 else (np.nan, np.nan)
        return {"difference": mean, "se": se, "infinite_rows": self.infinite_rows}

    def reading(self, name: str) -> tuple[str, str]:
        """One of "better", "worse", "same" and "unknown", for full Bayes, and the sentence that says so."""
        if self.infinite_rows:
            return (
                "better",
                f"{name} gave probability 0 to {count(self.infinite_rows, 'held-out row')}: an infinite log loss.",
            )
        if len(self.gaps) < 2:
            return "unknown", f"Too few rows could be scored to compare full Bayes with {name}."
        mean, se = self._mean_and_se(self.gaps)
        outcome, winner, loser = ("better", "full Bayes", name) if mean > 0 else ("worse", name, "full Bayes")
        leads = np.sign(mean) * self.gaps
        # One catastrophic row raises the standard error as much as the mean, so it must be looked for by itself.
        if min(abs(mean), np.average(np.where(leads > _CATASTROPHE, leads, 0), weights=self.weights)) > _COLLAPSE:
            rows = count(self.weights[leads > _CATASTROPHE].sum(), "held-out row")
            return outcome, (
                f"{_capital(loser)} collapsed: it gave {rows} over a thousand times less probability than {winner} "
                f"did, and trails by {number(abs(mean))} in log score per row."
            )
        size = " \u00b1 ".join(number(value, max(se * 3, 0.01)) for value in (abs(mean), se))
        capped, capped_se = self._mean_and_se(leads.clip(-_CAP, _CAP))
        if abs(mean) > _NEGLIGIBLE and (abs(mean) > 2 * se or capped > max(2 * capped_se, _NEGLIGIBLE)):
            return outcome, f"{_capital(winner)} predicts better than {loser}, by {size} in log score per row."
        if (bound := abs(mean) + 2 * se) < _AS_GOOD:
            return (
                "same",
                f"{name} is as good: it is within {np.ceil(max(bound, 1e-3) * 1000) / 1000:g} in log score per row.",
            )
        lead = "trails" if mean > 0 else "leads"
        return "unknown", f"These rows cannot tell {name} from full Bayes: it {lead} by {size} in log score per row."


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def conclude(gaps: Mapping[str, Gap], why_map_is_the_same: str | None, failures: Sequence[str | None]) -> str:
    """`failures` has, for each fold, why full Bayes' chains failed there, if they did."""
    readings = {name: gap.reading(name) for name, gap in gaps.items()}
    if why_map_is_the_same and not gaps["MAP"].infinite_rows and np.abs(gaps["MAP"].gaps).max(initial=0) < 1e-10:
        readings["MAP"] = "same", why_map_is_the_same
    outcomes = {name: outcome for name, (outcome, _) in readings.items()}
    if outcomes["MAP"] == "better":
        opening = "Yes."
    elif outcomes["MLE"] == "better":
        opening = "Against MLE, yes." if outcomes["MAP"] == "unknown" else "Only against MLE."
    elif outcomes["MAP"] == "worse":
        opening = "No."
    else:
        opening = "These rows do not settle it." if "unknown" in outcomes.values() else "No, not for held-out scores."
    sentences = [opening, *(sentence for _, sentence in readings.values())]
    if failed := [problem for problem in failures if problem]:
        sentences.append(
            f"Full Bayes' score is rough: its chains did not converge in {len(failed)} of {len(failures)} "
            f"folds ({failed[0]})."
        )
    return " ".join(sentences)
