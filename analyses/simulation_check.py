"""Simulation-based calibration: are the samplers' posteriors the right ones?"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats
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

AMENDED_X = np.c_[np.linspace(0, 5, 21), np.sin(7 * np.arange(21))]  # the first row is the new one
AMENDED_PRIORS = {
    "lengthscale": Prior("LogNormal", mu=0.6, sigma=0.4),
    "amplitude": Prior("LogNormal", mu=-0.7, sigma=0.3),
    "noise": Prior("LogNormal", mu=-1.5, sigma=0.4),
    "intercept": Prior("Normal", mu=1, sigma=0.3),
}
AMENDED = {  # each model's options, and the priors of its own parameters
    "log": ({"transform": "log"}, {}),
    "Box-Cox": ({"transform": "box-cox"}, {"power": Prior("LogNormal", mu=-1.2, sigma=0.7)}),
    "bounds": ({"bounds": (0, 4)}, {}),
    "varying noise": ({"varying_noise": True}, {"noise_weight": Prior("Normal", mu=0, sigma=0.4)}),
    "Student-t": ({"observation": "student"}, {"freedom": Prior("LogNormal", mu=1.4, sigma=0.6)}),
    "counts": ({"observation": "count"}, {}),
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


def gp_replicate(seed, method, spoil=None):
    """Each quantity's true value and draws. `spoil` replaces the posterior, to show what a wrong sampler looks like."""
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
    return {name: (np.log(true[name]), np.log(draws[name])) for name in ("lengthscale", "amplitude", "noise")} | {
        name: (true[name], draws[name]) for name in ("intercept", "log likelihood")
    }


def amended_table(name, true, rng):
    """The curve in the target's units, and the targets."""
    scaled, training = AMENDED_X / true["lengthscale"], AMENDED_X[1:]
    correlation = np.exp(-0.5 * np.sum((scaled[:, None] - scaled) ** 2, axis=-1))
    curve = true["intercept"] + true["amplitude"] * rng.multivariate_normal(np.zeros(len(scaled)), correlation)
    if name == "counts":
        return np.exp(curve), rng.poisson(
            np.exp(curve) * rng.gamma(true["noise"] ** -2, true["noise"] ** 2, len(curve))
        )
    standard = (AMENDED_X.clip(training.min(axis=0), training.max(axis=0)) - training.mean(axis=0)) / training.std(
        axis=0
    )
    bumps = np.exp(-0.5 * (standard / 0.8) ** 2)
    shapes = np.stack([standard, bumps - bumps[1:].mean(axis=0)], axis=-1).reshape(-1, 4)
    noise = rng.standard_t(true["freedom"], len(curve)) if name == "Student-t" else rng.normal(size=len(curve))
    z = np.array([curve, curve + noise * true["noise"] * np.exp(shapes @ true.get("noise_weight", np.zeros(4)))])
    if name in ("log", "Box-Cox"):
        return special.inv_boxcox(z - 1, true.get("power", 0))
    return 4 * special.expit(z) if name == "bounds" else z


def amended_replicate(seed, name):
    """A transform is scaled by the target's geometric mean, so a table is kept only if that is 1."""
    rng, (options, own) = np.random.default_rng([3, seed]), AMENDED[name]
    priors, sizes = AMENDED_PRIORS | own, {"lengthscale": 2, "noise_weight": 4}
    while True:
        true = {
            key: getattr(rng, prior.name.lower())(prior["mu"], prior["sigma"], sizes.get(key))
            for key, prior in priors.items()
        }
        curve, y = amended_table(name, true, rng)
        if "transform" not in options or (np.isfinite(curve + y).all() and abs(np.log(y[1:]).mean()) < 0.01):
            break
    fit = GaussianProcess(priors=priors, **options, **settings("sample", seed), chains=2, draws=400)
    fit.fit(AMENDED_X[1:], y[1:])
    scale = {key: np.log if prior.name == "LogNormal" else np.positive for key, prior in priors.items()}
    pairs = {
        key: (own(np.ravel(true[key])[0]), own(thinned(fit, key).reshape(KEPT, -1)[:, 0])) for key, own in scale.items()
    }
    ties = rng.uniform(0, 1e-6, KEPT + 1)
    return pairs | {
        "curve at a new row": (curve[0], fit.sample_y(AMENDED_X[:1], KEPT, rng)[0]),
        "new observation": (y[0] + ties[0], fit.sample_y(AMENDED_X[:1], KEPT, rng, noise=True)[0] + ties[1:]),
    }


def nb_replicate(seed, method):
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
        return nb_replicate(seed + 10**6, method)
    fit = NaiveBayes({"n": "count"}, priors=NB_PRIORS, **settings(method, seed)).fit(X, y, classes=[0, 1])
    draws = {name: thinned(fit, name).reshape(KEPT, 2, -1)[..., -1] for name in true}

    def log_likelihood(class_share, mean, variance, rate, levels):
        terms = np.log(class_share[..., y]) + stats.norm.logpdf(X["x"], mean[..., y], np.sqrt(variance[..., y]))
        return np.sum(
            terms + stats.poisson.logpmf(X["n"], rate[..., y]) + stats.bernoulli.logpmf(X["b"], levels[..., y]), axis=-1
        )

    pairs = {f"{name}, class 0": (true[name][0], draws[name][:, 0]) for name in true}
    return pairs | {"log likelihood": (log_likelihood(**true), log_likelihood(**draws))}


def settings(method, seed):
    short = {"chains": 2, "draws": 300} if method == "nuts" else {}
    return {"method": method, "random_state": seed, "progressbar": False, "cores": 1, **short}


def quietly(replicate, *arguments):
    with warnings.catch_warnings(
        action="ignore", category=ConvergenceWarning
    ):  # every run counts, whatever its verdict
        return replicate(*arguments)


def simulate(replicate, count, *arguments, n_jobs=None):
    return Parallel(n_jobs)(delayed(quietly)(replicate, seed, *arguments) for seed in range(count))


def ranks_of(replications, width=1):
    """With `width`, the ranks in a posterior stretched by that factor about its median."""

    def rank(true, draws):
        return np.sum(np.median(draws) + width * (draws - np.median(draws)) < true)

    return pd.DataFrame([{name: rank(*pair) for name, pair in each.items()} for each in replications])


def p_values(ranks):
    """Two tests of uniformity for each quantity, and twice the smaller p-value.

    Kolmogorov and Smirnov's sees a shift, but is nearly blind to a wrong width. The ranks' Normal scores see that:
    their squares sum to a chi-squared variable.
    """
    spread = (ranks + np.random.default_rng(0).random(ranks.shape)) / (KEPT + 1)
    shift = spread.apply(lambda column: stats.kstest(column, "uniform").pvalue)
    squares = np.sum(stats.norm.ppf(spread) ** 2, axis=0)
    width = 2 * np.minimum(stats.chi2.cdf(squares, len(ranks)), stats.chi2.sf(squares, len(ranks)))
    return (2 * np.minimum(shift, width)).clip(upper=1)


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
    parser.add_argument("--amended", type=int, default=100, help="replications of each amended Gaussian process")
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
        "The Gaussian process gets 10 rows, or 20 if it is amended, and Naive Bayes 15 rows of a gaussian, a "
        "count and a yes/no feature. "
        "A section fails when its smallest p-value times their number is below 0.01.",
    )
    default = simulate(gp_replicate, options.replications, "sample", n_jobs=-1)
    add_section(page, "Gaussian process, default sampler", ranks_of(default))
    for title, replicate, count, method in (
        ("Gaussian process, NUTS", gp_replicate, options.nuts, "nuts"),
        *((f"Gaussian process, {name}", amended_replicate, options.amended, name) for name in AMENDED),
        ("Naive Bayes, exact draws", nb_replicate, options.replications, "sample"),
        ("Naive Bayes, NUTS", nb_replicate, options.nuts, "nuts"),
    ):
        if count:
            add_section(page, title, ranks_of(simulate(replicate, count, method, n_jobs=-1)))
    for title, width in (("A posterior of half the width", 0.5), ("A posterior of twice the width", 2)):
        add_section(page, title, ranks_of(default, width))
        page.findings[-1].text += " These are the default sampler's draws, stretched on purpose."
    add_section(
        page, "A sampler that returns the prior", ranks_of(simulate(gp_replicate, options.replications, None, gp_prior))
    )
    page.findings[-1].text += (
        " This one is wrong on purpose. It ignores the data, which no parameter's ranks can "
        "show: only the log likelihood's."
    )
    print(page.save("reports/simulation_check") / "report.html")
    return page


if __name__ == "__main__":
    page = main()
