"""Findings that read the same for any posterior: its parameters, its convergence and its sensitivity."""

import numpy as np
import pandas as pd

from howsure.core.errors import listed
from howsure.core.finding import Check, Finding, Picture, Section
from howsure.core.wording import count, in_order
from howsure.figures import posterior as plots
from howsure.inference.posterior import Posterior, parameters

_PANELS, _SCALED_PARAMETERS, _LEAST_DRAWS = 9, 40, 200
_SENSITIVE = 0.05  # ArviZ's threshold, from Kallioinen et al. 2023


def convergence(posterior: Posterior) -> Finding:
    finding = posterior.diagnose()
    chained = [name for draws in posterior.stages_ if draws.from_chains for name in draws.labels()]
    sizes = posterior.summary()["ess_bulk"].dropna()
    worst = list(sizes[sizes.index.isin(chained)].nsmallest(4).index)
    if worst and posterior.draws_.shape[1] >= 50 and posterior.draws_.shape[0] > 1:
        finding.figures = [
            Picture(
                lambda: plots.ranks(posterior, worst),
                f"Rank plots of {listed(worst)}",
                "Rank plots of the parameters with the fewest effective draws, one line per chain. Chains that agree "
                "wander around zero. A small p marks a chain that strays, as one panel in a hundred does by chance.",
            ),
            Picture(
                lambda: plots.traces(posterior, worst),
                f"Trace plots of {listed(worst)}",
                "The same parameters, draw by draw. Good chains overlap in one even band, "
                "with no drift or long flat runs.",
            ),
        ]
    return finding


def point_estimate(posterior: Posterior) -> Finding | None:
    if not (problems := [text for draws in posterior.stages_ for text in draws.warnings]):
        return None
    return Finding(
        "point estimate", "warn", " ".join(problems), "Use --method sample, which weighs all plausible values."
    )


def _free_labels(posterior: Posterior) -> list[str]:
    """With the leading columns' parameters first."""
    draws = posterior.draws_
    labels = np.array(draws.labels(), dtype=object)[draws.free_mask()]
    return list(in_order(pd.DataFrame(index=labels), posterior._leading_columns).index)


def prior_and_posterior(posterior: Posterior) -> Finding | None:
    if posterior.settings_.method == "mle" or (prior := posterior.prior_draws_) is None:
        return None
    with_prior = {label for label, free in zip(prior.labels(), prior.free_mask()) if free}
    if not (free := [label for label in _free_labels(posterior) if label in with_prior]):
        return None
    names = free
    if (
        posterior._leading_columns
    ):  # one of each variable for each leading feature says more than every class of the first
        names = list({_variable_and_column(name): name for name in free}.values())
    names = names[:_PANELS]
    text = (
        f"What the data changed, for {'all' if len(names) == len(free) else f'{len(names)} of the'} "
        f"{count(len(free), 'free parameter')}."
    )
    caption = (
        "Grey is the prior, and colour the fit; each is scaled to its own peak. Where the colour is narrow, the data "
        "decided. Where it resembles the grey, the prior did."
    )
    picture = Picture(
        lambda: plots.prior_posterior(posterior, names), "Histograms of prior and posterior draws", caption
    )
    return Finding("prior against posterior", "info", text, figures=[picture])


def _variable_and_column(label: str) -> tuple[str, str]:
    return label.partition("[")[0], label.rpartition(", ")[2].partition("=")[0] if ", " in label else ""


def power_scaling(posterior: Posterior) -> Finding:
    """ArviZ's measure of how far each marginal moves when the prior or the likelihood is raised to a power near 1."""
    import arviz_stats
    import xarray as xr

    name, draws = "prior sensitivity", posterior.draws_
    if draws.is_point or np.prod(draws.shape) < _LEAST_DRAWS:
        return Finding(name, "not applicable", "Power-scaling needs a few hundred posterior draws.")
    if (tree := posterior._power_scaling_tree()) is None:
        text = (
            "This needs the groups log_prior and log_likelihood: see pm.stats.compute_log_prior and "
            "pm.compute_log_likelihood."
        )
        return Finding(name, "not applicable", text)
    labels, elements = _free_labels(posterior)[:_SCALED_PARAMETERS], draws.free_elements()
    kept = draws.thinned(tree["log_prior"]["total"].size)
    x = np.stack([elements[label][:, kept] for label in labels], axis=-1)
    tree["posterior"] = xr.Dataset(
        {"x": (("chain", "draw", "element"), (x - x.mean(axis=(0, 1))) / x.std(axis=(0, 1)))}
    )
    columns = {}
    for part in ("prior", "likelihood"):
        moves = float(tree[f"log_{part}"]["total"].std()) > 1e-9  # a flat prior has no power to scale
        columns[part] = arviz_stats.psense(tree, group=part)["x"].to_numpy() if moves else np.zeros(len(labels))
    table = pd.DataFrame(columns, pd.Index(labels, name="parameter")).sort_values("prior", ascending=False).round(3)
    sensitive = table["prior"] >= _SENSITIVE
    table["reading"] = np.select(
        [~sensitive, table["likelihood"] < _SENSITIVE], ["", "the prior decides"], "prior and data both pull"
    )
    text = f"Power-scaling finds none of the {len(table)} parameters checked sensitive to the priors."
    if sensitive.any():
        text = f"Power-scaling finds {sensitive.sum()} of the {len(table)} parameters checked sensitive to the priors: "
        text += f"{listed(table.index[sensitive], 4)}. Quote these with their priors."
    note = (
        f"How far each posterior moves as the prior or the likelihood is strengthened. From {_SENSITIVE} up "
        "counts as sensitive."
    )
    return Finding(name, "info", text, table=table.head(10), table_note=note)


CHECKS = [
    Check(Section.POSTERIOR, "prior against posterior", prior_and_posterior, only_informs=True),
    Check(Section.POSTERIOR, "parameters", parameters, only_informs=True),
    Check(Section.CONVERGENCE, "convergence", convergence),
    Check(Section.CONVERGENCE, "point estimate", point_estimate),
    Check(Section.SENSITIVITY, "prior sensitivity", power_scaling, only_informs=True),
]
