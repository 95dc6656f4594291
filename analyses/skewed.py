"""Prices that are skewed and never negative: the textbook GP beside the one that a fit chooses."""

import numpy as np
import pandas as pd

from howsure import GaussianProcess, Report, compare, plots


def cars(rows, seed):
    rng = np.random.default_rng(seed)
    age = rng.uniform(0, 15, rows)
    return pd.DataFrame({"age": age, "price": 30 * np.exp(-0.2 * age + rng.normal(0, 0.35, rows))})


seen, new = cars(80, 0), cars(2000, 1)
fits = {
    name: GaussianProcess(textbook=name == "textbook", random_state=0).fit(seen, "price")
    for name in ("textbook", "default")
}
figure, axes = plots.new_figure(2, height=3, sharey=True)
scores, grid = {}, pd.DataFrame({"age": np.linspace(0, 15, 80)})
for axis, (name, fit) in zip(axes, fits.items()):
    band, table = fit.predict_table(grid), fit.predict_table(new)
    axis.fill_between(
        grid["age"], band["obs_lower"], band["obs_upper"], color=plots.COLOURS["full Bayes"], alpha=0.2, lw=0
    )
    axis.plot(grid["age"], band["median"], color=plots.COLOURS["full Bayes"])
    axis.plot(seen["age"], seen["price"], "k.", ms=4)
    axis.axhline(0, color=plots.COLOURS["prior"], lw=0.8)
    axis.set(title=name, xlabel="age in years", ylabel="price in thousands" * (name == "textbook"))
    inside = new["price"].between(table["obs_lower"], table["obs_upper"])
    scores[name] = {
        "log score": fit.log_predictive(new, new["price"]).mean(),
        "coverage under 3 years": inside[new["age"] < 3].mean(),
        "coverage over 12 years": inside[new["age"] > 12].mean(),
        "lower bounds below 0": (table["obs_lower"] < 0).mean(),
    }
scores, default = pd.DataFrame(scores).T, fits["default"]
chance = default.predict_table({"age": 8}, above=10).iloc[0]

page = Report("A skewed target", "The prices of 80 simulated used cars, which lose a fifth of their value each year.")
page.add(
    "One size of noise does not fit",
    "The textbook model gives new cars and old ones the same noise. On 2,000 further cars, "
    f"{scores.loc['textbook', 'lower bounds below 0']:.0%} of its 95% intervals reach below zero, and they hold "
    f"{scores.loc['textbook', 'coverage under 3 years']:.0%} of the cars under three years old.",
    table=scores.rename_axis("model"),
    figure=plots.finish(figure),
    alt="Prices against age, with the bands of two models",
    caption="Each band claims to hold 95% of the prices at every age. The line is the median.",
)
page.add(
    "What the fit chose",
    "It tries amendments in turn, and keeps those that make the data clearly more probable. A Box-Cox power near 0 is "
    f"the logarithm, and this one is {default.summary().loc['power', 'mean']:.2f}. The gain is in log evidence.",
    table=default.choices_.set_index("step"),
)
page.add(
    "Comparing the two",
    "Scores are in the prices' own units, so a model of their logarithms can be compared with one of the prices.",
    table=compare(fits),
)
page.add(
    "A question",
    f"Will a car of eight years fetch over 10 thousand? The chance is {chance['p_above']:.1%}, with a 95% interval "
    "from "
    f"{chance['p_above_lower']:.1%} to {chance['p_above_upper']:.1%}. The simulation's own chance is 7.6%.",
    code='fit.predict_table({"age": 8}, above=10)',
)
print(page.save("reports/skewed") / "report.html")
