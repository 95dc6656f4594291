"""Checks that read each row's prediction from the other rows."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from howsure.core.errors import listed
from howsure.core.finding import Finding, Picture, judged
from howsure.core.steps import CLEAR
from howsure.core.wording import count, either, number
from howsure.figures import posterior as figures
from howsure.naive_bayes import class_plots, plots

if TYPE_CHECKING:
    from howsure.naive_bayes.estimator import NaiveBayes

_CHANCE_SDS, _MATTERS = 3, 1.25  # a difference must exceed this many sds, and this ratio
_SMALL_CLASS, _RARE = 5, 0.25


def performance(fit: "NaiveBayes") -> Finding:
    loo = fit.loo()
    sizes = loo.per_class["rows"] / loo.per_class["rows"].sum()
    baseline, rows = (
        float(-np.sum(sizes[sizes > 0] * np.log(sizes[sizes > 0]))),
        count(loo.table["weight"].sum(), "row"),
    )
    rows = f"a sample of {rows}" if len(loo.table) < loo.total_rows else rows
    how = f"Leaving out each of {rows} in turn"
    if loo.folds:
        how = f"Holding out {rows} in {loo.folds} folds, each of which chose its own model"
    if loo.leaves_out == "groups":
        how = f"Holding out {rows} in whole groups of {fit._review.group}"
    text = (
        f"{how}, it is right on {loo.accuracy:.1%}, against "
        f"{sizes.max():.1%} for always naming "
        f"the commonest class. Its log loss is {number(loo.log_loss)}, against "
        f"{number(baseline)} from the class shares alone."
    )
    if (rare := sizes[(sizes > 0) & (sizes < min(_RARE, sizes.max() / 3))]).size:
        own = loo.per_class.loc[name := rare.idxmin()]
        precision = "it is never predicted" if np.isnan(own["precision"]) else f"its precision {own['precision']:.0%}"
        text += f" {name} is rare ({rare.min():.1%} of the rows): its recall is {own['recall']:.0%}, and {precision}."
    if loo.infinite_losses:
        text += f" It gave probability 0 to the true class of {count(loo.infinite_losses, 'row')}."
    text += loo.caveats
    if small := [name for name, size in zip(fit.spec_.classes, fit.spec_.tally.weights) if size < _SMALL_CLASS]:
        text += f"\n\nWith fewer than {_SMALL_CLASS} rows, the priors largely decide for: {listed(small, 6)}."
    caption = (
        "Held-out predictions: each row is a true class, and is shaded by its own shares. Counts "
        "off the diagonal are mistakes."
    )
    advice = "The probabilities are not clearly better than the class shares. " + either(
        None if fit.spec_.weights or fit.spec_.plan.steps else "try --calibrate", "add telling columns"
    )
    if loo.infinite_losses:
        advice = "Use --method sample, which never rules a class out."
    pictures = [Picture(lambda: plots.confusion(loo), "The confusion matrix", caption)]
    caption = (
        "Each point is a threshold on a class's probability; --cost moves it. Dotted lines are the classes' shares."
    )
    pictures.append(Picture(lambda: class_plots.precision_recall(loo), "Precision against recall", caption))
    note = (
        "Precision: of the rows predicted as a class, the share that are. Recall: of a class's rows, the share found."
    )
    table = loo.per_class.sort_values("rows", ascending=False, kind="stable")
    # Among many features, some fit by chance. A model that chose among them must beat the shares by more than chance.
    share = fit.spec_.tally.independent_share
    margin = CLEAR / (share * loo.table["weight"].sum()) if fit.spec_.plan.steps or share < 1 else 0
    return judged(
        "held-out performance",
        loo.log_loss < baseline - margin,
        text,
        advice,
        table=table,
        table_note=note,
        figures=pictures,
    )


def calibration(fit: "NaiveBayes") -> Finding:
    is_calibrated, plain = fit.spec_.weights is not None, fit.loo(calibrate=False)
    loos = {fit.settings_.label: plain, "calibrated": fit.loo(calibrate=True)}
    own, other = loos["calibrated" if is_calibrated else fit.settings_.label], loos["calibrated"]
    curve, rows = own.calibration, own.calibration["rows"].sum()
    stated = np.average(curve["stated"], weights=curve["rows"])
    errors, expected = rows * (1 - own.accuracy), rows * (1 - stated)
    # Too many mistakes for the stated confidence, or too few, beyond chance and by enough to matter.
    beyond_chance = abs(errors - expected) > _CHANCE_SDS * np.sqrt(
        (expected * stated + 1) / fit.spec_.tally.independent_share
    )
    off = beyond_chance and max(errors, expected) > _MATTERS * min(errors, expected)
    text = f"On held-out rows its probabilities promise {expected:,.0f} mistakes, and it makes {errors:,.0f}"
    text += f": it is {'over' if errors > expected else 'under'}confident." if off else "."
    text += f" Log loss is {number(plain.log_loss)} for the plain model and {number(other.log_loss)} calibrated."
    gain = plain.log_loss > _MATTERS * other.log_loss and plain.elpd + 2 * plain.se < other.elpd and not is_calibrated
    caption = (
        "Points on the diagonal mean that stated probabilities come true; below it, "
        "overconfidence. Bars are 95% intervals."
    )
    pictures = [
        Picture(
            lambda: plots.calibration({name: loo.calibration for name, loo in loos.items()}),
            "Calibration curves",
            caption,
        )
    ]
    caption = "The same for each class by itself, which shows whether a rare one's probabilities come true."
    pictures.append(Picture(lambda: class_plots.reliability(own), "Calibration of each class", caption))
    if is_calibrated:
        weights = (
            fit.summary()
            .filter(regex=r"^weight\[", axis=0)
            .nlargest(15, "mean")
            .rename(columns={"mean": "calibrated"}, index=lambda name: name.removeprefix("weight[")[:-1])
        )
        caption = (
            "The largest weights on evidence. Plain Naive Bayes gives each feature 1; shared or "
            "misleading evidence gets less."
        )
        pictures.append(
            Picture(
                lambda: figures.intervals(weights, "weight", 1, f"{fit.settings_.ci_prob:.0%} interval"),
                "Feature weights",
                caption,
            )
        )
    table = pd.DataFrame({name: loo.scores for name, loo in loos.items()}).T
    note = "Held-out scores. The weights behind a row's prediction have not seen that row either."
    advice = "Pass --calibrate."
    if is_calibrated and fit.spec_.plan.steps:
        advice = "Quote the shares that came true, from the curve, in place of the stated probabilities."
    elif is_calibrated:
        advice = "Model skewed columns on another scale, or drop them with --ignore."
    return judged(
        "calibration",
        not (off or gain),
        text,
        advice,
        table=table.rename_axis("variant"),
        table_note=note,
        figures=pictures,
    )
