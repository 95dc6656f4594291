"""Kernels, gradients and the PyMC models."""

import contextlib

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import Textbook, assert_same_density
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from howsure import InputError, Prior, kernels
from howsure.gp.kernels.parsing import parse
from howsure.gp.likelihood import Collapsed
from howsure.inference.space import Space, as_theta, pick
from howsure.inference.target import Target

KERNELS = [
    *("rbf", "matern12", "matern32", "matern52", "periodic", "rational_quadratic"),
    "linear(lengthscale=LogNormal(0, 1))",
    "additive + additive(b, a, lengthscale=LogNormal(0, 1))",
    "rbf(a) + matern32(b, group) * periodic(a) + linear(b) * rq",
    "(rbf(a) + matern52(a)) * rbf(b)",
]


def table(rows=25):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": rng.uniform(0, 5, rows), "b": rng.normal(3, 1, rows), "group": rng.choice(["u", "v", "w"], rows)}
    )
    return X.assign(known=rng.uniform(0.05, 0.2, rows)), np.sin(2 * X["a"]) + X["b"] + rng.normal(0, 0.2, rows)


@pytest.mark.parametrize(
    ("ours", "theirs", "columns"),
    [
        (kernels.RBF(lengthscale=[1.5, 0.7]), sk.RBF([1.5, 0.7]), 2),
        (kernels.Matern12(lengthscale=1.5), sk.Matern(1.5, nu=0.5), 2),
        (kernels.Matern32(lengthscale=1.5), sk.Matern(1.5, nu=1.5), 2),
        (kernels.Matern52(lengthscale=1.5), sk.Matern(1.5, nu=2.5), 2),
        (kernels.RationalQuadratic(lengthscale=1.5, alpha=0.7), sk.RationalQuadratic(1.5, 0.7), 2),
        (kernels.Periodic(lengthscale=1.5, period=2), sk.ExpSineSquared(1.5, 2), 1),
        (kernels.Linear(lengthscale=1), sk.DotProduct(0, "fixed"), 2),
        ("rbf(lengthscale=3) * periodic(period=2, lengthscale=1)", sk.RBF(3) * sk.ExpSineSquared(1, 2), 1),
    ],
)
def test_fixed_gp_is_scikit_learns(ours, theirs, columns):
    X, y = table()
    X = (X[["a", "b"]] - X[["a", "b"]].mean()).to_numpy()[:, :columns]
    new = np.random.default_rng(1).uniform(-4, 4, (30, columns))
    fit = Textbook(ours, "zero", priors={"amplitude": 2, "noise": 0.3}).fit(X, y)
    peer = GaussianProcessRegressor(4 * theirs + sk.WhiteKernel(0.09), alpha=0, optimizer=None).fit(X, y)
    np.testing.assert_allclose(fit.predict(new, return_std=True), peer.predict(new, return_std=True), atol=1e-6)
    assert fit.log_marginal_likelihood().item() == pytest.approx(peer.log_marginal_likelihood_value_, abs=1e-6)
    assert fit.draws_.shape == (1, 1) and fit.diagnose().verdict == "not applicable"


def assert_gradient(target, u):
    steps = 1e-5 * np.eye(len(u))
    value, slope = target.gradient(u)
    assert value == pytest.approx(target.values(u[None])[0])
    np.testing.assert_allclose(
        slope, (target.values(u + steps) - target.values(u - steps)) / 2e-5, rtol=2e-4, atol=1e-4
    )


@pytest.mark.parametrize("approximation", ["exact", "inducing"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_gradient_against_finite_differences(kernel, approximation):
    state = (
        Textbook(kernel, "linear", approximation, known_noise="known", method="map", random_state=0).fit(*table()).spec_
    )
    u = np.random.default_rng(0).normal(0, 0.4, state.space.size)
    assert_gradient(Target(state.space, state.marginal), u)
    space = Space(state.parameters[:-2])
    for method in ("sample", "map"):
        assert_gradient(Target(space, Collapsed(state.solver, state.parameters[-2:], method)), u[: space.size])


@pytest.mark.parametrize("kernel", ["rbf", "matern32(a) + rbf(b)"])
def test_hilbert_gradient_against_finite_differences(kernel):
    X, y = table(60)
    fit = Textbook(kernel, approximation="hsgp", known_noise="known", method="map", random_state=0)
    state = fit.fit(X.drop(columns="group"), y).spec_
    assert_gradient(
        Target(state.space, state.marginal), state.space.unconstrain(as_theta(fit.draws_.subset(1)))[0] + 0.1
    )


@pytest.mark.parametrize(
    ("kernel", "mean", "priors"),
    [
        ("rbf", "constant", None),
        ("matern52", "zero", {"noise_variance": Prior("HalfNormal", sigma=1), "lengthscale[b]": 2}),
        (
            KERNELS[-2],
            "linear",
            {"noise": Prior("Uniform", lower=0.1, upper=2), "slope[a]": Prior("Laplace", mu=0, b=1)},
        ),
    ],
)
def test_model_agrees_with_pm_gp_marginal(kernel, mean, priors):
    fit = Textbook(kernel, mean, known_noise="known", priors=priors, method="map", random_state=0).fit(*table())
    assert_same_density(fit.model_, fit.plain_model(), 1e-5)


def test_samplers_target_the_models_density():
    priors = {
        "lengthscale[a]": Prior("InverseGamma", alpha=3, beta=2),
        "lengthscale[b]": Prior("Weibull", alpha=2, beta=3),
        "lengthscale[group]": Prior("Gamma", alpha=2, beta=1),
        "amplitude": Prior("HalfNormal", sigma=2),
        "noise": Prior("Exponential", lam=2),
    }
    fit = Textbook(priors=priors, known_noise="known", method="map", random_state=0).fit(*table())
    state, logp = fit.spec_, fit.model_.compile_logp(mode="FAST_COMPILE")
    u = np.random.default_rng(0).normal(0, 0.5, (4, state.space.size))
    names = [variable.name for variable in fit.model_.value_vars]
    shapes = [fit.model_.initial_point()[name].shape for name in names]
    theirs = [
        logp({n: value.reshape(s) for n, value, s in zip(names, z, shapes)})
        for z in state.space.centre + state.space.scale * u
    ]
    assert np.ptp(Target(state.space, state.marginal).values(u) - theirs) < 1e-8
    assert_gradient(Target(state.space, state.marginal), u[0])


def test_collapsed_intercept_is_the_integral(wave_fit):
    state, theta = wave_fit.spec_, pick(as_theta(wave_fit.draws_.subset(4)), [0, 1])
    prior, grid = state.parameters[-1].priors[0], np.linspace(-8, 8, 801)
    integrals = []
    for draw in (0, 1):
        values = state.marginal.values(pick(theta, [draw] * len(grid)) | {"intercept": grid[:, None]})
        integrals.append(np.logaddexp.reduce(values - 0.5 * ((grid - prior["mu"]) / prior["sigma"]) ** 2))
    assert np.ptp(Collapsed(state.solver, state.parameters[-1:], "sample").values(theta) - integrals) < 1e-6


@pytest.mark.filterwarnings("ignore:Numba will use object mode", "ignore:.*fork.*:DeprecationWarning")
@pytest.mark.slow
def test_pm_sample_runs_on_the_model(wave_fit):
    trace = pm.sample(
        400, tune=300, chains=2, cores=1, model=wave_fit.model_, nuts_sampler="nutpie", random_seed=0, progressbar=False
    )
    assert trace.posterior["noise"].mean() == pytest.approx(wave_fit.summary().loc["noise", "mean"], rel=0.05)


def test_map_without_jacobian_is_find_map(wave):
    fit = Textbook(method="map", jacobian=False, random_state=0).fit(wave, "y")
    found = pm.find_MAP(
        model=fit.plain_model(),
        jitter=False,
        return_inferencedata=True,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    for name in ("lengthscale", "amplitude", "noise"):
        assert fit.draws_.values[name].item() == pytest.approx(found.posterior[name].item(), rel=2e-3)


def test_mle_reaches_scikit_learns_optimum(wave):
    peer = GaussianProcessRegressor(1 * sk.RBF() + sk.WhiteKernel(0.1), alpha=0).fit(wave[["x"]], wave["y"])
    fit = Textbook(mean="zero", method="mle").fit(wave, "y")
    assert fit.log_marginal_likelihood().item() == pytest.approx(peer.log_marginal_likelihood_value_, abs=1e-6)


def test_composite_names_take_priors():
    X, y = table()
    kernel = kernels.RBF("a", name="trend") + kernels.RBF("a") * kernels.Periodic("a", period=3)
    assert (
        kernels.parse("rbf(a, name=trend) + rbf('a') * periodic(a, period=3)") == kernel == kernels.parse(repr(kernel))
    )
    fit = Textbook(kernel, priors={"trend_lengthscale": 7, "rbf_periodic_amplitude": 0.5}, method="map").fit(X, y)
    assert fit.summary().loc[
        ["trend_lengthscale[a]", "periodic_period[a]", "rbf_periodic_amplitude"], "mean"
    ].tolist() == [7, 3, 0.5]
    with pytest.raises(InputError, match="trend_lengthscale, rbf_lengthscale, periodic_lengthscale, periodic_period"):
        Textbook(kernel, priors={"lengthscale": 1}).fit(X, y)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rfb", "Did you mean 'rbf'"),
        ("rbf +", "Cannot read"),
        ("rbf - rbf", "Cannot read"),
        ("__import__('os').getcwd()", "Cannot read"),
        ("rbf(lengthscale=open('x'))", "Name the arguments"),
        ("periodic(perod=1)", "Did you mean 'period'"),
        ("(" * 100 + "rbf" + ")" * 100, "nesting"),
        (" * ".join(["(rbf + rbf)"] * 30), "kernel terms"),
    ],
)
def test_bad_expressions_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        kernels.parse(text)


def test_a_subclass_is_never_taken_for_its_parent(wave):
    class Cauchy(kernels.RBF):
        @staticmethod
        def profile(h, values):
            return 1 / (1 - 2 * h)

    with pytest.raises(InputError, match="Cauchy is not one that howsure knows"):
        Textbook(Cauchy() + kernels.Linear()).fit(wave, "y")


PIECES = ["rbf", "periodic", "linear", "Normal", "Gamma", "period=", "sigma=", "x", "1", "1e999", "-2", "9" * 400]


@given(st.lists(st.sampled_from([*PIECES, *"()[]+*,='. \0é", "**", "(" * 300, "-" * 3000]), max_size=12).map("".join))
@settings(max_examples=500)
def test_any_text_gives_a_kernel_or_a_prior_or_an_input_error(text):
    for start in ("", "rbf(", "Normal(", "periodic(period=", "Gamma(2, "):
        for read in (parse, Prior.parse):
            with contextlib.suppress(InputError):
                assert read(start + text + ")" * bool(start)) is not None


def test_a_fixed_term_follows_a_new_value():
    X, y = table()
    spec = Textbook("rbf(a, lengthscale=1)", method="map").fit(X[["a"]], y).spec_
    theta, x = spec.space.constrain(np.zeros((1, spec.space.size))) | {"amplitude": np.ones((1, 1))}, spec.rows.X
    for length in (1.0, 3.0):
        found = spec.covariance.matrix(theta | {"lengthscale": np.array([[length]])}, x, x)[0]
        np.testing.assert_allclose(found, np.exp(-0.5 * ((x - x.T) / length) ** 2))
