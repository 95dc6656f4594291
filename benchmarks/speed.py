"""Each job beside its baseline, in one run, with a check that the answers agree. Prints a Markdown table."""

import argparse
import compileall
import importlib.util
import json
import sys
import tempfile
from pathlib import Path

import arviz as az
import by_hand
import numpy as np
import pandas as pd
import real_tables
import rivals
from peers import sklearn_gp
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from timing import peak_memory, process, row, timed

import howsure
from howsure import GaussianProcess, NaiveBayes

HOWSURE, BY_HAND = [sys.executable, "-m", "howsure"], [sys.executable, by_hand.__file__]
GP_NAMES = ["lengthscale", "amplitude", "noise", "intercept"]


def smooth_table(rows, inputs):
    rng = np.random.default_rng(7)
    X = rng.uniform(-2, 2, (rows, inputs)) * (2.5 if inputs == 1 else 1)
    return X, np.sin(X * np.linspace(1.8, 0.5, inputs)).sum(axis=1) + 0.3 * X[:, 0] * X[:, -1] + rng.normal(
        0, 0.3, rows
    )


def class_table(rows, features):
    rng = np.random.default_rng(7)
    y = rng.integers(3, size=rows)
    return rng.normal(size=(rows, features)) + rng.normal(0, 0.4, (3, features))[y], y


def gp_priors(fit):
    def values(p, key):
        return [prior[key] for prior in p.priors] if p.dim else p.priors[0][key]

    return {p.name: (p.priors[0].name, {key: values(p, key) for key in ("mu", "sigma")}) for p in fit.spec_.parameters}


def nb_priors(fit):
    priors = fit.spec_.priors
    return {
        "centre": [prior["mu"] for prior in priors["mean"].values()],
        "strength": list(priors["mean_strength"].values()),
        "beta": [prior["beta"] for prior in priors["variance"].values()],
    }


def ess(trace, names=GP_NAMES):
    return float(az.summary(trace, var_names=names, round_to="none")["ess_bulk"].min())


def agreement(ours, theirs, names=GP_NAMES):
    a, b = (az.summary(trace, var_names=names, round_to="none") for trace in (ours, theirs))
    gap = np.max(np.abs(a["mean"].to_numpy() - b["mean"].to_numpy()) / a["sd"].to_numpy())
    return f"means within {gap:.2f} sd" + ", **disagree**" * bool(gap > 0.3)


def gp_posterior(job, X, y, target, options, peers=False):
    X = X - X.mean(axis=0)  # or PyMC's kernel loses digits
    runs = [
        timed(GaussianProcess(textbook=True, random_state=seed).fit, X, y) for seed in range(1 if options.quick else 3)
    ]
    fit, rate = runs[0][0], np.median([ess(each.idata_) / seconds for each, seconds in runs])
    # One chain per core has the ESS per second of four, in half the time.
    trace, seconds = timed(lambda: by_hand.sample(by_hand.gp_model(X, y, gp_priors(fit))[0], chains=2))
    theirs = ess(trace) / seconds
    row(f"GP posterior, {job}", "PyMC by hand", rate, theirs, target, agreement(fit.idata_, trace), "ESS/s")
    if peers:
        nuts, seconds = timed(GaussianProcess(textbook=True, method="nuts", chains=2, random_state=0).fit, X, y)
        row(
            f"The same with `nuts`, {job}",
            "PyMC by hand",
            ess(nuts.idata_) / seconds,
            theirs,
            2,
            agreement(nuts.idata_, trace),
            "ESS/s",
        )
    if peers and importlib.util.find_spec("numpyro"):
        trace, seconds = timed(by_hand.numpyro_gp, X, y, gp_priors(fit), 1000)
        row(f"GP posterior, {job}", "NumPyro", rate, ess(trace) / seconds, None, agreement(fit.idata_, trace), "ESS/s")


def gp_synthetic(options, folder):
    rows = 80 if options.quick else 300
    gp_posterior(f"{rows} x 4", *smooth_table(rows, 4), 20, options, peers=not options.quick)


def gp_choosing(options, folder):
    """The default beside the textbook model. The target is to take at most twice as long."""
    X, y = smooth_table(300, 4)
    concrete, penguins = (real_tables.find(name, None).dropna() for name in ("concrete", "penguins"))
    tables = {
        "smooth, 300 x 4": (X, y),
        "skewed, 300 x 4": (X, np.exp(y / 2)),
        "counts, 300 x 4": (X, np.random.default_rng(0).poisson(np.exp(1 + y / 2))),
        "heavy tails, 300 x 4": (X, y + 0.3 * np.random.default_rng(0).standard_t(2, 300)),
        "penguins, 333 x 7": (penguins, "body_mass_g"),
        "concrete, 300 x 8": (concrete.sample(300, random_state=0), "compressive_strength"),
    }
    for name, table in tables.items():
        (fit, seconds), (_, theirs) = (
            timed(GaussianProcess(textbook=textbook, random_state=0).fit, *table) for textbook in (False, True)
        )
        kept = f"{fit.spec_.kernel}; {fit.spec_.observation.words}; {fit.diagnose().verdict}"
        row(f"Default GP, {name}", "`textbook=True`", seconds, theirs, 0.5, kept)


def gp_real(options, folder):
    for name, target in (("concrete", "compressive_strength"), ("yacht", "residuary_resistance")):
        if (table := real_tables.find(name, options.data_dir)) is not None:
            table = table.iloc[np.random.default_rng(0).permutation(len(table))[:515]].drop_duplicates()
            X, y = table.drop(columns=target).to_numpy(float), table[target].to_numpy()
            gp_posterior(f"{name}, {len(y)} x {X.shape[1]}", X, y, 10, options)


def seven_rows(folder):
    x = np.array([1, 2.5, 3, 5, 6, 7, 8])
    table = pd.DataFrame({"x": x, "y": x * np.sin(x) + np.random.default_rng(0).normal(0, 0.5, 7)})
    table.to_csv(folder / "seven.csv", index=False)
    return folder / "seven.csv", json.dumps(gp_priors(GaussianProcess(method="map").fit(table, "y")))


def cold_and_warm(job, ours, theirs, targets, folder, check=lambda output: ""):
    """New processes, first with an empty compile cache."""
    caches = [tempfile.mkdtemp(dir=folder) for _ in range(2)]
    for state, target in zip(("cold", "warm"), targets):
        (_, our_seconds), (output, their_seconds) = (
            process(*command, cache=cache) for command, cache in zip((ours, theirs), caches)
        )
        row(f"{job}, {state}", "PyMC by hand", our_seconds, their_seconds, target, check(output))


def gp_tiny(options, folder):
    path, priors = seven_rows(folder)

    def check(output):
        ours = json.loads((folder / "summary.json").read_text())["convergence"]["ess_bulk"]
        return f"ESS {ours:,.0f} against {float(output.split()[-1]):,.0f}"

    ours = [*HOWSURE, "regress", path, "--target", "y", "--out", folder, "--no-report"]
    cold_and_warm("GP posterior, 7 rows", ours, [*BY_HAND, "posterior", path, priors], (8, 2), folder, check)


def reports(options, folder):
    path, priors = seven_rows(folder)
    ours = [*HOWSURE, "regress", path, "--target", "y", "--out", folder]
    cold_and_warm("Full report, 7 rows", ours, [*BY_HAND, "regress", path, priors], (5, 2), folder)
    path = real_tables.BUNDLED / "penguins.csv"
    priors = json.dumps(nb_priors(NaiveBayes(textbook=True).fit(pd.read_csv(path), "species")))
    ours = [*HOWSURE, "classify", path, "--target", "species", "--textbook", "--out", folder]
    cold_and_warm("Full report, penguins", ours, [*BY_HAND, "classify", path, priors], (5, 2), folder)


def gp_long(options, folder):
    X, y = smooth_table(10_000, 1)
    fit, seconds = timed(GaussianProcess(textbook=True, random_state=0).fit, X, y)
    trace, theirs = timed(lambda: by_hand.sample(by_hand.hsgp_model(X, y, gp_priors(fit)), chains=2))
    check = agreement(fit.idata_, trace, ["noise"]).replace("means", "noise")
    row("GP posterior, 10,000 x 1", "`pm.gp.HSGP`", ess(fit.idata_) / seconds, ess(trace) / theirs, 100, check, "ESS/s")
    np.save(folder / "long.npy", np.column_stack(smooth_table(1_000_000, 1)))
    script = f"import numpy, howsure; t = numpy.load({str(folder / 'long.npy')!r})"
    seconds, peak = peak_memory(
        script + "; assert howsure.GaussianProcess(textbook=True).fit(t[:, :1], t[:, 1]).diagnose().verdict == 'pass'"
    )
    row("GP posterior, 1,000,000 x 1", "its 10,000 rows", seconds, theirs, 3, f"peak {peak:.2f} GB")


def gp_point(options, folder):
    rows = 300 if options.quick else 1000
    X, y = smooth_table(rows, 4)
    starts = 6 if options.quick else 4  # as many as howsure makes at that size
    ours, seconds = timed(GaussianProcess(method="mle", random_state=0).fit, X, y)
    peer, theirs = timed(sklearn_gp(4, starts - 1).fit, X, y)
    gap = np.abs(ours.predict(X) - peer.predict(X)).max() / y.std()
    row(
        f"GP point estimate, {rows:,} x 4",
        f"scikit-learn, {starts} starts",
        seconds,
        theirs,
        3,
        f"predictions within {gap:.3f} sd",
    )


def gp_prediction(options, folder):
    X, y = smooth_table(800, 4)
    fit = GaussianProcess(textbook=True, random_state=0).fit(X[:300], y[:300])
    table, seconds = timed(fit.predict_table, X[300:], repeats=3)
    trace = fit.idata_.isel(draw=slice(None, None, 10))
    curves, theirs = timed(by_hand.gp_predictions, X[:300], y[:300], gp_priors(fit), trace, X[300:])
    gap = np.max(np.abs(curves.mean(("chain", "draw")).to_numpy() - table["mean"]) / table["curve_sd"])
    row("GP prediction, 500 rows, 400 draws", "`gp.conditional`", seconds, theirs, 5, f"means within {gap:.2f} sd")


def nb_posterior(options, folder):
    rows = 2000 if options.quick else 20_000
    X, y = class_table(rows, 10)
    ours, seconds = timed(lambda: NaiveBayes(textbook=True, random_state=0).fit(X, y).idata_, repeats=3)
    priors, names = nb_priors(NaiveBayes(textbook=True).fit(X, y)), ["mean", "variance"]
    # A first pass on other rows warms both compile caches, as earlier work would have.
    NaiveBayes(textbook=True, method="nuts", draws=200).fit(X[:500], y[:500])
    by_hand.sample(by_hand.nb_model(X[:500], y[:500], priors), draws=200)
    trace, theirs = timed(lambda: by_hand.sample(by_hand.nb_model(X, y, priors)))
    row(f"Naive Bayes posterior, {rows:,} x 10", "PyMC by hand", seconds, theirs, 100, agreement(ours, trace, names))
    nuts, seconds = timed(NaiveBayes(textbook=True, method="nuts", random_state=0).fit, X, y)
    row("The same with `nuts`", "PyMC by hand", seconds, theirs, 5, agreement(nuts.idata_, trace, names))


def nb_long(options, folder):
    X, y = class_table(1_000_000, 20)
    seconds = timed(lambda: NaiveBayes(textbook=True).fit(X, y).idata_, repeats=5)[1]
    peer, theirs = timed(GaussianNB().fit, X, y, repeats=5)
    row("Naive Bayes posterior, 1,000,000 x 20", "`GaussianNB.fit`", seconds, theirs, 2)
    (ours, seconds), (proba, theirs) = (
        timed(fit.predict_proba, X, repeats=5) for fit in (NaiveBayes(textbook=True).fit(X, y), peer)
    )
    row("Its `predict_proba`", "`GaussianNB`'s", seconds, theirs, 1, f"within {np.abs(ours - proba).max():.4f}")


def nb_default(options, folder):
    """Choosing and the weights' posterior are timed. The classes have several clusters, so most steps are kept."""
    NaiveBayes().fit(*make_classification(300, random_state=0))
    for rows, columns, classes, peer, target in (
        (3000, 20, 2, LogisticRegressionCV(scoring="accuracy", l1_ratios=(0,), use_legacy_attributes=False), 0.1),
        (1_000_000, 20, 2, LogisticRegression(), 1),
        (3000, 300, 2, LogisticRegression(max_iter=1000), None),
        (10_000, 20, 200, LogisticRegression(max_iter=1000), None),
    ):
        X, y = make_classification(rows + 2000, columns, n_informative=columns // 2, n_classes=classes, random_state=1)
        (fit, seconds), (peer, theirs) = (
            timed(model.fit, X[:rows], y[:rows], repeats=3) for model in (NaiveBayes(random_state=0), peer)
        )
        losses = [log_loss(y[rows:], each.predict_proba(X[rows:]), labels=range(classes)) for each in (fit, peer)]
        job, check = f"Default classifier, {rows:,} x {columns}, {classes} classes", "log loss {:.2f} against {:.2f}"
        row(job, f"`{type(peer).__name__}`", seconds, theirs, target, check.format(*losses))


def nb_stream(options, folder):
    X, y = class_table(500_000, 10)
    header, body = pd.DataFrame(X.round(4)).add_prefix("x").assign(y=y).to_csv(index=False).split("\n", 1)
    with open(path := folder / "stream.csv", "w") as file:
        file.writelines([header + "\n", *[body] * 20])
    seconds, peak = peak_memory(
        f"import howsure as h; h.NaiveBayes(textbook=True).fit_batches(h.read_batches({str(path)!r}), 'y').idata_"
    )
    script = (
        f"import pandas, sklearn.naive_bayes as s; t = pandas.read_csv({str(path)!r}); "
        "s.GaussianNB().fit(t, t.pop('y'))"
    )
    theirs, their_peak = peak_memory(script)
    row(
        "Naive Bayes, 10,000,000 x 10 from CSV",
        "pandas and `GaussianNB`",
        seconds,
        theirs,
        None,
        f"peak {peak:.2f} GB against {their_peak:.2f}",
    )


def start_up(options, folder):
    table = real_tables.find("penguins", None)
    table[:10].to_csv(folder / "ten.csv", index=False)
    theirs = process(sys.executable, "-c", "import pymc", repeats=7)[1]
    row("`howsure --help`", "`import pymc`", process(*HOWSURE, "--help", repeats=7)[1], theirs, 5)
    for model, target in ((NaiveBayes, "species"), (GaussianProcess, "body_mass_g")):
        model(random_state=0).fit(table, target).save(folder / "fit.nc")
        seconds = process(*HOWSURE, "predict", folder / "fit.nc", folder / "ten.csv", repeats=7)[1]
        row(f"`howsure predict`, 10 rows, {model.__name__} on penguins", "`import pymc`", seconds, theirs, 1)


QUICK = [start_up, nb_long, nb_posterior, gp_point, gp_synthetic]
JOBS = {
    job.__name__: job
    for job in (
        *QUICK,
        nb_default,
        gp_choosing,
        gp_prediction,
        gp_tiny,
        reports,
        nb_stream,
        gp_long,
        gp_real,
        rivals.gpboost,
        rivals.statsforecast,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="a few jobs at smaller sizes; the targets are for the full ones"
    )
    parser.add_argument("--data-dir", help="a folder with yacht.csv and power_plant.csv")
    parser.add_argument("--only", nargs="+", choices=list(JOBS))
    options = parser.parse_args()
    compileall.compile_dir(Path(howsure.__file__).parent, quiet=1)  # as pip has done for the baselines
    GaussianProcess().fit(*smooth_table(10, 1))  # imports are timed only in the jobs that start a process
    print("| Job | Baseline | howsure | Baseline's | Times better | Target | Check |\n|---|---|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for job in map(JOBS.get, options.only) if options.only else QUICK if options.quick else JOBS.values():
            job(options, Path(scratch))
