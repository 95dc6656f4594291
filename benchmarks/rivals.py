"""A default fit, with its choosing and its posterior, beside the quickest point estimates of other libraries."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import real_tables
from scipy import stats
from timing import peak_memory, process, row, timed

from howsure import GaussianProcess

# statsforecast needs an older pandas, so `make bench` gives it an environment of its own.
STATSFORECAST = Path(sys.prefix, "statsforecast", "bin", "python")
AUTO_ETS = """
import sys, time, numpy
from statsforecast.models import AutoETS
y, start = numpy.load(sys.argv[1]), time.perf_counter()
print(*AutoETS(int(sys.argv[2])).fit(y).predict(int(sys.argv[3]))["mean"], time.perf_counter() - start)
"""


def tables(data_dir):
    """Each one's name, inputs, target and training rows, and the most times GPBoost's time that it should take."""
    rng = np.random.default_rng(11)
    X = rng.uniform(0, 10, (2000, 1))
    yield "a noisy sine", X, np.sin(X[:, 0]) + rng.normal(0, 0.3, 2000), 1500, 3
    X = rng.normal(size=(700, 25))
    yield "three inputs matter", X, np.sin(1.5 * X[:, 0]) + 0.7 * X[:, 1] * X[:, 2] + rng.normal(0, 0.3, 700), 200, 4
    for name, rows, most in (("concrete", 900, 2), ("power_plant", 7654, 1)):
        if (table := real_tables.find(name, data_dir)) is not None:
            table = rng.permutation(table.drop_duplicates().to_numpy(float))
            yield name.replace("_", " "), table[:, :-1], table[:, -1], rows, most
    X, waves = rng.uniform(size=(52_000, 2)), 15 * rng.standard_t(3, (2, 400))
    field = np.cos(X @ waves + rng.uniform(0, 7, 400)).sum(axis=1) / 14
    yield "a rough field", X, field + rng.normal(0, 0.2, len(X)), 50_000, 1


def gpboost_fit(X, y):
    import gpboost

    approximation = "vecchia" if len(y) > 1000 else "none"
    model = gpboost.GPModel(gp_coords=X, cov_function="matern_ard", cov_fct_shape=1.5, gp_approx=approximation)
    # GPBoost silently misreads a column that is a view of a wider table.
    model.fit(np.ascontiguousarray(y), np.ones((len(y), 1)))
    return model


def gpboost(options, folder):
    for name, X, y, rows, most in tables(options.data_dir):
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        fit, seconds = timed(GaussianProcess(random_state=0).fit, X[:rows], y[:rows])
        peer, theirs = timed(gpboost_fit, X[:rows], y[:rows])
        found = peer.predict(gp_coords_pred=X[rows:], X_pred=np.ones((len(y) - rows, 1)), predict_var=True)
        gain = fit.log_predictive(X[rows:], y[rows:]) - stats.norm.logpdf(y[rows:], found["mu"], found["var"] ** 0.5)
        check = f"held-out log density {gain.mean():+.3f}; {fit.diagnose().verdict}"
        if rows > 5000:
            np.savez(path := folder / "large.npz", X=X[:rows], y=y[:rows])
            script = f"import numpy, howsure; howsure.GaussianProcess(random_state=0).fit(**numpy.load({str(path)!r}))"
            check += f"; peak {peak_memory(script)[1]:.2f} GB"
        row(f"Default GP, {name}, {rows:,} x {X.shape[1]}", "GPBoost", seconds, theirs, round(1 / most, 2), check)


def statsforecast(options, folder, ahead=24):
    series = real_tables.find("mauna_loa_co2", None)[["date", "co2"]].tail(300)
    series["date"], y = pd.to_datetime(series["date"]), series["co2"].to_numpy()
    np.save(path := folder / "series.npy", y[:-ahead])
    *peer, theirs = map(float, process(STATSFORECAST, "-c", AUTO_ETS, path, 12, ahead)[0].split())
    ours, seconds = timed(lambda: GaussianProcess(random_state=0).fit(series[:-ahead], "co2").forecast(ahead)["mean"])
    errors = [np.sqrt(np.mean((np.array(each) - y[-ahead:]) ** 2)) for each in (ours, peer)]
    job = f"Forecast, {len(y) - ahead} months of Mauna Loa"
    row(job, "statsforecast's `AutoETS`", seconds, theirs, None, "RMSE {:.2f} against {:.2f}".format(*errors))
