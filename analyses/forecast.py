"""A forecast with no kernel named, and why leave-one-out cannot score it."""

import numpy as np
import pandas as pd

from howsure import GaussianProcess, Report, plots, report

rng, t = np.random.default_rng(0), np.arange(96)
level = 4.5 + 0.006 * t + np.cumsum(rng.normal(0, 0.015, len(t)))
season = 0.15 * np.sin(2 * np.pi * t / 12) + 0.2 * (t % 12 == 11)
months = pd.DataFrame({"month": pd.date_range("2017", periods=len(t), freq="MS")})
months["sales"] = np.exp(level + season + rng.normal(0, 0.03, len(t)))
past, future = months[:72], months[72:]
fits = {
    name: GaussianProcess(textbook=name == "textbook", random_state=0).fit(past, "sales")
    for name in ("textbook", "default")
}


def scores(fit):
    table, came = fit.forecast(len(future)), future["sales"].to_numpy()
    return {
        "leave-one-out RMSE": fit.loo().rmse,
        "RMSE of the forecast": np.sqrt(np.mean((table["mean"] - came) ** 2)),
        "its coverage": np.mean((table["obs_lower"] <= came) & (came <= table["obs_upper"])),
    }


table, default = pd.DataFrame({name: scores(fit) for name, fit in fits.items()}).T, fits["default"]
figure = plots.forecast(default, len(future))
figure.axes[0].plot(future["month"], future["sales"], "o", ms=3, mfc="white", mec="k", mew=0.6, label="what came")
backtest = report(default, full=False)["held-out performance"]

page = Report("A forecast", "Six years of simulated monthly sales, and the two that followed.")
page.add(
    "Two years ahead",
    "The column of dates tells the fit that the rows are a series. It takes a line, a trend and rough drift, and tries "
    "the seasons that the calendar suggests.",
    figure=plots.finish(figure),
    alt="Monthly sales with a forecast and its band",
    caption="The band claims to hold each month's sales with 95% probability. The fit saw none of the hollow points.",
    code='GaussianProcess().fit(past, "sales").forecast(24)',
)
page.add(
    "The parts",
    "The season repeats, the line and the trend go on, and the drift fades. The drift is what widens the band.",
    figure=plots.components(default),
    alt="The line, the trend, the drift and the season",
    caption="Each term on the model's own scale. They can trade a level, so each is less sure than their sum.",
)
page.add(
    "Leave-one-out is another task",
    "A month that is left out still has both its neighbours, and a forecast has none. The textbook model misses by "
    f"{table.iloc[0, 0]:.1f} in leave-one-out, and by {table.iloc[0, 1]:.1f} in its forecast.",
    table=table.rename_axis("model"),
)
page.add("Rolling origins", f"So a report replays the past. {backtest.text}", table=backtest.table)
print(page.save("reports/forecast") / "report.html")
