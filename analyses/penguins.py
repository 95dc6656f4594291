"""Mixed columns, missing cells, dependent features and calibration."""

import numpy as np
import pandas as pd

from howsure import NaiveBayes, Report, plots, read_table, report

birds = read_table("data/penguins.csv")
plain, calibrated = (
    NaiveBayes(calibrate=choice, textbook=True, random_state=0).fit(birds, "species") for choice in (False, True)
)
checked = report(plain)
dependence = checked["independence"]
gappy = birds[birds.isna().any(axis=1)]
gaps = plain.predict_table(gappy).assign(empty=gappy.isna().sum(axis=1), species=gappy["species"])
gaps["its probability"] = plain.predict_proba(gappy).max(axis=1)
weights = calibrated.summary().filter(regex=r"^weight\[", axis=0).sort_values("mean", ascending=False)
loos = {"full Bayes": plain.loo(), "calibrated": calibrated.loo()}
gain = loos["calibrated"].table["log_density"] - loos["full Bayes"].table["log_density"]
error = gain.std() / np.sqrt(len(gain))

page = Report(
    "Which penguin is it?", "Naive Bayes on 344 penguins measured at Palmer Station (Gorman, Williams and Fraser 2014)."
)
page.add(
    "Mixed columns",
    "Measurements get a Normal density in each species and labels get shares, all in one model. The kinds were read "
    f"from the columns.\n\n{checked.answers['How well does it predict?']}",
    table=checked["data"].table,
)
page.add(
    "Missing cells",
    f"{len(gappy)} birds have an empty cell. Nothing is filled in and no bird is dropped: an "
    "empty cell just gives no evidence. "
    "Two birds have only an island and a year, and are still classified, with less certainty.",
    table=gaps[["empty", "species", "prediction", "its probability"]]
    .set_axis(pd.Index(gappy.index + 1, name="row"))
    .nlargest(5, "empty"),
)
picture = dependence.figures[0]
page.add("Dependent features", dependence.text, figure=picture.figure, alt=picture.alt, caption=picture.caption)
page.add(
    "Calibration",
    "calibrate=True gives each feature's evidence a weight, learned from leave-one-out "
    "predictions. Features that repeat "
    f"what others say share their weight. Held-out log loss goes from {loos['full Bayes'].log_loss:.3f} to "
    f"{loos['calibrated'].log_loss:.3f}, "
    f"a gain of {gain.mean():.3f} \u00b1 {error:.3f} per bird, which is "
    f"{'clear' if gain.mean() > 2 * error else 'within two standard errors of none'}.",
    table=pd.DataFrame({name: loo.scores for name, loo in loos.items()}).T.rename_axis("variant"),
    figure=plots.intervals(weights.rename(columns={"mean": "calibrated"}), "weight", 1, "95% interval"),
    alt="Each feature's weight with its interval",
    caption="Plain Naive Bayes gives every feature the weight 1, marked by the grey line.",
)
chosen = report(NaiveBayes(random_state=0).fit(birds, "species"))["choices"]
(ladder,) = chosen.figures
page.add(
    "What the assumptions cost",
    f"So far the model was the textbook one, with textbook=True. By default, a fit tries amendments. {chosen.text}",
    table=chosen.table,
    figure=ladder.figure,
    alt=ladder.alt,
    caption=ladder.caption,
)
checked.save("reports/penguins/full")
print(page.save("reports/penguins") / "report.html")
