"""Repeated measures: what a fit knows about a subject that it has met, and about one that it has not."""

import numpy as np
import pandas as pd

from howsure import GaussianProcess, Report, plots

rng, SUBJECTS, DAYS = np.random.default_rng(0), 12, 7
who, day = np.repeat(np.arange(SUBJECTS), DAYS), np.tile(np.arange(DAYS), SUBJECTS)
start, slope = rng.normal(250, 25, SUBJECTS), rng.normal(10, 6, SUBJECTS)
visits = pd.DataFrame({"subject": [f"s{number + 1}" for number in who], "day": day})
visits["ms"] = start[who] + slope[who] * day + rng.normal(0, 10, len(day))
fit = GaussianProcess(group="subject", random_state=0).fit(visits, "ms")
pooled = GaussianProcess(textbook=True, random_state=0).fit(visits[["day"]], visits["ms"])

figure, axes = plots.new_figure(2, height=3, sharey=True)
for axis, (title, subject) in zip(axes, {"subject s1": "s1", "a new subject": None}.items()):
    band = fit.predict_table({"day": range(DAYS + 3), "subject": [subject] * (DAYS + 3)})
    for name, own in visits.groupby("subject"):
        axis.plot(
            own["day"], own["ms"], **{"color": "k", "marker": "."} if name == subject else {"color": "0.75", "lw": 0.6}
        )
    axis.fill_between(
        band.index, band["obs_lower"], band["obs_upper"], color=plots.COLOURS["full Bayes"], alpha=0.25, lw=0
    )
    axis.plot(band["mean"], color=plots.COLOURS["full Bayes"])
    axis.set(title=title, xlabel="day", ylabel="reaction time in ms" * (subject is not None))
scores = pd.DataFrame(
    {"a new day of a known subject": fit.loo(groups=False).scores, "a new subject": fit.loo().scores}
).T
slopes = pd.concat({"with group=": fit.slopes(), "subjects ignored": pooled.slopes()}).droplevel("input")

page = Report("Rows that belong together", "Simulated reaction times of twelve subjects on seven days.")
page.add(
    "Known and new",
    "The subjects share a curve, and each departs from it. The fit learns how far they do, and so how little the "
    "others "
    "say about one that it has not met.",
    figure=plots.finish(figure),
    alt="Twelve subjects' times, with the bands for one of them and for a new one",
    caption="Grey lines are the subjects. Each band holds a new measurement with 95% probability.",
    code='GaussianProcess(group="subject").fit(visits, "ms")',
)
page.add(
    "Two scores",
    f"Left out one by one, rows are missed by {scores['rmse'].iloc[0]:.0f} ms. Left out in whole subjects, they are "
    "missed "
    f"by {scores['rmse'].iloc[1]:.0f}. Quote the one that matches how the model will be used.",
    table=scores.rename_axis("held out"),
)
page.add(
    "The daily slope",
    "The population's slope is 10 ms a day. Twelve subjects are twelve measurements of it, however many days each has.",
    table=slopes.rename_axis("model"),
)
print(page.save("reports/groups") / "report.html")
