"""Save a small fit of every kind, with its answers, into the folder given: `python tests/saved/make.py FOLDER`.

format_1/ was written by commit 2cd671e. A released format's folder is never written again.
"""

import io
import json
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from howsure import GaussianProcess, NaiveBayes, Prior, kernels, read_table

SHORT = {"random_state": 3, "chains": 2, "draws": 60}
FAMILIES = {"visits": "count", "note": "text"}


def measurements(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.uniform(0, 4, rows).round(3),
            "batch": rng.integers(40, size=rows).astype(float),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), unit="D"),
            "month": rng.choice(pd.date_range("2020-01-01", periods=36, freq="MS"), rows),
            "site": rng.choice(["north", "south", "é/w"], rows),
            "sd": rng.choice([0.05, 0.2], rows),
        }
    )
    return table.assign(y=np.sin(2 * table["x"]) + (table["site"] == "north") + rng.normal(0, 0.2, rows))


def cases(rows, seed=0):
    rng = np.random.default_rng(seed)
    kind = np.resize(["a", "b", "c"], rows)
    shift = np.where(kind == "a", 1, 0)
    table = pd.DataFrame(
        {
            "size": rng.normal(50 + 5 * shift, 4).round(2),
            "age": rng.normal(9 - shift).round(2),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(90 + 90 * shift), unit="D"),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "flag": rng.integers(2, size=rows).astype(float),
            "visits": rng.poisson(1 + 3 * shift).astype(float),
            "note": [" ".join(rng.choice(["Up", "down", "left", "up!"], 3)) for _ in range(rows)],
            "essay": [" ".join(f"w{word}" for word in rng.integers(200 + 60 * s, size=25)) for s in shift],
            "ticket": [f"T{seed}-{row}" for row in range(rows)],
            "same": 1.5,
        }
    )
    gaps = rng.random(table.shape) < 0.08
    gaps[:6] = False
    return table.mask(gaps).assign(kind=kind)


def regressors():
    few, many = measurements(30), measurements(600)
    line, long_line = few[["x", "y"]], many[["x", "y"]][:200]
    for method in ("sample", "nuts", "map", "mle"):
        yield method, GaussianProcess(method=method, **SHORT).fit(line, "y")
    yield "flat_map", GaussianProcess(method="map", jacobian=False, **SHORT).fit(line, "y")
    fixed = {"lengthscale": 1, "amplitude": 1, "noise": 0.3}
    yield "fixed", GaussianProcess(mean="zero", priors=fixed, **SHORT).fit(line, "y")
    yield "exact_draws", GaussianProcess(priors=fixed, **SHORT).fit(line, "y")
    kernel = kernels.Matern32("x", "site", "batch", name="trend") + kernels.Periodic(
        "month", period=1
    ) * kernels.Linear("day")
    mixed = GaussianProcess(kernel, "linear", known_noise="sd", categorical=["batch"], time_unit="month", **SHORT)
    yield "mixed", mixed.fit(few.assign(x=few["x"].mask(few.index == 4), batch=few["batch"] % 3, same=1), "y")
    priors = {"noise_variance": "HalfCauchy(beta=0.1)", "lengthscale[x]": Prior("Gamma", alpha=2, beta=2)}
    yield "other_priors", GaussianProcess("rq", priors=priors, **SHORT).fit(few[["x", "site", "y"]], "y")
    for solver in ("hsgp", "inducing"):
        yield solver, GaussianProcess(approximation=solver, **SHORT).fit(long_line, "y")
        known = GaussianProcess(approximation=solver, known_noise="sd", method="map", **SHORT)
        yield f"{solver}_known_noise", known.fit(many[["x", "sd", "y"]][:200], "y")
    fine = many[["x", "batch"]].assign(y=np.sin(many["x"] + many["batch"] ** 2) + 0.1 * np.sin(many.index**2))
    with (
        mock.patch("howsure.gp.solvers.sizing.RANKS", (30,)),
        mock.patch.dict("howsure.gp.fitting.EXACT_ROWS", map=100),
    ):
        yield "blocks", GaussianProcess(method="map", **SHORT).fit(fine, "y")
    export = few[["x", "day", "y"]].to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    yield "from_file", GaussianProcess(method="map", **SHORT).fit(read_table(io.StringIO(export)), "y")


def classifiers():
    whole = cases(45)
    table = whole.drop(columns="essay")
    for method in ("sample", "nuts", "map", "mle"):
        yield method, NaiveBayes(FAMILIES, method=method, **SHORT).fit(table, "kind")
    yield "flat_map", NaiveBayes(FAMILIES, method="map", jacobian=False, **SHORT).fit(table, "kind")
    yield "vocabulary", NaiveBayes(FAMILIES | {"essay": "text"}, **SHORT).fit(whole, "kind")
    yield "weights", NaiveBayes(FAMILIES, **SHORT).fit(table, "kind", np.resize([1, 0.5, 3, 0], 45))
    priors = {
        "mean[size]": "StudentT(nu=4, mu=50, sigma=10)",
        "variance[age]": 2.0,
        "rate": Prior("LogNormal", mu=0, sigma=1),
        "levels[flag]": [0.3, 0.7],
        "class_share": Prior("Dirichlet", a={"a": 1, "b": 2, "c": 3}),
    }
    for method in ("sample", "map"):
        yield f"calibrated_{method}", NaiveBayes(FAMILIES, True, method=method, **SHORT).fit(table, "kind")
        yield f"other_priors_{method}", NaiveBayes(FAMILIES, priors=priors, method=method, **SHORT).fit(table, "kind")
    labels = np.resize([True, False], 45)
    batches = NaiveBayes(FAMILIES, **SHORT).partial_fit(table[:20].drop(columns="kind"), labels[:20])
    yield "batches", batches.partial_fit(table[20:].drop(columns="kind"), labels[20:])
    long = cases(1500)[["size", "colour", "ticket"]]
    with (
        mock.patch("howsure.naive_bayes.tally.SAMPLE_ROWS", 200),
        mock.patch.dict("howsure.limits.LIMITS", {"levels of a categorical feature": 1000}),
    ):
        yield "sampled_rows", NaiveBayes(**SHORT).fit(long, np.resize([3, 10, 2**40], 1500))


def new_rows(name):
    return measurements(5, 1).assign(batch=[0, 1, 2, 1, 0]) if name.startswith("gp") else cases(9, 1)


def answers(fit, name):
    """What must be the same after any later version has opened the fit."""
    with warnings.catch_warnings(action="ignore"):
        summary, loo = fit.summary(), fit.loo(calibrate=False) if name.startswith("nb") else fit.loo()
    return {
        "predictions": fit.predict_table(new_rows(name)).to_dict("list"),
        "means": summary["mean"].to_dict(),
        "elpd": loo.elpd,
        "priors": {parameter: repr(prior) for parameter, prior in fit.priors_.items()},
        "rows": [fit.table_.rows_given, fit.table_.rows_used, len(fit.training_rows()[0])],
        "columns": [fit.table_.kinds, fit.table_.left_out],
        "sampler": fit.draws_.route,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for prefix, fits in (("gp", regressors()), ("nb", classifiers())):
        for kind, fit in fits:
            path = Path(sys.argv[1], f"{prefix}_{kind}.nc")
            fit.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(fit, path.stem)) + "\n")
            print(path, getattr(fit.spec_, "approximation", None) or "")
