"""The model and its priors: what they are, whether they suit the data, and how much they decide."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from howsure.core.errors import listed
from howsure.core.finding import Finding, Picture, judged
from howsure.core.priors import Prior
from howsure.core.streams import Stream
from howsure.core.wording import count, in_order, number
from howsure.figures import posterior as figures
from howsure.naive_bayes.prediction import Predictor

if TYPE_CHECKING:
    from howsure.naive_bayes.estimator import NaiveBayes

_MOVED = 0.04  # the mean change in a probability that a reader would notice


def model(fit: "NaiveBayes") -> Finding:
    spec = fit.spec_
    kinds = pd.Series(list(spec.kinds.values()), dtype=object).value_counts()
    sizes = listed(
        (
            f"{spec.classes[k]} ({number(spec.tally.weights[k])})"
            for k in np.argsort(-spec.tally.weights, kind="stable")
        ),
        8,
    )
    text = (
        f"Naive Bayes for {count(len(spec.classes), 'class')}: {sizes}. Its features are "
        f"{listed(f'{n} {kind}' for kind, n in kinds.items()) or 'none'}. "
    )
    if spec.plan.groups is None:
        text += "It takes them to be independent within a class, and an empty cell costs only that cell."
    else:
        used = [term for members in spec.groups.values() for term in members]
        text += f"A row's log evidence is the sum of {count(len(used), 'term')}: {listed(used, 12)}."
        read = {column for term in used for column in spec.terms[term]}
        if unread := [name for name in spec.kinds if name not in read]:
            text += f" Beside those, these features added nothing, and are not used: {listed(unread, 12)}."
    if spec.weights is not None:
        text += " A second stage weighs the evidence by temperature \u00d7 relative_weight."
    if fit.settings_.method == "mle":
        return Finding("model", "info", text + " Maximum likelihood uses no priors.", formulas=fit._review.formulas())
    return Finding(
        "model",
        "info",
        text,
        table=in_order(fit._review.priors_to_read(), fit._review.order),
        formulas=fit._review.formulas(),
        table_note="Replace a prior with --prior. That leaves the rest of the model as in the textbook.",
    )


def prior_predictive(fit: "NaiveBayes") -> Finding | None:
    """Compare a summary of each feature with the same summary of tables simulated from the priors."""
    if fit.settings_.method == "mle":
        return None
    rng, prior = (
        fit.settings_.rng(Stream.PRIOR_CHECK),
        {name: values[0] for name, values in fit.prior_draws_.values.items()},
    )
    summaries = [summary for block in fit.spec_.factors for summary in block.prior_summaries(prior, rng)]
    if not summaries:
        return None
    odd = [s for s in summaries if s.is_judged and not s.simulated.min() <= s.real <= s.simulated.max()]

    def draw() -> Any:
        rank = {name: position for position, name in enumerate(["", *fit._review.order])}
        shown = list({s.title: s for s in (*odd, *sorted(summaries, key=lambda s: rank[s.column]))}.values())[:6]
        return figures.histograms({s.title: {"prior": s.simulated} for s in shown}, {s.title: s.real for s in shown})

    caption = (
        "Grey: a summary of 1,000 tables simulated from the priors alone. The line is the real table's, "
        "and should fall within the grey."
    )
    text = "No numeric feature's mean, or sd within classes, is a surprise to the priors."
    if odd:
        text = f"The priors make these very unlikely: {listed((summary.title for summary in odd), 5)}."
    picture = Picture(draw, "Simulated summaries and the real ones", caption)
    return judged("prior predictive", not odd, text, fit._review.conflict_advice, figures=[picture])


def prediction_sensitivity(fit: "NaiveBayes") -> Finding | None:
    """Refit with weaker and stronger priors. Power-scaling cannot move a flat Dirichlet, where priors matter most."""
    if fit.settings_.method == "mle" or not fit.spec_.is_conjugate:
        return None

    def scaled(name: str, spec: Any, factor: float) -> Any:
        if not isinstance(spec, Prior):
            return spec * factor if name.startswith("mean_strength") else spec
        if spec.name == "Dirichlet":
            a = spec["a"]
            return Prior(
                "Dirichlet",
                a={k: v * factor for k, v in a.items()} if isinstance(a, dict) else np.multiply(a, factor).tolist(),
            )
        return (
            Prior(spec.name, **{k: v * factor for k, v in spec.arguments.items()}) if "beta" in spec.arguments else spec
        )

    frame, _ = fit._review.some_rows()
    spec = fit.spec_

    def answer(factor: float) -> np.ndarray:
        priors = {
            name: {column: scaled(name, p, factor) for column, p in own.items()} for name, own in spec.priors.items()
        }
        other = replace(spec, priors=priors, plan=spec.plan.with_priors_times(factor))
        return np.exp(Predictor.exact(other, fit.settings_.cores).log_proba(frame))

    answers = [answer(factor) for factor in (1, 0.5, 2)]
    moved = np.max([np.abs(other - answers[0]).max(axis=1) for other in answers[1:]], axis=0)
    flipped = np.mean(np.any([other.argmax(axis=1) != answers[0].argmax(axis=1) for other in answers[1:]], axis=0))
    text = (
        f"Refitted with priors half and twice as strong, probabilities move by {moved.mean():.3f} on average "
        f"and {moved.max():.2f} at most, "
        f"and {flipped:.1%} of predictions change class. This also covers flat Dirichlet priors, "
        "to which power-scaling is blind."
    )
    return judged("sensitivity of predictions", moved.mean() < _MOVED, text, fit._review.sensitivity_advice)
