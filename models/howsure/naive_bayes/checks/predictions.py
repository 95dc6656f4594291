"""The finding that shows how sure the predictions are."""

from typing import TYPE_CHECKING

import numpy as np

from howsure.core.finding import Finding, Picture
from howsure.naive_bayes import plots
from howsure.naive_bayes.scores import predicted_class

if TYPE_CHECKING:
    from howsure.naive_bayes.estimator import NaiveBayes


def uncertainty(fit: "NaiveBayes") -> Finding:
    beside = fit._review.beside
    frame, _ = fit._review.some_rows()
    table = fit.predict_table(frame)
    own = predicted_class(table)[1]
    top, width = own["p"].to_numpy(), (own["upper"] - own["lower"]).to_numpy()
    text = f"It gives its predicted class at least 90% on {np.mean(top >= 0.9):.0%} of the training rows."
    if not fit.draws_.is_point:
        epistemic = table["epistemic"].sum() / max(table["epistemic"].sum() + table["aleatoric"].sum(), 1e-300)
        text += (
            f" That probability's {fit.settings_.ci_prob:.0%} interval is {np.nanmean(width):.2f} wide on "
            f"average, and {np.nanmax(width):.2f} at "
            f"most. {epistemic:.0%} of the uncertainty is epistemic, which more rows would remove; the rest "
            "is overlap between the classes."
        )
    distinct = np.unique(top.round(12), return_index=True)[1]
    chosen = distinct[np.unique((np.linspace(0, 1, 12) ** 3 * (len(distinct) - 1)).round().astype(int))]
    pictures = [
        Picture(
            lambda: plots.probabilities(fit, frame.iloc[chosen], [beside] if beside else []),
            "Probabilities with intervals for a few rows",
            "Training rows from the least to the most certain. A long line means that the data leave "
            "the probability itself in doubt.",
        ),
        Picture(
            lambda: fit.explain(frame, int(chosen[0])).plot(),
            "Each feature's evidence for one row",
            f"Why row {frame.index[chosen[0]]} is in doubt. The marks add up to its log odds; each pulls "
            "towards the class on its side.",
        ),
    ]
    return Finding("uncertainty", "info", text, figures=pictures)
