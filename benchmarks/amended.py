"""Each amended GP beside NUTS on a PyMC model written by hand: whether they agree, and how quickly each mixes."""

import argparse

import by_hand
import numpy as np
import pymc as pm
from speed import agreement, ess, gp_priors, row, smooth_table, timed

from howsure import GaussianProcess


def latent(X, y, p, cov):
    curve = p["intercept"] + pm.gp.Latent(cov_func=cov).prior("f", X=X)
    if "freedom" in p:
        pm.StudentT("y", nu=p["freedom"], mu=curve, sigma=p["noise"], observed=y)
    else:
        pm.NegativeBinomial("y", mu=pm.math.exp(curve), alpha=p["noise"] ** -2, observed=y)


def scale_mixture(X, y, p, cov):
    """Student-t noise again, in a form that NUTS can follow."""
    stretch = pm.InverseGamma("stretch", alpha=p["freedom"] / 2, beta=p["freedom"] / 2, shape=len(y))
    pm.MvNormal("y", p["intercept"], cov(X) + np.eye(len(y)) * stretch * p["noise"] ** 2, observed=y)


def box_cox_with_varying_noise(X, y, p, cov):
    typical = np.exp(np.log(y).mean())
    z = typical * (1 + ((y / typical) ** p["power"] - 1) / p["power"])
    bumps = np.exp(-0.5 * (X / X.std(axis=0) / 0.8) ** 2)
    shapes = np.stack([X / X.std(axis=0), bumps - bumps.mean(axis=0)], axis=-1).reshape(len(X), -1)
    sds = p["noise"] * pm.math.exp(pm.math.dot(shapes, p["noise_weight"]))
    normal = pm.MvNormal.dist(p["intercept"] * np.ones(len(y)), cov(X) + np.eye(len(y)) * sds**2)
    pm.Potential("y", pm.logp(normal, z) + (p["power"] - 1) * np.log(y / typical).sum())


def share(X, y, p, cov):
    pm.MvNormal("y", p["intercept"], cov(X) + np.eye(len(y)) * p["noise"] ** 2, observed=25 * np.log(y / (100 - y)))


def jobs(rows):
    """Each model's options, target and likelihood by hand, and the ratio of effective draws per second to reach."""
    rng, (X, noisy) = np.random.default_rng(1), smooth_table(rows, 2)
    curve = np.sin(1.8 * X[:, 0]) + 0.5 * X[:, 1]
    heavy = curve + 0.4 * rng.standard_t(3, rows)
    return X - X.mean(axis=0), {
        "Student-t": ({"observation": "student"}, heavy, latent, 10),
        "Student-t as a scale mixture": ({"observation": "student"}, heavy, scale_mixture, None),
        "counts": ({"observation": "count"}, rng.poisson(np.exp(1 + curve) * rng.gamma(5, 0.2, rows)), latent, 10),
        "Box-Cox and varying noise": (
            {"transform": "box-cox", "varying_noise": True},
            np.exp(curve + rng.normal(0, 0.3 * np.exp(0.3 * X[:, 0]))),
            box_cox_with_varying_noise,
            None,
        ),
        "bounds": ({"bounds": (0, 100)}, 100 / (1 + np.exp(-noisy)), share, None),
    }


def sample_by_hand(X, y, priors, likelihood):
    with pm.Model() as model:
        p = by_hand.declare(priors)
        likelihood(X, y, p, p["amplitude"] ** 2 * pm.gp.cov.ExpQuad(X.shape[1], ls=p["lengthscale"]))
    return by_hand.sample(model, chains=2, tune=500)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=60)
    X, models = jobs(rows := parser.parse_args().rows)
    GaussianProcess().fit(*smooth_table(10, 1))  # pays for the imports
    for name, (options, y, likelihood, target) in models.items():
        fit, seconds = timed(GaussianProcess(textbook=True, random_state=0, **options).fit, X, y)
        trace, their_seconds = timed(sample_by_hand, X, y, priors := gp_priors(fit), likelihood)
        names = list(priors)
        rates = ess(fit.idata_, names) / seconds, ess(trace, names) / their_seconds
        check = f"{agreement(fit.idata_, trace, names)}; the baseline's ESS is {ess(trace, names):.0f}"
        row(f"{name}, {rows} x 2", "PyMC by hand", *rates, target, check, "ESS/s")
