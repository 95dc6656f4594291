"""Trend and season in carbon dioxide, by a composite kernel."""

import warnings

import arviz as az
import pandas as pd

from howsure import GaussianProcess, Report, plots, read_table

months = read_table("data/mauna_loa_co2.csv")
past, future = months[months["date"] < "1992"], months[months["date"] >= "1992"]
TREND, SEASON = "rbf(name=trend)", "rbf(name=drift) * periodic(period=1, name=year)"
KERNELS = {
    "one RBF": "rbf",
    "trend + season": f"{TREND} + {SEASON}",
    "trend + season + wiggles": f"{TREND} + {SEASON} + rq(name=wiggles)",
}
fits = {
    name: GaussianProcess(kernel, textbook=True, random_state=0).fit(past, "co2") for name, kernel in KERNELS.items()
}

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    ranking = az.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
best = fits[ranking.index[0]]
mode = best.with_method("map")
alone = fits["one RBF"].summary().loc["lengthscale[date]", "mean"]


def forecast_scores(fit):
    table = fit.predict_table(future)
    return {
        "RMSE": ((table["mean"] - future["co2"]) ** 2).mean() ** 0.5,
        "coverage": future["co2"].between(table["obs_lower"], table["obs_upper"]).mean(),
        "log score": fit.log_predictive(future, future["co2"]).mean(),
    }


others = {
    f"{ranking.index[0]}, by MAP": mode,
    "the default, no kernel named": GaussianProcess(random_state=0).fit(past, "co2"),
}
scores = pd.DataFrame({name: forecast_scores(fit) for name, fit in (fits | others).items()}).T
forecast = plots.curve(best, mode, months[months["date"] >= "1986"], draws=0)
forecast.axes[0].plot(future["date"], future["co2"], "o", ms=3, mfc="white", mec="k", mew=0.6, label="held out")
forecast.axes[0].set(xlim=(pd.Timestamp("1986"), months["date"].max()), ylim=(342, 380))
ours = scores.loc[ranking.index[0]]

page = Report(
    "Carbon dioxide at Mauna Loa",
    "Monthly means in ppm (Keeling and Whorf 2004), fitted to 1991 and forecast for ten years.",
)
page.add(
    "Which kernel?",
    "A sum of kernels is a sum of curves. The trend is a slow RBF; the season is a yearly "
    "cycle times an RBF that lets its "
    "shape drift; the wiggles are a rational quadratic. ArviZ ranks the three models by "
    "leave-one-out (elpd; higher is better). "
    f"The runner-up trails by {abs(ranking['elpd_diff'].iloc[1]):.0f} \u00b1 {ranking['dse'].iloc[1]:.0f}. "
    f"A single RBF cannot be both: it takes a length scale of {alone:.2f} years to follow the "
    "seasons, and so cannot forecast.",
    table=ranking[["elpd", "se", "elpd_diff", "dse"]]
    .assign(convergence={n: fit.diagnose().verdict for n, fit in fits.items()})
    .rename_axis("kernel"),
)
page.add(
    "The parts",
    "The best model's terms, each with its own band. Length scales and the period are in years, amplitudes in ppm.",
    table=best.summary()[["mean", "lower", "upper"]],
    figure=plots.components(best, past),
    alt="The trend, the season and the wiggles over time",
    caption="The vertical scales differ. Terms can trade a level between them, so each is less sure than their sum.",
)
page.add(
    "Ten years ahead",
    f"On the {len(future)} held-out months, its RMSE is {ours['RMSE']:.2f} ppm and its 95% band holds "
    f"{ours['coverage']:.0%} of them. "
    "Leave-one-out rewards filling gaps between neighbours, which is another task than "
    "forecasting, so the table scores "
    "each model on the future too. These months are one stretch of one series, not independent trials.",
    table=scores.rename_axis("kernel"),
    figure=plots.finish(forecast),
    alt="The forecast with its band and the held-out months",
    caption="Black points were fitted and hollow ones held out. The band widens with distance from the data.",
)
print(page.save("reports/mauna_loa") / "report.html")
