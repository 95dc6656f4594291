"""PyMC's own functions work on a fit's models with its idata_, and are right."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import Textbook, bundled
from scipy import stats
from scipy.special import logsumexp, softmax
from test_gp_kernels import table
from test_nb_answers import FEATURES, mixed_table
from test_nb_pymc import OTHER_PRIORS

from howsure import NaiveBayes, Prior

QUICK = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
SAMPLING = {"random_seed": 0, "progressbar": False} | QUICK
BOTH = pytest.mark.parametrize(
    "get", [lambda fit: fit._pymc().fast_model(fit.spec_), lambda fit: fit.plain_model()], ids=["model_", "plain"]
)


@pytest.fixture(scope="module")
def gp():
    priors = {"lengthscale[a]": Prior("Gamma", alpha=4, beta=4), "lengthscale[group]": 3}
    return Textbook(mean="linear", known_noise="known", priors=priors, random_state=0).fit(*table())


@pytest.fixture(scope="module")
def nb():
    X, y = mixed_table(0, 45)
    X["essay"] = [" ".join(f"w{word}" for word in range(row * 4, row * 4 + 9)) for row in range(45)]
    return NaiveBayes(FEATURES | {"essay": "text"}, textbook=True, draws=250, random_state=0).fit(X, y)


def some(fit, step=10):
    return fit.idata_.isel(draw=slice(None, None, step))


def log_likelihood(fit, model, step=10):
    return pm.compute_log_likelihood(
        some(fit, step), model=model, extend_inferencedata=False, progressbar=False, **QUICK
    )


def assert_complete(model, idata):
    assert model.observed_RVs and model.data_vars
    assert all(variable.name in model.named_vars_to_dims for variable in model.observed_RVs)
    for variable in model.free_RVs:
        assert idata.posterior[variable.name].dims[2:] == tuple(model.named_vars_to_dims.get(variable.name, ()))
    observed = {f"{variable.name}_data": idata.observed_data[variable.name] for variable in model.observed_RVs}
    for variable in model.data_vars:
        kept = observed[variable.name] if variable.name in observed else idata.constant_data[variable.name]
        np.testing.assert_array_equal(variable.get_value(), kept)


@BOTH
@pytest.mark.parametrize("name", ["gp", "nb"])
def test_idata_has_every_variable_and_the_models_draw(name, get, request):
    fit = request.getfixturevalue(name)
    assert_complete(model := get(fit), fit.idata_)
    assert all(variable.name in pm.model_to_graphviz(model).source for variable in model.basic_RVs)
    prior = pm.sample_prior_predictive(5, model=model, random_seed=0, **QUICK).prior_predictive
    for variable in model.observed_RVs:
        assert prior[variable.name].shape[2:] == fit.idata_.observed_data[variable.name].shape


def test_idata_has_the_variables_of_mixed_priors():
    X, y = mixed_table(0)
    X = X.assign(age=np.sqrt(np.arange(len(X))), height=np.cos(np.arange(len(X))))
    fit = NaiveBayes(FEATURES, priors=OTHER_PRIORS | {"mean[height]": 0.0}, method="map").fit(X, y)
    for model in (fit.model_, fit.plain_model()):
        assert_complete(model, fit.idata_)
        names = [variable.name for variable in model.deterministics]
        found = pm.compute_deterministics(fit.idata_.posterior.to_dataset(), model=model, progressbar=False, **QUICK)
        for name in set(names) & set(fit.draws_.values):
            np.testing.assert_allclose(found[name], fit.draws_.values[name])


def test_the_calibration_model_has_its_data():
    fit = NaiveBayes(FEATURES, calibrate=True, method="map").fit(*mixed_table(3, 45))
    assert_complete(fit.calibration_model_, fit.calibration_idata_)


def test_replicated_penguins_live_on_their_own_islands(penguin_fit):
    birds, idata = bundled("penguins"), some(penguin_fit, 20)
    rows = pm.sample_posterior_predictive(idata, model=penguin_fit.plain_model(), **SAMPLING).posterior_predictive
    gentoo = (birds["species"] == "Gentoo").to_numpy()
    assert (rows["x0_island"].to_numpy()[..., gentoo] == 0).mean() == pytest.approx(125 / 127, abs=0.005)
    totals = pm.sample_posterior_predictive(idata, model=penguin_fit.model_, **SAMPLING).posterior_predictive
    assert totals["levels_count"].sel({"class": "Gentoo", "level": "island=Biscoe"}).mean() == pytest.approx(
        124 * 125 / 127, abs=0.5
    )
    for name in ("class_rows", "feature_average"):
        np.testing.assert_allclose(totals[name].mean(("chain", "draw")), idata.observed_data[name], rtol=0.04)
    np.testing.assert_allclose(
        totals["feature_squares"].mean(("chain", "draw")), idata.observed_data["feature_squares"], rtol=0.1
    )


def test_naive_bayes_log_likelihood_is_scipys(nb):
    X, y = mixed_table(0, 45)
    rows, totals = log_likelihood(nb, nb.plain_model()), log_likelihood(nb, nb.model_)
    draws, seen = some(nb).posterior.isel(feature=0), X["size"].notna().to_numpy()
    mean, variance = (draws[name].sel({"class": y[seen]}).to_numpy() for name in ("mean", "variance"))
    np.testing.assert_allclose(rows["x0_size"], stats.norm.logpdf(X["size"][seen], mean, np.sqrt(variance)))
    plain, fast = (
        sum(each.to_numpy().reshape(100, -1).sum(axis=1) for each in terms.values()) for terms in (rows, totals)
    )
    assert np.ptp(plain) > 10 and np.ptp(plain - fast) < 1e-6


@pytest.mark.slow
def test_naive_bayes_predicts_new_rows_in_plain_pymc(nb):
    new, model, joint = mixed_table(5, 45)[0][6:14].assign(essay="w3 w20"), nb.plain_model(), []
    for label in nb.classes_:
        pm.set_data(data := nb.pymc_data(new, [label] * len(new)), model=model)
        total = np.zeros((1000, len(new)))
        for name, terms in log_likelihood(nb, model, 1).items():
            total[:, data.get(f"{name}_rows", slice(None))] += terms.to_numpy().reshape(1000, -1)
        joint.append(logsumexp(total, axis=0))
    np.testing.assert_allclose(softmax(joint, axis=0).T, nb.predict_table(new).filter(regex=r"^p\["), atol=0.06)


def test_statistics_can_be_replicated_at_another_size(nb):
    model = nb._pymc().fast_model(nb.spec_)
    pm.set_data({"total_rows": 4500}, model=model)
    found = pm.sample_posterior_predictive(some(nb), model=model, var_names=["class_rows"], **SAMPLING)
    np.testing.assert_allclose(found.posterior_predictive["class_rows"].mean(("chain", "draw")), 1500, rtol=0.07)


@BOTH
def test_gp_log_likelihood_on_its_own_rows_and_on_others(gp, get):
    model, (X, y) = get(gp), table(9)
    np.testing.assert_allclose(log_likelihood(gp, model, 100)["y"], gp.log_marginal_likelihood()[:, ::100], atol=1e-6)
    pm.set_data(gp.pymc_data(X, y), model=model)
    draw, numbers = gp.idata_.posterior.isel(chain=0, draw=0), X[["a", "b"]].to_numpy()
    gaps = np.dstack([numbers[:, None] - numbers, X["group"].to_numpy()[:, None] != X["group"].to_numpy()])
    K = draw["amplitude"].item() ** 2 * np.exp(-0.5 * np.sum((gaps / draw["lengthscale"].to_numpy()) ** 2, axis=2))
    mean = draw["intercept"].item() + (numbers - table()[0][["a", "b"]].mean().to_numpy()) @ draw["slope"].to_numpy()
    expected = stats.multivariate_normal.logpdf(y, mean, K + np.diag(draw["noise"].item() ** 2 + X["known"] ** 2))
    assert log_likelihood(gp, model, 200)["y"][0, 0].item() == pytest.approx(expected)


@BOTH
def test_gp_replicates_are_new_curves_with_the_posteriors_parameters(gp, get):
    drawn = pm.sample_posterior_predictive(some(gp), model=get(gp), **SAMPLING).posterior_predictive["y"]
    posterior, known = some(gp).posterior, table()[0]["known"].to_numpy()
    inputs = gp.idata_.constant_data["X"].to_numpy()[:, :2]
    mean = (
        posterior["intercept"].to_numpy()[..., None] + posterior["slope"].to_numpy() @ (inputs - inputs.mean(axis=0)).T
    )
    sd = np.sqrt((posterior["amplitude"] ** 2 + posterior["noise"] ** 2).to_numpy()[..., None] + known**2)
    standard = ((drawn - mean) / sd).to_numpy()
    assert abs(standard.mean()) < 0.08 and standard.std() == pytest.approx(1, abs=0.06)


@BOTH
def test_gp_predicts_new_rows_in_plain_pymc(gp, get):
    new = pd.DataFrame({"a": [0.5, 2.5, 7], "b": [3, 4, 2], "group": ["u", "w", "unseen"]})
    with get(gp) as model:
        model.gp.conditional("new", gp.pymc_data(new)["X"], pred_noise=True)
        drawn = pm.sample_posterior_predictive(some(gp, 4), var_names=["new"], **SAMPLING).posterior_predictive["new"]
    expected = gp.predict_table(new)
    assert (np.abs(drawn.mean(("chain", "draw")) - expected["mean"]) < 0.15 * expected["obs_sd"]).all()
    np.testing.assert_allclose(drawn.std(("chain", "draw")), expected["obs_sd"], rtol=0.12)
