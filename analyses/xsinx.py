"""Seven noisy points of x sin(x): does the band hold the true curve?"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from howsure import GaussianProcess, Report, plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=200)
SEEDS = parser.parse_args().seeds
X, GRID = np.array([[1, 2.5, 3, 5, 6, 7, 8]]).T, np.linspace(0, 10, 201)[:, None]
RECIPE = "scikit-learn recipe"
COLOURS = plots.COLOURS | {RECIPE: plots.COLOURS["MLE"]}  # the recipe is maximum likelihood with the noise held fixed


def truth(x):
    return (x * np.sin(x))[:, 0]


def fit_three(seed):
    y = truth(X) + np.random.default_rng(seed).normal(0, 0.5, len(X))
    recipe = GaussianProcessRegressor(
        ConstantKernel(1, (1e-3, 1e3)) * RBF(10, (1e-2, 1e2)), alpha=0.1, n_restarts_optimizer=9, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        recipe.fit(X, y)
    fits = {
        name: GaussianProcess(textbook=True, method=m, random_state=seed, progressbar=False).fit(X, y)
        for name, m in (("MAP", "map"), ("full Bayes", "sample"))
    }
    return y, {RECIPE: recipe, **fits}


def band(fit):
    if isinstance(fit, GaussianProcess):
        return fit.predict_table(GRID)[["mean", "curve_lower", "curve_upper"]].to_numpy().T
    mean, sd = fit.predict(GRID, return_std=True)
    return mean, mean - 1.96 * sd, mean + 1.96 * sd


def score(seed):
    scores = {}
    for name, fit in fit_three(seed)[1].items():
        _, lower, upper = band(fit)
        miss = np.maximum(lower - truth(GRID), 0) + np.maximum(truth(GRID) - upper, 0)
        scores[name] = {
            "coverage": np.mean(miss == 0),
            "width": np.mean(upper - lower),
            "interval score": np.mean(upper - lower + 40 * miss),
        }
    return pd.DataFrame(scores).T


def draw(axis, fit, x, y, title, colour):
    mean, lower, upper = band(fit)
    axis.fill_between(GRID[:, 0], lower, upper, color=colour, alpha=0.3, lw=0)
    axis.plot(GRID, mean, color=colour)
    axis.plot(GRID, truth(GRID), "k:", label="x sin(x)")
    axis.plot(x[:7], y[:7], "ko", ms=4, label="data")
    axis.set(title=title, xlabel="x", ylim=(-14, 16))
    return np.mean(upper - lower)


y, fits = fit_three(0)
bands, axes = plots.new_figure(3, height=2.9, sharey=True)
for axis, (name, fit) in zip(axes, fits.items()):
    draw(axis, fit, X, y, name, COLOURS[name])

posterior, mode = fits["full Bayes"].idata_.posterior, fits["MAP"].idata_.posterior
found = fits[RECIPE].kernel_
recipe = {"lengthscale": found.k2.length_scale, "amplitude": np.sqrt(found.k1.constant_value), "noise": np.sqrt(0.1)}
joint, axes = plots.new_figure(2, height=2.9)
for axis, name in zip(axes, ("amplitude", "noise")):
    axis.scatter(
        posterior["lengthscale"],
        posterior[name],
        s=4,
        lw=0,
        alpha=0.35,
        color=COLOURS["full Bayes"],
        label="posterior draws",
    )
    axis.plot(
        mode["lengthscale"].item(), mode[name].item(), "D", mfc="none", mec=COLOURS["MAP"], mew=2, ms=13, label="MAP"
    )
    axis.plot(recipe["lengthscale"], recipe[name], "X", color=COLOURS[RECIPE], mec="white", ms=9, label=RECIPE)
    axis.set(xscale="log", yscale="log", xlabel="length scale", ylabel=name)

scores = pd.concat(Parallel(-1)(delayed(score)(seed) for seed in range(SEEDS))).groupby(level=0, sort=False).mean()
best = scores["interval score"].idxmin()

x, fit, rng, widths = X, fits["full Bayes"], np.random.default_rng(1), []
shrinking, axes = plots.new_figure(4, 2, 2.2, sharey=True, sharex=True)
for added, axis in enumerate(axes):
    widths.append(draw(axis, fit, x, y, f"{len(x)} points", COLOURS["full Bayes"]))
    axis.plot(x[7:], y[7:], "o", mfc="white", mec="k", ms=6, label="added")
    if added < 3:
        new = fit.suggest(1, GRID)[["x0"]].to_numpy()
        axis.axvline(new.item(), color=COLOURS["prior"], lw=1, label="measure here next")
        x, y = np.r_[x, new], np.r_[y, truth(new) + rng.normal(0, 0.5)]
        fit = GaussianProcess(textbook=True, random_state=0).fit(x, y)

page = Report(
    "Seven points of x sin(x)",
    "A Gaussian process with one best set of hyperparameters, and with all the plausible ones.",
)
page.add(
    "Three bands",
    "The points are x sin(x) at 1, 2.5, 3, 5, 6, 7 and 8, plus noise with sd 0.5. The usual scikit-learn recipe is a "
    "constant times an RBF, with alpha=0.1 and 9 restarts. MAP and full Bayes use howsure's "
    "default priors, and learn the noise.",
    figure=plots.finish(bands),
    alt="Three fitted curves with their bands",
    caption="Each band claims to hold the true curve (dotted) with 95% probability. Look "
    "at both ends, beyond the data. "
    "Full Bayes' band leans towards the average, because a few draws take much of the swing for noise.",
)
page.add(
    "What seven points leave open",
    "A point estimate predicts as if its hyperparameters were known. The posterior shows how many others fit: "
    "short scales and long, little noise and much. Full Bayes averages the predictions of them all.",
    figure=plots.finish(joint),
    alt="Posterior draws of the hyperparameters, with the point estimates marked",
    caption="Each dot is one posterior draw, on logarithmic axes. The recipe does not learn the "
    "noise: alpha=0.1 fixes it at 0.32.",
)
page.add(
    f"Over {SEEDS} noise seeds",
    f"The recipe's 95% band holds {scores.loc[RECIPE, 'coverage']:.1%} of the true curve on [0, 10], MAP's "
    f"{scores.loc['MAP', 'coverage']:.1%} "
    f"and full Bayes' {scores.loc['full Bayes', 'coverage']:.1%}. A band can cover by being wide, so "
    "the interval score adds to the "
    f"width 40 times any miss; lower is better. The best score here belongs to {best}.",
    table=scores.rename_axis("method"),
)
page.add(
    "Where to measure next",
    "suggest picks the x whose measurement should most reduce the curve's variance over [0, 10]. Measuring there and "
    f"refitting, three times, takes the band's mean width from {widths[0]:.1f} to {widths[-1]:.1f}. The points "
    f"were {', '.join(f'{v:g}' for v in x[7:, 0])}.",
    figure=plots.finish(shrinking),
    alt="The band as three suggested points are added",
    caption="Read left to right, then down. The grey line in each panel becomes a hollow point in the next.",
)
print(page.save("reports/xsinx") / "report.html")
