"""Seconds for every other call that a user makes, on tables of several shapes. It shows where to profile next."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from howsure import GaussianProcess, NaiveBayes, contrast, load, read_table, report

# name -> rows, numeric columns, categorical columns, classes (0 for regression)
SHAPES = {
    "NB small": (100, 4, 2, 3),
    "NB long": (300_000, 8, 4, 3),
    "NB wide": (1000, 500, 500, 2),
    "NB many classes": (10_000, 15, 5, 50),
    "GP small": (40, 2, 1, 0),
    "GP long": (100_000, 1, 0, 0),
    "GP wide": (150, 20, 2, 0),
}


def make_table(rows, numeric, categorical, classes):
    rng = np.random.default_rng(0)
    y = rng.integers(max(classes, 1), size=rows)
    table = pd.DataFrame(
        (rng.normal(size=(rows, numeric)) + 0.3 * rng.normal(size=(classes + 1, numeric))[y]).round(4)
    ).add_prefix("x")
    labels = pd.DataFrame(rng.choice(list("abcd"), (rows, categorical))).add_prefix("c")
    target = pd.Series(y if classes else np.sin(2 * table["x0"]) + rng.normal(0, 0.3, rows), name="y")
    return pd.concat([table, labels, target], axis=1)


def time_calls(shape, folder):
    make_table(*shape).to_csv(folder / "t.csv", index=False)
    seconds = {}

    def timed(name, call, *arguments, **options):
        start = time.perf_counter()
        result = call(*arguments, **options)
        seconds[name] = time.perf_counter() - start
        return result

    table = timed("read", read_table, folder / "t.csv")
    fit = timed("fit", (NaiveBayes if shape[-1] else GaussianProcess)(random_state=0).fit, table, "y")
    timed("predict", fit.predict, table)
    timed("predict_table", fit.predict_table, table)
    timed("explain / suggest", *((fit.explain, table) if shape[-1] else (fit.suggest,)))
    timed("loo", fit.loo)
    timed("save", fit.save, folder / "fit.nc")
    timed("load", load, folder / "fit.nc")
    timed("contrast", contrast, fit, table, "y", most_rows=20_000 if shape[-1] else 500)
    timed("report", lambda: report(fit).save(folder))
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    with tempfile.TemporaryDirectory() as scratch:
        time_calls(SHAPES["NB small"], Path(scratch))  # pays for the imports
        rows = {name: time_calls(SHAPES[name], Path(scratch)) for name in parser.parse_args().shapes}
    print(pd.DataFrame(rows).T.round(2).to_string())
