"""The checks of a result from any sampler that read its predictive and likelihood groups."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

from howsure.core.arithmetic import some_positions
from howsure.core.finding import Check, Finding, Picture, Section, judged
from howsure.core.streams import Stream
from howsure.core.wording import count, number
from howsure.figures.replication import replicates
from howsure.inference.surprises import level_surprises, replication_problems, replication_text
from howsure.reporting.trace import Trace

_SETS, _VALUES, _PICTURES = 1000, 5000, 4  # the most that are looked at


def _replicated(trace: Trace, group: str) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each observed variable that the group simulates: its filled values, and (values, sets) simulated ones."""
    found, observed, rng = {}, trace.arrays("observed_data"), Stream.CHECKED_ROWS.same_for_all()
    for name, array in trace.arrays(group).items():
        if name in observed and observed[name].shape == array.shape[2:]:
            y = observed[name].to_numpy().astype(float).ravel()
            filled = np.flatnonzero(np.isfinite(y))
            rows, sets = filled[some_positions(len(filled), _VALUES, rng)], array.to_numpy().reshape(-1, len(y))
            found[name] = y[rows], sets[some_positions(len(sets), _SETS, rng)][:, rows].T.astype(float)
    return found


def _pictures(found: dict[str, tuple[np.ndarray, np.ndarray]], first: list[str], colour: str) -> list[Picture]:
    caption = "Each thin line is one simulated data set. The data's line should run among them."
    return [
        Picture(
            partial(replicates, found[name][0], found[name][1][:, :30], name, colour),
            f"Cumulative distributions of {name}",
            caption,
        )
        for name in list(dict.fromkeys([*first, *found]))[:_PICTURES]
    ]


def _lacking(name: str, group: str, call: str) -> Finding:
    return Finding(name, "not applicable", f"The result has no {group} for its observed data. {call} adds it.")


def prior_predictive(trace: Trace) -> Finding:
    if not (found := _replicated(trace, "prior_predictive")):
        return _lacking("prior predictive", "prior_predictive group", "pm.sample_prior_predictive")
    odd = {name: surprises for name, pair in found.items() if (surprises := level_surprises(*pair))}
    text = " ".join(
        f"The priors make the {' and '.join(kinds)} of {name} very unlikely." for name, kinds in odd.items()
    )
    text = text or "Data simulated from the priors alone have means and spreads that include the real ones."
    return judged(
        "prior predictive", not odd, text, "Check the priors' units.", figures=_pictures(found, list(odd), "prior")
    )


def posterior_predictive(trace: Trace) -> Finding:
    if not (found := _replicated(trace, "posterior_predictive")):
        return _lacking("posterior predictive", "posterior_predictive group", "pm.sample_posterior_predictive")
    problems = {
        f"{name} {kind}": f"for {name}, {clause}"
        for name, pair in found.items()
        for kind, clause in replication_problems(*pair).items()
    }
    odd = [name for name in found if any(key.rpartition(" ")[0] == name for key in problems)]
    advice = "Choose a likelihood that can produce such data."
    return judged(
        "posterior predictive",
        not problems,
        replication_text(problems),
        advice,
        figures=_pictures(found, odd, "full Bayes"),
    )


def leave_one_out(trace: Trace) -> Finding:
    import arviz_stats

    name, arrays = "held-out performance", trace.arrays("log_likelihood")
    if not arrays or np.prod(trace.draws_.shape) < 100:
        return _lacking(name, "log_likelihood group of 100 draws or more", "pm.compute_log_likelihood")
    if not (pointwise := [variable for variable, array in arrays.items() if np.prod(array.shape[2:]) > 1]):
        text = (
            "The likelihood has one term for all rows together, as that of a marginal GP does, so no row "
            "can be left out."
        )
        return Finding(name, "not applicable", text)
    rows = {}
    for variable in pointwise:
        with warnings.catch_warnings(action="ignore"):  # about high Pareto k, which this finding reports
            loo = arviz_stats.loo(trace.tree, var_name=variable, pointwise=True)
        rough = int((loo.pareto_k > loo.good_k).sum())
        rows[variable] = {
            "elpd": loo.elpd,
            "se": loo.se,
            "effective parameters": loo.p,
            "values": loo.n_data_points,
            "rough": rough,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("observed")
    elpd, se, _, values, _ = table.iloc[0]
    text = (
        f"Leaving out each of {count(values, 'value')} of {pointwise[0]} in turn, the expected log predictive density "
        f"is {number(elpd, 5 * se)} \u00b1 {number(se, 5 * se)}."
    )
    if rough := table["rough"].sum():
        text = f"For {count(rough, 'influential value')} the estimate is unreliable, with a high Pareto k. {text}"
    advice = "Refit without each such value, or use a likelihood with heavier tails."
    return judged(
        name,
        not rough,
        text,
        advice,
        table=table,
        table_note="The elpd compares models of the same values; higher is better.",
    )


CHECKS = [
    Check(Section.MODEL, "prior predictive", prior_predictive),
    Check(Section.HELD_OUT, "held-out performance", leave_one_out),
    Check(Section.ASSUMPTIONS, "posterior predictive", posterior_predictive),
]
