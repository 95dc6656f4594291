"""The gap between full Bayes and point estimates as the rows grow from 5 to 500."""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning

from howsure import GaussianProcess, NaiveBayes, Report, plots, read_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--repeats", type=int, default=16)
parser.add_argument("--sizes", type=int, nargs="+", default=[5, 10, 20, 50, 100, 200, 500])
options = parser.parse_args()
METHODS = {"full Bayes": "sample", "MAP": "map", "MLE": "mle"}
mixes = read_table("data/concrete.csv")
strength = mixes.pop("compressive_strength")
strong = strength > strength.median()


def log_scores(model, rows, seed):
    """Each method's mean log score on the same 500 unseen mixes."""
    order = np.random.default_rng(seed).permutation(len(mixes))
    test, train = order[:500], order[500 : 500 + rows]
    scores = {"model": model, "rows": rows}
    for name, method in METHODS.items():
        settings = {"method": method, "random_state": seed, "progressbar": False, "cores": 1}
        if model == "Naive Bayes":
            fit, y = (
                NaiveBayes(textbook=True, **settings).fit(mixes.iloc[train], strong[train], classes=[False, True]),
                strong,
            )
        else:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # short runs, for speed
                fit = GaussianProcess(textbook=True, chains=2, draws=300, **settings).fit(
                    mixes.iloc[train], strength[train]
                )
            y = strength
        scores[name] = fit.log_predictive(mixes.iloc[test], y[test]).mean()
    return scores


jobs = [
    delayed(log_scores)(model, rows, seed)
    for model in ("Naive Bayes", "Gaussian process")
    for rows in options.sizes
    for seed in range(options.repeats if rows < 200 or model == "Naive Bayes" else max(2, options.repeats // 4))
]
results = pd.DataFrame(Parallel(-1)(jobs))

page = Report(
    "When does full Bayes matter?",
    "Both models on ever more rows of the concrete data (Yeh 1998), scored on 500 unseen mixes.",
)
page.add(
    "The experiment",
    "Naive Bayes tells strong mixes from weak, and the Gaussian process predicts the strength, "
    "from eight inputs. Each size is "
    f"repeated on {options.repeats} random samples (a quarter as many for the Gaussian process from 200 "
    "rows). The gap is full Bayes' "
    "mean log score minus the point estimate's: 0.1 means about 10% more probability for "
    "each value that then occurred. "
    "The median is shown, because a point estimate's worst runs can be infinitely bad.",
)
for model, runs in results.groupby("model", sort=False):
    gaps = pd.DataFrame({name: runs["full Bayes"] - runs[name] for name in ("MAP", "MLE")}).groupby(runs["rows"])
    figure, (axis,) = plots.new_figure(height=2.9)
    for name, marker in (("MAP", "D"), ("MLE", "x")):
        low, middle, high = (gaps[name].quantile(q, interpolation="nearest").clip(upper=30) for q in (0.25, 0.5, 0.75))
        axis.fill_between(low.index, low, high, color=plots.COLOURS[name], alpha=0.2, lw=0)
        axis.plot(middle, marker=marker, color=plots.COLOURS[name], label=f"lead over {name}")
    axis.axhline(0, color=plots.COLOURS["prior"], lw=0.8)
    axis.set_yscale("symlog", linthresh=0.01)
    axis.set_ylim(min(-0.01, 2 * gaps.quantile(0.25, interpolation="nearest").min(axis=None)), 60)
    axis.set(xscale="log", xlabel="training rows", ylabel="gap in log score per row")
    axis.set_xticks(options.sizes, options.sizes)
    table = gaps.median().add_prefix("median lead over ")
    table["runs that MAP won"] = gaps["MAP"].agg(lambda gap: f"{(gap < 0).sum()} of {len(gap)}")
    table["runs with an infinite MLE loss"] = gaps["MLE"].agg(lambda gap: np.isinf(gap).sum())
    lead = table["median lead over MAP"]
    page.add(
        model,
        f"The median lead over MAP is {lead.iloc[0]:.3f} at {lead.index[0]} rows and "
        f"{lead.iloc[-1]:.3f} at {lead.index[-1]}. "
        f"MAP scores better in {(runs['MAP'] > runs['full Bayes']).sum()} of the {len(runs)} runs.",
        table=table,
        figure=plots.finish(figure),
        alt=f"{model}: the lead of full Bayes against the number of rows",
        caption="Above zero, full Bayes predicts better. Bands hold the middle half of the runs. The axis is "
        "logarithmic beyond 0.01, and stops at 30.",
    )
print(page.save("reports/when_bayes_matters") / "report.html")
