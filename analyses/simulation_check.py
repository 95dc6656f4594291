"""Simulation-based calibration: are the samplers' posteriors the right ones?"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from howsure import GaussianProcess, NaiveBayes, Prior, Report, plots

KEPT = 99  # thinned draws, so that a rank is one of 100 values
GP_X = np.linspace(0, 5, 10)
GP_PRIORS = {
    "lengthscale": Prior("LogNormal", mu=0, sigma=0.6),
    "amplitude": Prior("LogNormal", mu=0, sigma=0.5),
    "noise": Prior("LogNormal", mu=-1.2, sigma=0.5),
    "intercept": Prior("Normal", mu=0, sigma=1),
}
NB_PRIORS = {
    "mean": Prior("Normal", mu=0),
    "mean_strength": 0.5,
    "variance": Prior("InverseGamma", alpha=3, beta=2),
    "rate": Prior("Gamma", alpha=2, beta=1),
}


def thinned(fit, name):
    draws = fit.idata_.posterior[name].stack(sample=("chain", "draw")).transpose("sample", ...).to_numpy()
    return draws[np.linspace(0, len(draws) - 1, KEPT).astype(int)]


def gp_prior(rng, count):
    return {
        name: (rng.normal if name == "intercept" else rng.lognormal)(prior["mu"], prior["sigma"], count)
        for name, prior in GP_PRIORS.items()
    }


def gp_data_distribution(lengthscale, amplitude, noise, intercept):
    covariance = amplitude**2 * np.exp(-0.5 * ((GP_X[:, None] - GP_X) / lengthscale) ** 2) + noise**2 * np.eye(
        len(GP_X)
    )
    return stats.multivariate_normal(np.full(len(GP_X), intercept), covariance)


def gp_ranks(seed, method, spoil=None):
    """`spoil` replaces the posterior draws, to show what a wrong sampler looks like."""
    rng = np.random.default_rng([1, seed])
    true = gp_prior(rng, None)
    y = gp_data_distribution(**true).rvs(random_state=rng)
    if spoil:
        draws = spoil(rng, KEPT)
    else:
        fit = GaussianProcess(priors=GP_PRIORS, **settings(method, seed)).fit(GP_X[:, None], y)
        draws = {name: thinned(fit, name).ravel() for name in true}
    true["log likelihood"] = gp_data_distribution(**true).logpdf(y)
    draws["log likelihood"] = np.array([gp_data_distribution(*draw).logpdf(y) for draw in zip(*draws.values())])
    return {name: np.sum(draws[name] < true[name]) for name in true}


def nb_ranks(seed, method):
    rng = np.random.default_rng([2, seed])
    variance = 2 / rng.gamma(3, size=2)
    true = {
        "class_share": rng.dirichlet([1, 1]),
        "mean": rng.normal(0, np.sqrt(variance / 0.5)),
        "variance": variance,
        "rate": rng.gamma(2, size=2),
        "levels": rng.uniform(size=2),
    }
    y = rng.choice(2, 15, p=true["class_share"])
    X = {
        "x": rng.normal(true["mean"][y], np.sqrt(variance[y])),
        "n": rng.poisson(true["rate"][y]),
        "b": rng.random(15) < true["levels"][y],
    }
    if len(set(X["b"])) < 2:  # skipping a table for what it holds, parameters and all, leaves the ranks uniform
        return nb_ranks(seed + 10**6, method)
    fit = NaiveBayes({"n": "count"}, priors=NB_PRIORS, **settings(method, seed)).fit(X, y, classes=[0, 1])
    draws = {name: thinned(fit, name).reshape(KEPT, 2, -1)[..., -1] for name in true}

    def log_likelihood(class_share, mean, variance, rate, levels):
        terms = np.log(class_share[..., y]) + stats.norm.logpdf(X["x"], mean[..., y], np.sqrt(variance[..., y]))
        return np.sum(
            terms + stats.poisson.logpmf(X["n"], rate[..., y]) + stats.bernoulli.logpmf(X["b"], levels[..., y]), axis=-1
        )

    ranks = {f"{name}, class 0": np.sum(draws[name][:, 0] < true[name][0]) for name in true}
    return ranks | {"log likelihood": np.sum(log_likelihood(**draws) < log_likelihood(**true))}


def settings(method, seed):
    short = {"chains": 2, "draws": 300} if method == "nuts" else {}
    return {"method": method, "random_state": seed, "progressbar": False, "cores": 1, **short}


def quietly(replicate, *arguments):
    with warnings.catch_warnings(
        action="ignore", category=ConvergenceWarning
    ):  # every run counts, whatever its verdict
        return replicate(*arguments)


def simulate(replicate, count, *arguments, n_jobs=None):
    return pd.DataFrame(Parallel(n_jobs)(delayed(quietly)(replicate, seed, *arguments) for seed in range(count)))


def p_values(ranks):
    """Kolmogorov-Smirnov tests of uniformity, with each rank spread evenly over its own interval."""
    spread = (ranks + np.random.default_rng(0).random(ranks.shape)) / (KEPT + 1)
    return spread.apply(lambda column: stats.kstest(column, "uniform").pvalue)


def add_section(page, title, ranks):
    p = p_values(ranks)
    figure, axes = plots.new_figure(ranks.shape[1], 3, 1.7, sharey=True)
    for axis, name in zip(axes, ranks):
        axis.axhspan(*stats.binom.ppf([0.005, 0.995], len(ranks), 0.1), color=plots.COLOURS["prior"], alpha=0.25, lw=0)
        axis.hist(ranks[name], np.arange(0, 101, 10), color=plots.COLOURS["full Bayes"], rwidth=0.85)
        axis.set_title(f"{name}: p = {p[name]:.2g}", fontsize=9)
    verdict = "The ranks are consistent with uniform" if p.min() * len(p) > 0.01 else "The ranks are not uniform"
    text = (
        f"{verdict}: over {len(ranks)} replications, the smallest of {len(p)} p-values is "
        f"{p.min():.2g}, for {p.idxmin()}."
    )
    caption = (
        "The true value's rank among 99 thinned draws. The bars of a right sampler end in "
        "the grey band 99 times in 100."
    )
    page.add(title, text, figure=plots.finish(figure), alt=f"Rank histograms: {title}", caption=caption)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=300)
    parser.add_argument("--nuts", type=int, default=40, help="replications with NUTS")
    options = parser.parse_args()
    page = Report(
        "Are the samplers right?", "Simulation-based calibration under priors that do not depend on the data."
    )
    page.add(
        "The idea",
        "Draw parameters from the priors, simulate a table from them, and fit it. If the "
        "posterior is right, the true value is "
        "just one more posterior draw, so its rank among the draws is uniform. A hump means "
        "that the posterior is too wide, a "
        "U that it is too narrow, and a slope that it is shifted. The simulation here shares no code with howsure.\n\n"
        "The Gaussian process gets 10 rows, and Naive Bayes 15 rows of a gaussian, a count and a yes/no feature. "
        "A section fails when its smallest p-value times their number is below 0.01.",
    )
    for title, replicate, count, *arguments in (
        ("Gaussian process, default sampler", gp_ranks, options.replications, "sample"),
        ("Gaussian process, NUTS", gp_ranks, options.nuts, "nuts"),
        ("Naive Bayes, exact draws", nb_ranks, options.replications, "sample"),
        ("Naive Bayes, NUTS", nb_ranks, options.nuts, "nuts"),
        ("A sampler that returns the prior", gp_ranks, options.replications, None, gp_prior),
    ):
        if count:
            add_section(page, title, simulate(replicate, count, *arguments, n_jobs=-1))
    page.findings[-1].text += (
        " This one is wrong on purpose. It ignores the data, which no parameter's ranks can "
        "show: only the log likelihood's."
    )
    print(page.save("reports/simulation_check") / "report.html")
    return page


if __name__ == "__main__":
    page = main()
