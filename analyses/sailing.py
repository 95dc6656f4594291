"""Will we sail when it is sunny, with medium company and a small boat?"""

from fractions import Fraction
from functools import partial
from math import prod

import pandas as pd

from howsure import NaiveBayes, Report, plots, read_table

days = read_table("data/sailing.csv")
today = {"Outlook": "sunny", "Company": "med", "Sailboat": "small"}
Textbook = partial(NaiveBayes, textbook=True, random_state=0)
bayes, mode, mle = (Textbook(method=method).fit(days, "Sail") for method in ("sample", "map", "mle"))


def p_yes(fit, day):
    return fit.predict_table(day)["p[yes]"].item()


def factors(answer):
    rows = days[days["Sail"] == answer]
    counted = {
        f"P({name} = {value} | answer)": ((rows[name] == value).sum(), len(rows)) for name, value in today.items()
    }
    return {"P(answer)": (len(rows), len(days)), **counted}


by_hand = pd.DataFrame(
    {answer: {name: f"{a}/{b}" for name, (a, b) in factors(answer).items()} for answer in ("yes", "no")}
)
products = {answer: float(prod(Fraction(int(a), b) for a, b in factors(answer).values())) for answer in by_hand}
by_hand.loc["product"] = [f"{value:.5f}" for value in products.values()]
first_17 = p_yes(Textbook(method="mle").fit(days.head(17), "Sail"), today)
answer, draws = bayes.predict_table(today).iloc[0], bayes.proba_draws(today)[0, 1]

# Take away the days that sailed with big company, as if the diary had been a little shorter.
fewer = days[~((days["Company"] == "big") & (days["Sail"] == "yes"))]
party = today | {"Company": "big"}
shorter = {
    name: Textbook(method=m).fit(fewer, "Sail")
    for name, m in (("full Bayes", "sample"), ("MAP", "map"), ("MLE", "mle"))
}
party_table = shorter["full Bayes"].predict_table(party).iloc[0]

page = Report("Will we sail?", "Naive Bayes by hand, by MAP and in full, on Orange's 20 invented sailing days.")
page.add(
    "By hand",
    "Today is sunny, the company is medium and the boat is small. For each answer, multiply its share of the days by "
    "the share of those days on which each condition held. Then P(yes) = "
    f"{products['yes']:.5f} / ({products['yes']:.5f} + "
    f"{products['no']:.5f}) = {products['yes'] / sum(products.values()):.4f}. That is maximum likelihood: "
    f'method="mle" gives {p_yes(mle, today):.4f}.\n\n'
    f"The first 17 rows alone give {first_17:.4f}. "
    "That three days move the answer so far is the first sign of how little 20 days settle.",
    table=by_hand.rename_axis("factor"),
)
page.add(
    "MAP and the posterior",
    f"MAP under a flat Dirichlet adds one to every count, and gives {p_yes(mode, today):.4f}. Full Bayes gives "
    f"{answer['p[yes]']:.4f}: with only categorical features the two are identical. What is "
    "new is the 95% interval, from "
    f"{answer['lower[yes]']:.2f} to {answer['upper[yes]']:.2f}. In {(draws > 0.5).mean():.0%} of the draws, "
    "sailing is the likelier answer.",
    figure=plots.histograms({"P(yes) today": {"full Bayes": draws}}, {"P(yes) today": p_yes(mode, today)}, "MAP"),
    alt="A histogram of the probability of sailing",
    caption="The probability of sailing under each posterior draw of the parameters. The line is MAP's one answer.",
)
page.add(
    "Factor by factor",
    "On the log scale the factors add. Each has its own interval, so one can see which condition the doubt comes from.",
    figure=bayes.explain(today, classes=["yes", "no"]).plot(),
    alt="Each condition's evidence with its interval",
    caption="Marks to the right of zero favour sailing. A line that crosses zero could point either way.",
)
page.add(
    "An empty count",
    f"Suppose the {len(days) - len(fewer)} days that sailed with big company were missing from the diary, "
    "and today the company is big. "
    "MLE multiplies by 0 and calls sailing impossible, whatever the weather. MAP and full "
    "Bayes treat the empty count as "
    f"weak evidence, and full Bayes' interval runs from {party_table['lower[yes]']:.2f} to "
    f"{party_table['upper[yes]']:.2f}.",
    table=pd.DataFrame({"P(yes)": {name: p_yes(fit, party) for name, fit in shorter.items()}}).rename_axis("method"),
)
losses = {fit.settings_.label: fit.loo().log_loss for fit in (bayes, mode, mle)}
page.add(
    "Does it predict better?",
    f"Predicting each day from the other 19, full Bayes' log loss is {losses['full Bayes']:.3f} and MLE's is "
    f"{losses['MLE']:.3f}; lower is better. Against MAP it cannot win here, because their probabilities are the same.",
    table=pd.DataFrame({"log loss": losses}).rename_axis("method"),
)
print(page.save("reports/sailing") / "report.html")
