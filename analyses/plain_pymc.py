"""Both textbook models written in plain PyMC and read with ArviZ, with howsure's results laid over them."""

import argparse
import inspect

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

from howsure import GaussianProcess, NaiveBayes, Report, plots, read_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--draws", type=int, default=1000)
DRAWS = parser.parse_args().draws


def naive_bayes(species, island, bill):
    with pm.Model() as model:
        share = pm.Dirichlet("share", np.ones(3))
        islands = pm.Dirichlet("islands", np.ones((3, 3)))
        variance = pm.InverseGamma("variance", alpha=2, beta=10, shape=3)
        mean = pm.Normal("mean", 44, pm.math.sqrt(variance / 0.1), shape=3)
        pm.Categorical("species", share, observed=species)
        pm.Categorical("island", islands[species], observed=island)
        pm.Normal("bill", mean[species], pm.math.sqrt(variance[species]), observed=bill)
    return model


def gaussian_process(x, y):
    with pm.Model() as model:
        lengthscale = pm.LogNormal("lengthscale", 0.5, 0.7)
        amplitude = pm.LogNormal("amplitude", 1.5, 0.7)
        noise = pm.LogNormal("noise", -0.5, 0.7)
        gp = pm.gp.Marginal(cov_func=amplitude**2 * pm.gp.cov.ExpQuad(1, lengthscale))
        gp.marginal_likelihood("y", x, y, sigma=noise)
    return model


def by_hand(model):
    with model:
        idata = pm.sample(DRAWS, chains=2, random_seed=0, progressbar=False)
        mode = pm.find_MAP(jitter=False, return_inferencedata=True, progressbar=False)
    return idata, mode.posterior.isel(chain=0, draw=0), az.summary(idata, round_to="none")


def add_both(title, text, write, data, fit, pairs):
    """`pairs` maps howsure's name for a parameter to the plain model's variable and position."""
    idata, mode, summary = by_hand(write(*data))
    ours, our_mode = fit.draws_.free_elements(), fit.with_method("map", jacobian=False).summary()["mean"]
    (figure, axes), rows = plots.new_figure(len(pairs), height=2.2), {}
    for axis, (name, (variable, place)) in zip(axes, pairs.items()):
        drawn = idata.posterior[variable].to_numpy()[:, :, *place].ravel()
        edges = np.linspace(*np.quantile(drawn, [0.002, 0.99]), 25)
        axis.hist(drawn, edges, density=True, color=plots.COLOURS["prior"], alpha=0.6, label="plain PyMC")
        axis.hist(
            ours[name].ravel(),
            edges,
            density=True,
            histtype="step",
            lw=1.5,
            color=plots.COLOURS["full Bayes"],
            label="howsure",
        )
        axis.axvline(mode[variable][place], color=plots.COLOURS["MAP"], label="pm.find_MAP")
        axis.set(xlabel=name, yticks=[])
        rows[name] = {"PyMC's mean": drawn.mean(), "howsure's mean": ours[name].mean(), "sd": drawn.std()}
        rows[name] |= {"pm.find_MAP": float(mode[variable][place]), "howsure's MAP": our_mode[name]}
    table = pd.DataFrame(rows).T.rename_axis("parameter")
    gap = ((table["PyMC's mean"] - table["howsure's mean"]).abs() / table["sd"]).max()
    page.facts[title] = table.to_dict("index")
    page.add(
        title,
        f"{text}\n\nArviZ finds a largest R-hat of {summary['r_hat'].max():.3f} and at least "
        f"{summary['ess_bulk'].min():,.0f} effective draws. With the same priors, howsure's means lie within {gap:.2f} "
        "sd.",
        table=table,
        figure=plots.finish(figure),
        alt=f"{title}: posterior draws from plain PyMC and from howsure",
        caption="The outline should follow the grey bars. A skewed posterior's mode lies below most of its draws.",
        code=inspect.getsource(write),
    )


page = Report(
    "Both models in plain PyMC", "What howsure does, written by hand: a model, its draws, its mode and a summary."
)
birds = read_table("data/penguins.csv").dropna().sample(40, random_state=0)
species, island = (pd.factorize(birds[name], sort=True)[0] for name in ("species", "island"))
priors = {"mean": "Normal(mu=44)", "mean_strength": 0.1, "variance": "InverseGamma(alpha=2, beta=10)"}
add_both(
    "Naive Bayes",
    "Forty penguins. Each species has its share, its own chances of the three islands, and a Normal for the bill's "
    "length.",
    naive_bayes,
    (species, island, birds["bill_length_mm"].to_numpy()),
    NaiveBayes(priors=priors, random_state=0).fit(birds[["island", "bill_length_mm"]], birds["species"]),
    {
        "class_share[Gentoo]": ("share", (2,)),
        "mean[Gentoo, bill_length_mm]": ("mean", (2,)),
        "variance[Gentoo, bill_length_mm]": ("variance", (2,)),
    },
)
rng = np.random.default_rng(0)
x = rng.uniform(0, 10, (15, 1))
y = (x * np.sin(x))[:, 0] + rng.normal(0, 0.5, 15)
priors = {"lengthscale": "LogNormal(0.5, 0.7)", "amplitude": "LogNormal(1.5, 0.7)", "noise": "LogNormal(-0.5, 0.7)"}
add_both(
    "Gaussian process",
    "Fifteen noisy points of x sin(x). The curve is integrated out, which leaves three parameters to sample.",
    gaussian_process,
    (x, y),
    GaussianProcess(mean="zero", priors=priors, random_state=0).fit(x, y),
    {"lengthscale[x0]": ("lengthscale", ()), "amplitude": ("amplitude", ()), "noise": ("noise", ())},
)
page.add(
    "Sampling, the mode and ArviZ",
    "The same three calls serve both models. pm.find_MAP leaves out the Jacobian, as howsure does with jacobian=False.",
    code=inspect.getsource(by_hand),
)
print(page.save("reports/plain_pymc") / "report.html")
