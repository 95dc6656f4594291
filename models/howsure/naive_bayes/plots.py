"""Figures of a fitted Naive Bayes classifier."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from howsure.core.errors import InputError
from howsure.figures.posterior import intervals
from howsure.figures.style import CLASS_COLOURS, COLOURS, INK, MARKERS, finish, label, new_figure
from howsure.naive_bayes.scores import predicted_class

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from howsure.inference.elpd import LeaveOneOut
    from howsure.naive_bayes.estimator import NaiveBayes
    from howsure.naive_bayes.explain import Explanation


def _heatmap(table: pd.DataFrame, shade: np.ndarray, texts: np.ndarray) -> tuple["Figure", Any]:
    figure, (axis,) = new_figure(height=1.5 + 0.29 * len(table))
    axis.imshow(shade, cmap="Blues", vmin=0, vmax=1.15, aspect="auto", interpolation="nearest")
    for (row, column), text in np.ndenumerate(texts):
        if text:
            axis.text(
                column,
                row,
                text,
                ha="center",
                va="center",
                fontsize=8,
                color="white" if shade[row, column] > 0.6 else INK,
            )
    names = [label(name, 22) for name in table.columns]
    slanted = (
        {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) * len(names) > 65 else {}
    )
    axis.set_xticks(range(len(names)), names, **slanted)
    axis.set_yticks(range(len(table)), [label(name, 26) for name in table.index])
    return figure, axis


def confusion(loo: "LeaveOneOut") -> "Figure":
    """Held-out counts of true against predicted class, for the twenty largest classes."""
    kept = np.sort(np.argsort(-loo.confusion.sum(axis=1).to_numpy(), kind="stable")[:20])
    table = loo.confusion.iloc[kept, kept]
    shade = table.to_numpy() / loo.confusion.sum(axis=1).to_numpy()[kept, None].clip(1e-300)
    figure, axis = _heatmap(table, shade, table.map(lambda value: f"{value:.0f}" if value else "").to_numpy())
    axis.set(xlabel="predicted class", ylabel="true class")
    return finish(figure)


def dependence(strengths: pd.DataFrame) -> "Figure":
    """A square table of strengths from 0 to 1."""
    table = strengths.iloc[1:, :-1].where(np.tri(len(strengths) - 1, dtype=bool))
    texts = table.map(lambda value: "" if np.isnan(value) else f"{value:.2f}").to_numpy()
    return finish(_heatmap(table, table.to_numpy(), texts)[0])


def calibration(curves: Mapping[str, pd.DataFrame]) -> "Figure":
    """How often the predicted class was right against its stated probability, for each method's `loo.calibration`."""
    figure, (axis,) = new_figure(height=3.0)
    axis.axline((1, 1), slope=1, color=COLOURS["prior"], lw=0.8)
    for name, table in curves.items():
        right = table["observed"] * table["rows"]
        low, high = (betaincinv(right + 0.5, table["rows"] - right + 0.5, tail) for tail in (0.025, 0.975))
        axis.vlines(table["stated"], low, high, color=COLOURS[name], alpha=0.45)
        axis.plot(table["stated"], table["observed"], marker=MARKERS[name], color=COLOURS[name], ms=5, lw=1, label=name)
    axis.set(xlabel="stated probability of the predicted class", ylabel="share that was right", ylim=(-0.03, 1.03))
    return finish(figure)


def ladder(steps: pd.DataFrame) -> "Figure":
    """The `log_loss` of each step, by its name, with a line through those that were `kept`."""
    figure, (axis,) = new_figure(height=1.0 + 0.27 * len(steps))
    loss, places, kept = steps["log_loss"].to_numpy(), np.arange(len(steps)), steps["kept"].to_numpy()
    axis.plot(loss[kept], places[kept], "o-", color=COLOURS["full Bayes"], label="kept")
    if not kept.all():
        axis.plot(loss[~kept], places[~kept], "o", mfc="none", color=COLOURS["prior"], label="not kept")
    axis.set_yticks(places, steps.index)
    axis.set(xlabel="held-out log loss", ylim=(len(steps) - 0.5, -0.5))
    return finish(figure)


def explanation(result: "Explanation", most: int = 15) -> "Figure":
    """The terms of `explain`. Those beyond `most` are summed into one."""
    terms = result.table[(result.table["evidence"] != 0) | (result.table["upper"] != 0)]  # empty cells say nothing
    table = terms.head(most)
    names = [f"{name} = {value}" if value else name for name, value in table["value"].items()]
    table = table.drop(columns="value").set_axis(names)
    if len(terms) > most:
        table.loc[f"({len(terms) - most} other terms)", "evidence"] = terms["evidence"].iloc[most:].sum()
    first, second = (label(name, 22) for name in result.classes)
    title = f"\u2190 for {second}  |  log evidence  |  for {first} \u2192"
    return intervals(table.rename(columns={"evidence": result.method}), title, 0, f"{result.ci_prob:.0%} interval")


def probabilities(fit: "NaiveBayes", X: pd.DataFrame, beside: Sequence["NaiveBayes"] = ()) -> "Figure":
    """Each row's probability of its predicted class, with the interval, and other fits' answers beside it."""
    table, rows = fit.predict_table(X), np.arange(len(X))
    best, own = predicted_class(table)
    columns = {side: own[side].to_numpy() for side in ("lower", "upper")}
    columns |= {each.settings_.label: each.predict_proba(X)[rows, best] for each in (fit, *beside)}
    names = [f"row {row}: {name}" for row, name in table["prediction"].items()]
    return intervals(
        pd.DataFrame(columns, names),
        "probability of the predicted class",
        None,
        f"{fit.settings_.ci_prob:.0%} interval",
    )


def feature_densities(fit: "NaiveBayes", names: Sequence[str] | None = None) -> "Figure":
    """Numeric features' histograms in the largest classes, under the fitted densities."""
    blocks = {name: block for block in fit.spec_.blocks if block.has_shape for name in block.columns}
    names = [name for name in names or blocks if name in blocks][:6]
    if not names:
        raise InputError("The fit has no such gaussian or count feature to plot.")
    tally, (figure, axes) = fit.spec_.tally, new_figure(len(names), 2 if len(names) == 4 else 3, 2.1)
    values = fit.draws_.subset(100)
    for axis, name in zip(axes, names):
        block, x = blocks[name], tally.sample[name].to_numpy()
        low, high = np.nanquantile(x, [0.002, 0.998])
        step = max(1, np.ceil((high - low) / 30)) if np.nanmax(x % 1) == 0 else (high - low) / 25 or 1
        edges = np.arange(np.floor(low) - 0.5 if np.nanmax(x % 1) == 0 else low, high + step, step)
        grid = np.linspace(edges[0], edges[-1], 120)
        for colour, k in zip(CLASS_COLOURS[:4], np.sort(np.argsort(-tally.weights, kind="stable")[:4])):
            own = (tally.marks["label"] == k).to_numpy() & ~np.isnan(x)
            weights = tally.marks["weight"].to_numpy()[own]
            heights = np.histogram(x[own], edges, weights=weights)[0] / max(weights.sum() * step, 1e-300)
            axis.stairs(heights, edges, fill=True, color=colour, alpha=0.25)
            at, log_density = block.fitted_density(values, name, k, grid)
            axis.plot(
                at, np.exp(log_density.clip(max=50)).mean(axis=0), color=colour, label=label(fit.spec_.classes[k], 22)
            )
        axis.set(xlabel=label(name), yticks=[])
        axis.spines["left"].set_visible(False)
    return finish(figure)
