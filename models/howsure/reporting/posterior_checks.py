"""Findings that read the same for both models: the posterior, its convergence and its sensitivity."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from howsure.core.draws import ROUTES
from howsure.core.errors import listed
from howsure.core.finding import Finding, Picture, count


def convergence(fit: Any) -> Finding:
    found, stages = fit.convergence_, fit.stages_
    notes = [note for draws in stages for note in (*draws.notes, *draws.warnings)]
    chains, length = stages[0].shape
    if found.verdict == "not applicable":
        text = f"Nothing was sampled, so convergence does not apply: the fit is {ROUTES[stages[0].route]}."
        return Finding("convergence", found.verdict, " ".join([text, *notes]))
    source = ROUTES[stages[0].route]
    text = f"{count(chains, 'chain')} of {length:,} draws came from {source}."
    if stages[0].route == "exact":
        text = f"The fit has {chains * length:,} independent, {source}."
    if len(stages) > 1:
        text += f" The calibration weights came from {ROUTES[stages[1].route]}."
    if found.problems:
        text += f" They fall short: {'; '.join(found.problems)}."
    else:
        figures = found.figures
        text += f" The largest R-hat is {figures['r_hat']:.3f}, and the smallest bulk and tail ESS are "
        text += f"{figures['ess_bulk']:,.0f} and {figures['ess_tail']:,.0f}."
        text += f" No transition diverged, and E-BFMI is {figures['bfmi']:.2f}." if "bfmi" in figures else ""
    advice = f"Run longer, with --draws {max(1000, 2 * length)}."
    if found.figures.get("divergences"):
        advice = "Pass --target-accept 0.99, or narrow the widest priors with --prior."
    return Finding("convergence", found.verdict, " ".join([text, *notes]), advice if found.problems else "")


def convergence_with_plots(fit: Any) -> Finding:
    from howsure import plots

    finding = convergence(fit)
    worst = list(fit.summary()["ess_bulk"].dropna().nsmallest(4).index)
    if worst and fit.draws_.shape[1] >= 50 and fit.draws_.shape[0] > 1:
        finding.figures = [
            Picture(
                plots.ranks(fit, worst),
                f"Rank plots of {listed(worst)}",
                "Rank plots of the parameters with the fewest effective draws, one line per chain. Chains that agree "
                "wander around zero. A small p marks a chain that strays, as one panel in a hundred does by chance.",
            ),
            Picture(
                plots.traces(fit, worst),
                f"Trace plots of {listed(worst)}",
                "The same parameters, draw by draw. Good chains overlap in one even band, "
                "with no drift or long flat runs.",
            ),
        ]
    return finding


def point_estimate(fit: Any) -> Finding | None:
    if not (problems := [text for draws in fit.stages_ for text in draws.warnings]):
        return None
    return Finding(
        "point estimate", "warn", " ".join(problems), "Use --method sample, which weighs all plausible values."
    )


def in_order(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Rows about no column first, and then by the order of the columns that their labels name."""
    rank = {name: position for position, name in enumerate(columns)}

    def place(label: str) -> int:
        inside = label.partition("[")[2].removesuffix("]")
        last = inside.rpartition(", ")[2]
        return rank.get(inside, rank.get(last, rank.get(last.partition("=")[0], -1)))

    return table.iloc[np.argsort([place(label) for label in table.index], kind="stable")]


def parameters(fit: Any, order: Sequence[str] = ()) -> Finding:
    table = in_order(fit.summary().drop(columns="mcse_mean"), order)
    if fit.draws_.is_point:
        return Finding(
            "parameters",
            "info",
            "A point estimate has no intervals.",
            table=table["mean"].map("{:.7g}".format).to_frame("value"),
        )
    text = f"Posterior means and sds with {fit.settings_.ci_prob:.0%} equal-tailed intervals, in the data's own units."
    note = "ESS counts effective draws and should exceed 400; R-hat compares chains and should stay below 1.01. "
    note += "A dash marks a fixed parameter, or an exact one beyond the hundred that were checked."
    return Finding("parameters", "info", text, table=table, table_note=note)


def prior_and_posterior(fit: Any, order: Sequence[str] = ()) -> Finding | None:
    from howsure import plots

    draws = fit.draws_
    free = pd.DataFrame(index=np.array(draws.labels(), dtype=object)[draws.free_mask()])
    if not len(free) or fit.settings_.method == "mle":
        return None
    names = list(in_order(free, order).index)
    if order:  # one of each variable for each leading feature says more than every class of the first
        names = list(
            {
                (name.partition("[")[0], name.rpartition(", ")[2].partition("=")[0] * (", " in name)): name
                for name in names
            }.values()
        )
    names = names[:9]
    text = (
        f"What the data changed, for {'all' if len(names) == len(free) else f'{len(names)} of the'} "
        f"{count(len(free), 'free parameter')}."
    )
    caption = (
        "Grey is the prior, and colour the fit; each is scaled to its own peak. Where the colour is narrow, the data "
        "decided. Where it resembles the grey, the prior did."
    )
    picture = Picture(plots.prior_posterior(fit, names), "Histograms of prior and posterior draws", caption)
    return Finding("prior against posterior", "info", text, figures=[picture])


def power_scaling(fit: Any, order: Sequence[str] = ()) -> Finding:
    """ArviZ's measure of how far each marginal moves when the prior or the likelihood is raised to a power near 1."""
    import arviz_stats
    import xarray as xr

    name, draws = "prior sensitivity", fit.draws_
    if draws.is_point or np.prod(draws.shape) < 200:
        return Finding(name, "not applicable", "Power-scaling needs a few hundred posterior draws.")
    most = 1000 if getattr(getattr(fit.state_, "solver", None), "size", 0) < 600 else 400
    tree = fit.sensitivity_tree(most)
    free = pd.DataFrame(
        {"at": np.flatnonzero(draws.free_mask())}, np.array(draws.labels(), dtype=object)[draws.free_mask()]
    )
    free = in_order(free, order).head(40)
    x = draws.matrix()[:, draws.thinned(most)][..., free["at"]]
    tree["posterior"] = xr.Dataset(
        {"x": (("chain", "draw", "element"), (x - x.mean(axis=(0, 1))) / x.std(axis=(0, 1)))}
    )
    columns = {}
    for part in ("prior", "likelihood"):
        moves = float(tree[f"log_{part}"]["total"].std()) > 1e-9  # a flat prior has no power to scale
        columns[part] = arviz_stats.psense(tree, group=part)["x"].to_numpy() if moves else np.zeros(len(free))
    table = pd.DataFrame(columns, free.index.rename("parameter")).sort_values("prior", ascending=False).round(3)
    sensitive = table["prior"] >= 0.05
    table["reading"] = np.select(
        [~sensitive, table["likelihood"] < 0.05], ["", "the prior decides"], "prior and data both pull"
    )
    text = f"Power-scaling finds none of the {len(table)} parameters checked sensitive to the priors."
    if sensitive.any():
        text = f"Power-scaling finds {sensitive.sum()} of the {len(table)} parameters checked sensitive to the priors: "
        text += (
            f"{listed(table.index[sensitive], 4)}. Quote these with their priors; the next check "
            "asks whether predictions move."
        )
    note = (
        "How far each posterior moves as the prior or the likelihood is strengthened. From 0.05 up counts as sensitive."
    )
    return Finding(name, "info" if sensitive.any() else "pass", text, table=table.head(10), table_note=note)
