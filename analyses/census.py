"""Bayes' theorem on a joint table, and what the naive assumption gives up."""

import pandas as pd

from howsure import JointTable, Report, plots

people = pd.MultiIndex.from_product([[0, 1]] * 3, names=["Male", "Hours over 40", "Rich"]).to_frame(index=False)
people["share"] = [0.253, 0.024, 0.042, 0.012, 0.331, 0.097, 0.134, 0.106]
joint = JointTable.from_probabilities(people, "share", total=1000)
groups = {
    f"{sex}, {hours} 40 hours": {"Male": male, "Hours over 40": over}
    for male, sex in enumerate(["female", "male"])
    for over, hours in enumerate(["up to", "over"])
}
rich = pd.DataFrame({name: joint.query("Rich", given).loc["1"] for name, given in groups.items()}).T.rename_axis(
    "group"
)
last, worst = rich.iloc[-1], (rich["naive"] - rich["probability"]).abs().idxmax()
inside = rich["naive"].between(rich["lower"], rich["upper"]).sum()

figure = plots.intervals(
    rich.rename(columns={"mean": "full Bayes"}),
    "P(Rich | group)",
    interval="95% interval",
    extra={"naive": "Naive Bayes"},
)
growth = pd.DataFrame({"joint table": {n: 2 ** (n + 1) - 1 for n in (2, 5, 10, 20, 30)}}).rename_axis("yes/no features")
growth["Naive Bayes"] = 2 * growth.index + 1

page = Report("Who is rich?", "Bayes' theorem on the joint table of three yes/no facts about 1,000 people.")
page.add(
    "The joint table",
    "Eight shares say all there is to say about three yes/no columns. They are rounded, and sum to 0.999.",
    table=people.assign(share=people["share"].map("{:.3f}".format)),
)
page.add(
    "Any question is a ratio of sums",
    "P(Rich | Male, Hours over 40) is the share who are all three, over the share who are the last two: "
    f"0.106 / (0.134 + 0.106) = {last['probability']:.3f}.\n\n"
    "With 1,000 people behind the shares, a flat Dirichlet prior gives each ratio a posterior mean and a 95% interval. "
    "The fewer people in a group, the wider it is.",
    table=rich.map("{:.3f}".format).drop(columns="rows"),
)
page.add(
    "The naive answer",
    "Naive Bayes takes sex and hours to be independent among the rich and among the rest. It is furthest off for "
    f"{worst}: {rich.loc[worst, 'naive']:.3f} against {rich.loc[worst, 'probability']:.3f}. Its answer lies inside the "
    f"interval for {inside} of the 4 groups.",
    figure=figure,
    alt="The chance of being rich in four groups, from the joint table and from Naive Bayes",
    caption="Dots and lines come from the joint table. A triangle on the line means that 1,000 "
    "people cannot tell the two apart.",
)
counts = joint.parameter_counts("Rich")
page.add(
    "Why be naive",
    f"Here the joint table has {counts['joint']} free parameters and Naive Bayes "
    f"{counts['naive']}. Each further yes/no "
    "feature doubles the first and adds two to the second. Soon the table has more cells than "
    "there are people to fill them.",
    table=growth,
)
print(page.save("reports/census") / "report.html")
