"""The Naive Bayes classifier's own checks."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, pdtr

from howsure.core.errors import listed
from howsure.core.finding import Finding, Picture, count, judged
from howsure.core.priors import Prior
from howsure.core.streams import Stream
from howsure.core.wording import number
from howsure.naive_bayes.dirichlet import Dirichlet
from howsure.naive_bayes.family import LeftOut
from howsure.naive_bayes.loo import unit_rows
from howsure.naive_bayes.numeric import Gaussian, Numeric
from howsure.naive_bayes.prediction import normalised
from howsure.reporting.posterior_checks import in_order


def _some_rows(fit: Any, most: int = 1000) -> tuple[pd.DataFrame, np.ndarray]:
    frame, labels = unit_rows(fit.state_, most, fit.settings_.rng(Stream.CHECKED_ROWS))
    rows = pd.Index(fit.state_.tally.marks["position"].to_numpy()[frame.index] + 1, name="row")
    return frame.set_axis(rows), labels


def by_evidence(fit: Any) -> list[str]:
    """The features, from the one that alone gives the true class the most probability."""
    state, predictor = fit.state_, fit._predictor()
    frame, labels = _some_rows(fit, int(np.clip(5e6 / (len(state.classes) * (len(state.features) + 1)), 50, 1000)))
    evidence = predictor.leave_one_out(
        frame, LeftOut(labels, np.full(len(labels), min(1, state.tally.marks["weight"].min())))
    )[0]
    alone = np.exp(normalised(evidence + predictor.log_share[:, None]))[np.arange(len(labels)), labels].mean(axis=0)
    return [state.features[j] for j in np.argsort(-alone, kind="stable")]


def model(fit: Any, order: list[str]) -> Finding:
    state = fit.state_
    kinds = pd.Series(list(state.kinds.values()), dtype=object).value_counts()
    sizes = listed(
        (
            f"{state.classes[k]} ({number(state.tally.weights[k])})"
            for k in np.argsort(-state.tally.weights, kind="stable")
        ),
        8,
    )
    text = (
        f"Naive Bayes for {count(len(state.classes), 'class')}: {sizes}. Its features are "
        f"{listed(f'{n} {kind}' for kind, n in kinds.items()) or 'none'}. "
    )
    text += "It takes them to be independent within a class, and an empty cell costs only that cell."
    if state.calibration is not None:
        text += " A second stage weighs each feature's evidence by temperature \u00d7 relative_weight."
    if fit.settings_.method == "mle":
        return Finding("model", "info", text + " Maximum likelihood uses no priors.")
    return Finding(
        "model", "info", text, table=in_order(fit.prior_table(), order), table_note="Replace a prior with --prior."
    )


def prior_predictive(fit: Any, order: list[str]) -> Finding | None:
    """Compare a summary of each feature with the same summary of tables simulated from the priors."""
    from howsure import plots

    if fit.settings_.method == "mle":
        return None
    state, rng = fit.state_, fit.settings_.rng(Stream.PRIOR_CHECK)
    prior = {name: values[0] for name, values in fit.prior_draws_.values.items()}
    rows, largest = state.tally.weights, int(np.argmax(state.tally.weights))
    found: dict[str, dict[str, tuple[Any, np.ndarray]]] = {name: {} for name in ["", *order]}

    def share(observed: float, p: np.ndarray, n: float) -> tuple[float, np.ndarray]:
        return observed / n, rng.binomial(int(np.ceil(n)), p.clip(0, 1)) / np.ceil(n)

    if state.shares.is_free[0]:
        found[""][f"share of {state.classes[largest]}"] = share(
            rows[largest], prior["class_share"][:, largest], rows.sum()
        )
    for family in state.families:
        for j, name in enumerate(family.names):
            if isinstance(family, Numeric) and (whole := family.moments[:, j].pooled()).n > 1:
                weights = family.moments.n[:, j] / whole.n
                means, variances = (
                    prior[v][..., j] for v in (("mean", "variance") if isinstance(family, Gaussian) else ("rate",) * 2)
                )
                within = variances @ weights
                found[name][f"mean of {name}"] = whole.mean, rng.normal(means @ weights, np.sqrt(within / whole.n))
                if isinstance(family, Gaussian):
                    spread = np.sqrt(within * rng.chisquare(whole.n - 1, len(within)) / whole.n)
                    if real := np.sqrt(family.moments.m2[:, j].sum() / whole.n):
                        found[name][f"class sd of {name}"] = real, spread
            elif isinstance(family, Dirichlet) and family.dims and not family.is_text:
                counts = family.counts * (family.owner == j)
                level, sizes = int(counts.sum(axis=0).argmax()), counts.sum(axis=1)
                p = prior[family.variable][..., level] @ sizes / sizes.sum()
                found[name][f"share of {family.coords[family.dim][level]}"] = share(
                    counts[:, level].sum(), p, sizes.sum()
                )
    summaries = {title: pair for group in found.values() for title, pair in group.items()}
    if not summaries:
        return None
    # Shares are left out: a flat Dirichlet finds any lopsided column unlikely, and yields to it within a few rows.
    odd = [
        title
        for title, (real, drawn) in summaries.items()
        if not (title.startswith("share") or drawn.min() <= real <= drawn.max())
    ]
    shown = list(dict.fromkeys([*odd, *summaries]))[:6]
    figure = plots.histograms(
        {title: {"prior": summaries[title][1]} for title in shown}, {title: summaries[title][0] for title in shown}
    )
    caption = (
        "Grey: a summary of 1,000 tables simulated from the priors alone. The line is the real table's, "
        "and should fall within the grey."
    )
    text = (
        f"The priors make these very unlikely: {listed(odd, 5)}."
        if odd
        else "No numeric feature's mean, or sd within classes, is a surprise to the priors."
    )
    advice = "Check the units of your --prior options, or leave them out for defaults that follow each column's scale."
    return judged(
        "prior predictive",
        not odd,
        text,
        advice,
        figures=[Picture(figure, "Simulated summaries and the real ones", caption)],
    )


def predictions(fit: Any, beside: Any) -> Finding:
    from howsure import plots

    frame, _ = _some_rows(fit)
    table = fit.predict_table(frame)
    p, lower, upper = (table.filter(regex=rf"^{part}\[").to_numpy() for part in ("p", "lower", "upper"))
    top, width = p.max(axis=1), (upper - lower)[np.arange(len(p)), p.argmax(axis=1)]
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
            plots.probabilities(fit, frame.iloc[chosen], [beside] if beside else []),
            "Probabilities with intervals for a few rows",
            "Training rows from the least to the most certain. A long line means that the data leave "
            "the probability itself in doubt.",
        ),
        Picture(
            fit.explain(frame, int(chosen[0])).plot(),
            "Each feature's evidence for one row",
            f"Why row {frame.index[chosen[0]]} is in doubt. The marks add up to its log odds; each pulls "
            "towards the class on its side.",
        ),
    ]
    return Finding("uncertainty", "info", text, figures=pictures)


def performance(fit: Any) -> Finding:
    from howsure import plots

    loo = fit.loo()
    sizes = loo.per_class["rows"] / loo.per_class["rows"].sum()
    baseline, rows = (
        float(-np.sum(sizes[sizes > 0] * np.log(sizes[sizes > 0]))),
        count(loo.table["weight"].sum(), "row"),
    )
    rows = f"a seeded sample of {rows}" if len(loo.table) < loo.total_rows else rows
    text = (
        f"Leaving out each of {rows} in turn, it is right on {loo.accuracy:.1%}, against "
        f"{sizes.max():.1%} for always naming "
        f"the commonest class. Its log loss is {number(loo.log_loss)}, against "
        f"{number(baseline)} from the class shares alone."
    )
    if loo.infinite_losses:
        text += f" It gave probability 0 to the true class of {count(loo.infinite_losses, 'row')}."
    if not loo.held_out:
        text += " The point estimate had seen every row, so these figures flatter it; the contrast's are held out."
    elif rough := int((loo.pareto_k > loo.good_k).sum()):
        text += f" For {count(rough, 'influential row')} the estimate is rough (Pareto k above {loo.good_k:.2g})."
    if small := [name for name, size in zip(fit.state_.classes, fit.state_.tally.weights) if size < 5]:
        text += f"\n\nWith fewer than 5 rows, the priors largely decide for: {listed(small, 6)}."
    caption = (
        "Held-out predictions: each row is a true class, and is shaded by its own shares. Counts "
        "off the diagonal are mistakes."
    )
    advice = "The probabilities are no better than the class shares. Try --calibrate, or add telling columns."
    advice = "Use --method sample, which never rules a class out." if loo.infinite_losses else advice
    figures = [Picture(plots.confusion(loo), "The confusion matrix", caption)]
    note = (
        "Precision: of the rows predicted as a class, the share that are. Recall: of a class's rows, the share found."
    )
    table = loo.per_class.sort_values("rows", ascending=False, kind="stable")
    return judged(
        "held-out performance", loo.log_loss < baseline, text, advice, table=table, table_note=note, figures=figures
    )


def calibration(fit: Any) -> Finding:
    from howsure import plots

    is_calibrated, plain = fit.state_.calibration is not None, fit.loo(calibrate=False)
    finite = fit.state_.estimate in ("predictive", "map")
    loos = {
        fit.settings_.label: plain,
        "calibrated": (fit if finite else fit.with_method("sample")).loo(calibrate=True),
    }
    own, other = loos["calibrated" if is_calibrated else fit.settings_.label], loos["calibrated"]
    curve, rows = own.calibration, own.calibration["rows"].sum()
    stated = np.average(curve["stated"], weights=curve["rows"])
    errors, expected = rows * (1 - own.accuracy), rows * (1 - stated)
    # Too many mistakes for the stated confidence, or too few, beyond chance and by enough to matter.
    off = abs(errors - expected) > 3 * np.sqrt(expected * stated + 1) and max(errors, expected) > 1.25 * min(
        errors, expected
    )
    text = f"On held-out rows its probabilities promise {expected:,.0f} mistakes, and it makes {errors:,.0f}"
    text += f": it is {'over' if errors > expected else 'under'}confident." if off else "."
    text += f" Log loss is {number(plain.log_loss)} without calibration and {number(other.log_loss)} with it."
    gain = plain.log_loss > 1.25 * other.log_loss and plain.elpd + 2 * plain.se < other.elpd and not is_calibrated
    caption = (
        "Points on the diagonal mean that stated probabilities come true; below it, "
        "overconfidence. Bars are 95% intervals."
    )
    pictures = [
        Picture(plots.calibration({name: loo.calibration for name, loo in loos.items()}), "Calibration curves", caption)
    ]
    if is_calibrated:
        weights = (
            fit.summary().filter(regex=r"^weight\[", axis=0).nlargest(15, "mean").rename(columns={"mean": "calibrated"})
        )
        caption = (
            "The largest weights on features' evidence. Plain Naive Bayes gives each 1; shared or "
            "misleading evidence gets less."
        )
        pictures.append(
            Picture(
                plots.intervals(weights, "weight", 1, f"{fit.settings_.ci_prob:.0%} interval"),
                "Feature weights",
                caption,
            )
        )
    table = pd.DataFrame({name: loo.scores for name, loo in loos.items()}).T
    note = (
        "Leave-one-out scores. The calibrated row uses weights at their mode, fitted on the "
        "other four fifths of the rows."
    )
    advice = (
        "Model skewed columns on another scale, or drop them with --ignore." if is_calibrated else "Pass --calibrate."
    )
    return judged(
        "calibration",
        not (off or gain),
        text,
        advice,
        table=table.rename_axis("variant"),
        table_note=note,
        figures=pictures,
    )


def feature_fit(fit: Any, order: list[str]) -> Finding:
    """The posterior predictive check of each numeric feature: the largest gap between fitted and observed CDFs."""
    from howsure import plots

    frame, labels = _some_rows(fit, 5000)
    values, rows = fit.draws_.subset(40), []
    for family in (family for family in fit.state_.families if isinstance(family, Numeric)):
        for j, name in enumerate(family.names):
            column, gaps = frame[name].to_numpy(), []
            for k in np.unique(labels):
                x, counts = np.unique(column[(labels == k) & ~np.isnan(column)], return_counts=True)
                if counts.sum() < 10:
                    continue
                at = np.unique(np.linspace(0, len(x) - 1, 100).astype(int))
                if isinstance(family, Gaussian):  # a value stands for all that round to it, so compare at its middle
                    mean, variance = values["mean"][:, k, j, None], values["variance"][:, k, j, None]
                    fitted, observed = ndtr((x[at] - mean) / np.sqrt(variance + 1e-300)), np.cumsum(counts) - counts / 2
                else:
                    fitted, observed = pdtr(x[at], values["rate"][:, k, j, None]), np.cumsum(counts, dtype=float)
                gap = np.abs(fitted.mean(axis=0) - observed[at] / counts.sum()).max()
                gaps.append((gap > max(0.1, 1.4 / np.sqrt(counts.sum())), gap, fit.state_.classes[k]))
            rows += [(name, *max(gaps))] if gaps else []
    if not rows:
        text = (
            "No numeric feature has ten rows in a class. Categorical features can take any shares, so they always fit."
        )
        return Finding("feature densities", "not applicable", text)
    table = pd.DataFrame(rows, columns=["feature", "misfit", "largest gap", "in class"]).sort_values(
        "largest gap", ascending=False
    )
    misfits = list(table.loc[table["misfit"], "feature"])
    text = f"No fitted density is far from its data, among {count(len(table), 'numeric feature')}."
    if misfits:
        text = (
            f"The fitted density misses the shape of {len(misfits)} of "
            f"{count(len(table), 'numeric feature')}: {listed(misfits, 5)}."
        )
    if few := [name for name in table["feature"] if frame[name].nunique() <= 5]:
        text += f" With five values or fewer, these may do better as --categorical: {listed(few, 5)}."
    caption = (
        "Shaded: the data in the largest classes. Lines: the posterior predictive density. Look for "
        "skew, second peaks and spikes."
    )
    picture = Picture(
        plots.feature_densities(fit, list(dict.fromkeys([*misfits[:3], *order]))),
        "Histograms under fitted densities",
        caption,
    )
    advice = "Use --categorical for codes and --count for counts, or take logarithms of skewed columns."
    note = "The gap is the largest difference between the fitted and the observed share of rows below a value."
    shown = table[table["misfit"]].drop(columns="misfit").set_index("feature")
    return judged("feature densities", not misfits, text, advice, table=shown, table_note=note, figures=[picture])


def prediction_sensitivity(fit: Any) -> Finding | None:
    """Refit with weaker and stronger priors. Power-scaling cannot move a flat Dirichlet, where priors matter most."""
    if fit.settings_.method == "mle" or not all(family.conjugate for family in fit.state_.families):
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

    frame, _ = _some_rows(fit)
    method = "map" if fit.settings_.is_point else "sample"
    answers = [
        fit.with_method(
            method, calibrate=False, priors={name: scaled(name, spec, factor) for name, spec in fit.priors_.items()}
        ).predict_proba(frame)
        for factor in (1, 0.5, 2)
    ]
    moved = np.max([np.abs(other - answers[0]).max(axis=1) for other in answers[1:]], axis=0)
    flipped = np.mean(np.any([other.argmax(axis=1) != answers[0].argmax(axis=1) for other in answers[1:]], axis=0))
    text = (
        f"Refitted with priors half and twice as strong, probabilities move by {moved.mean():.3f} on average "
        f"and {moved.max():.2f} at most, "
        f"and {flipped:.1%} of predictions change class. This also covers flat Dirichlet priors, "
        "to which power-scaling is blind."
    )
    advice = "These few rows leave much to the priors. State what you know with --prior, or collect more rows."
    return judged("sensitivity of predictions", moved.mean() < 0.04, text, advice)
