"""Seconds for each kind of table, at its usual size and ten times that, through the library and the command."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import process, timed

from howsure import GaussianProcess, NaiveBayes


def curve(rng, rows):
    table = pd.DataFrame(rng.uniform(0, 3, (rows, 3)), columns=["a", "b", "c"])
    return table, np.sin(2 * table["a"]) + np.sqrt(table["b"]) * np.cos(table["c"]) / 2


def skewed(rng, rows):
    table, f = curve(rng, rows)
    return table.assign(y=np.exp(f + rng.normal(0, 0.1 + table["b"] / 8)))


def counts(rng, rows):
    table, f = curve(rng, rows)
    return table.assign(y=rng.poisson(np.exp(1 + f) * rng.gamma(8, 1 / 8, rows)))


def wild_rows_and_gaps(rng, rows):
    table, f = curve(rng, rows)
    return table.assign(y=f + 0.15 * rng.standard_t(2, rows), b=table["b"].mask(rng.random(rows) < 0.1))


def groups(rng, rows):
    group, day = np.divmod(np.arange(rows), 10)
    level, slope = rng.normal(0, [[2], [0.3]], (2, group[-1] + 1))[:, group]
    y = level + (1 + slope) * day + rng.normal(0, 0.5, rows)
    return pd.DataFrame({"subject": [f"s{each}" for each in group], "dose": day, "y": y})


def series(rng, rows):
    y = 50 + rng.normal(0, 0.3, rows).cumsum() + 3 * np.sin(np.arange(rows) * np.pi / 6) + rng.normal(size=rows)
    return pd.DataFrame({"month": pd.date_range("1850", periods=rows, freq="MS"), "y": y})


def classes(rng, rows):
    table, f = curve(rng, 10 * rows)
    table = table.assign(
        d=np.exp(table["a"] + rng.normal(0, 0.3, len(f))), e=pd.cut(table["b"], 4, labels=list("pqrs"))
    )
    return table.assign(y=pd.cut(f + rng.logistic(0, 0.3, len(f)), [-np.inf, 0, 1.3, np.inf], labels=list("uvw")))


KINDS = {kind.__name__: kind for kind in (skewed, counts, wild_rows_and_gaps, groups, series, classes)}


def time_kind(kind, rows, folder):
    table, options = kind(np.random.default_rng(2027), rows), {"group": "subject"} if kind is groups else {}
    table.to_csv(folder / "table.csv", index=False)
    fit, seconds = timed(
        (NaiveBayes if kind is classes else GaussianProcess)(random_state=0, **options).fit, table, "y"
    )
    new = timed(fit.forecast, 24) if kind is series else timed(fit.predict_table, table[:200])
    command = [sys.executable, "-m", "howsure", "classify" if kind is classes else "regress", folder / "table.csv"]
    command += ["--target", "y", "--seed", 0, "--out", folder, *(["--group", "subject"] if options else [])]
    cells = [f"{each:.1f} s" for each in (seconds, new[1], process(*command)[1])]
    print(f"| {kind.__name__} | {len(table):,} | {' | '.join(cells)} | {fit.diagnose().verdict} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    GaussianProcess().fit(series(np.random.default_rng(0), 30), "y")  # pays for the imports
    print("| Table | Rows | Fit | Prediction | Command, with its report | Convergence |\n|---|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in parser.parse_args().kinds:
            for rows in (200, 2000):
                time_kind(KINDS[name], rows, Path(scratch))
