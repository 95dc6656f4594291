"""The baselines: each job as the PyMC and ArviZ manuals would have it written. Nothing here imports howsure.

Priors arrive as {name: (PyMC distribution, arguments)}, so that both sides have the same ones.
"""

import json
import logging
import sys
import tempfile
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from threadpoolctl import threadpool_limits

warnings.simplefilter("ignore")
logging.getLogger("pymc").setLevel(logging.ERROR)


def declare(priors, **options):
    return {
        name: getattr(pm, family)(name, **{k: np.array(v) for k, v in arguments.items()}, **options)
        for name, (family, arguments) in priors.items()
    }


def sample(model, **options):
    """With one BLAS thread for each chain, as howsure has. PyMC's default would oversubscribe the cores."""
    options = {"chains": 4, "cores": 2, "blas_cores": None, "random_seed": 0, "progressbar": False} | options
    with threadpool_limits(1):
        return pm.sample(model=model, nuts_sampler="nutpie", **options)


def gp_model(X, y, priors):
    with pm.Model() as model:
        p = declare(priors)
        cov = p["amplitude"] ** 2 * pm.gp.cov.ExpQuad(X.shape[1], ls=p["lengthscale"])
        gp = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(p["intercept"]), cov_func=cov)
        gp.marginal_likelihood("y", X=X, y=y, sigma=p["noise"])
    return model, gp


def hsgp_model(X, y, priors):
    with pm.Model() as model:
        p = declare(priors)
        gp = pm.gp.HSGP(m=[40], c=2.0, cov_func=p["amplitude"] ** 2 * pm.gp.cov.ExpQuad(1, ls=p["lengthscale"]))
        pm.Normal("y", p["intercept"] + gp.prior("f", X=X), p["noise"], observed=y)
    return model


def gp_predictions(X, y, priors, trace, new):
    model, gp = gp_model(X, y, priors)
    with model:
        gp.conditional("f", new)
        return pm.sample_posterior_predictive(
            trace, var_names=["f"], random_seed=0, progressbar=False
        ).posterior_predictive["f"]


def numpyro_gp(X, y, priors, draws):
    import jax
    import numpyro
    from numpyro import distributions, infer

    numpyro.enable_x64()
    numpyro.set_host_device_count(2)

    def model():
        p = {
            n: numpyro.sample(n, getattr(distributions, f)(np.array(a["mu"]), np.array(a["sigma"])))
            for n, (f, a) in priors.items()
        }
        Z = X / p["lengthscale"]
        K = p["amplitude"] ** 2 * jax.numpy.exp(-0.5 * ((Z[:, None] - Z) ** 2).sum(-1)) + p["noise"] ** 2 * np.eye(
            len(y)
        )
        numpyro.sample("y", distributions.MultivariateNormal(p["intercept"] + 0 * y, K), obs=y)

    run = infer.MCMC(infer.NUTS(model), num_warmup=400, num_samples=draws, num_chains=2, progress_bar=False)
    run.run(jax.random.key(0))
    return az.from_dict(
        {"posterior": {name: np.asarray(v) for name, v in run.get_samples(group_by_chain=True).items()}}
    )


def nb_model(X, y, priors, codes=None):
    """Gaussian columns X and categorical columns `codes`, with one likelihood term per cell."""
    classes = y.max() + 1
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("class_share", np.ones(classes)), observed=y)
        variance = pm.InverseGamma("variance", 1, np.array(priors["beta"]), shape=(classes, X.shape[1]))
        mean = pm.Normal("mean", np.array(priors["centre"]), pm.math.sqrt(variance / np.array(priors["strength"])))
        pm.Normal("x", mean[y], pm.math.sqrt(variance)[y], observed=X)
        for name, column in (codes or {}).items():
            levels = pm.Dirichlet(f"levels_{name}", np.ones((classes, column.max() + 1)))
            pm.Categorical(name, levels[y], observed=column)
    return model


def checked(model, names, observed):
    """A report's checks: sampling, both predictive checks, leave-one-out, sensitivity, MAP, and their plots."""
    from matplotlib import pyplot

    with model:
        trace = sample(model)
        trace.update(pm.sample_prior_predictive(random_seed=0))
        pm.sample_posterior_predictive(trace, extend_inferencedata=True, random_seed=0, progressbar=False)
        pm.compute_log_likelihood(trace, progressbar=False)
        pm.stats.compute_log_prior(trace, progressbar=False)
        pm.find_MAP(progressbar=False)
    tables = [
        az.summary(trace),
        az.psense_summary(trace),
        az.loo(trace, var_name=observed),
        az.diagnose(trace, show_diagnostics=False),
    ]
    folder = tempfile.TemporaryDirectory()
    picture = f"{folder.name}/plot.png"
    for plot in (az.plot_rank, az.plot_trace, az.plot_prior_posterior):
        plot(trace, var_names=names).savefig(picture)
    for group in ("prior_predictive", "posterior_predictive"):
        az.plot_ppc_dist(trace, var_names=[observed], group=group).savefig(picture)
    if trace.log_likelihood[observed].ndim > 2:  # gp.Marginal is one observation, on which this fails
        az.plot_loo_pit(trace, var_names=[observed]).savefig(picture)
    pyplot.close("all")
    return trace, tables


def main(job, path, priors):
    """Run as a script, for the jobs that are timed from a new process."""
    table, priors = pd.read_csv(path).dropna(), json.loads(priors)
    if job == "classify":
        y = pd.factorize(table.pop("species"), sort=True)[0]
        codes = {name: pd.factorize(table.pop(name))[0] for name in ("island", "sex")}
        checked(nb_model(table.to_numpy(float), y, priors, codes), ["class_share"], "x")
        return
    X, y = table[["x"]].to_numpy(), table["y"].to_numpy()
    if job == "posterior":
        print(float(az.summary(sample(gp_model(X, y, priors)[0]))["ess_bulk"].min()))
        return
    trace, _ = checked(gp_model(X, y, priors)[0], list(priors), "y")
    gp_predictions(X, y, priors, trace.isel(draw=slice(None, None, 10)), np.linspace(0, 10, 200)[:, None])


if __name__ == "__main__":
    main(*sys.argv[1:])
