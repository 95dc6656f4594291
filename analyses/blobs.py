"""Three overlapping blobs: one decision boundary, or a posterior of them."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs

from howsure import NaiveBayes, Report, contrast, plots

X, y = make_blobs(n_samples=300, centers=3, n_features=2, cluster_std=5.0, random_state=42)
bayes, mle = (NaiveBayes(textbook=True, method=method, random_state=0).fit(X, y) for method in ("sample", "mle"))
mesh = np.meshgrid(np.linspace(-30, 25, 110), np.linspace(-28, 30, 110))
grid = np.column_stack([axis.ravel() for axis in mesh])


def draw_points(axis, title):
    for label in range(3):
        axis.scatter(
            *X[y == label].T, s=9, lw=0, color=plots.CLASS_COLOURS[label], marker="os^"[label], label=f"class {label}"
        )
    axis.set(title=title, xlabel="x0", ylabel="x1")


def draw_boundary(axis, proba, **style):
    for label in range(2):  # where class 0 or class 1 stops leading; together that is every border
        lead = np.log(proba[:, label] / np.delete(proba, label, axis=1).max(axis=1))
        lead = np.ma.masked_where((label == 1) & (proba.argmax(axis=1) == 0), lead)
        axis.contour(*mesh, lead.reshape(mesh[0].shape), [0], **style)


boundaries, (left, right) = plots.new_figure(2, height=3.6, sharey=True)
draw_points(left, "MLE: one boundary")
draw_boundary(left, mle.predict_proba(grid), colors=plots.COLOURS["MLE"])
draw_points(right, "Full Bayes: 30 posterior draws")
for proba in bayes.proba_draws(grid)[..., :30].transpose(2, 0, 1):
    draw_boundary(right, proba, colors=plots.COLOURS["full Bayes"], linewidths=0.6, alpha=0.4)

table = bayes.predict_table(grid)
doubt, axes = plots.new_figure(2, height=3.2, sharey=True)
for axis, part in zip(axes, ("aleatoric", "epistemic")):
    doubt.colorbar(axis.contourf(*mesh, table[part].to_numpy().reshape(mesh[0].shape), 10, cmap="Blues"), label="nats")
    draw_points(axis, part.capitalize())


def losses(each_class, seed):
    """Trained on a few random points of each class, and scored on all the others."""
    rng = np.random.default_rng(seed)
    seen = np.concatenate([rng.choice(np.flatnonzero(y == k), each_class, replace=False) for k in range(3)])
    fit, new = NaiveBayes(textbook=True, random_state=0).fit(X[seen], y[seen]), np.delete(np.arange(len(y)), seen)
    fits = {"full Bayes": fit, "MAP": fit.with_method("map"), "MLE": fit.with_method("mle")}
    return {"points": 3 * each_class} | {name: -own.log_predictive(X[new], y[new]).mean() for name, own in fits.items()}


runs = pd.DataFrame([losses(each_class, seed) for each_class in (3, 10, 50) for seed in range(30)])
few = runs.groupby("points").median()
few["runs in which full Bayes beat MAP"] = (runs["full Bayes"] < runs["MAP"]).groupby(runs["points"]).sum()
loo, compared = bayes.loo(), contrast(bayes, X, y)
page = Report(
    "Decision boundaries, and how sure they are",
    "Gaussian Naive Bayes on 300 simulated points in three overlapping blobs.",
)
page.add(
    "One boundary or many",
    "Maximum likelihood picks one mean and one variance for each class and feature, and so draws one boundary. Other "
    "values fit almost as well. Each posterior draw of them gives its own boundary.",
    figure=plots.finish(boundaries),
    alt="Points with one decision boundary, and with thirty",
    caption="The draws agree among the points and fan out away from them, where the single line looks just as firm.",
)
page.add(
    "Two kinds of doubt",
    "Aleatoric uncertainty is overlap between the classes, and more rows would not remove it. Epistemic uncertainty is "
    f"doubt about the parameters. It reaches {bayes.predict_table(X)['epistemic'].max():.3f} nats at the training "
    f"points, and {table['epistemic'].max():.3f} on this map.",
    figure=plots.finish(doubt),
    alt="Maps of aleatoric and epistemic entropy",
    caption="Darker is less sure; the two scales differ. Epistemic doubt grows where a boundary leaves the data.",
)
page.add(
    "The classification report",
    f"On its own training rows, MLE's accuracy is {mle.score(X, y):.4f} and full Bayes' is {bayes.score(X, y):.4f}. "
    f"Leaving each row out in turn, full Bayes is right on {loo.accuracy:.4f}; the table is from those predictions.",
    table=loo.per_class,
)
page.add(
    "With fewer points",
    f"From {few.index[0]} points, full Bayes' median log loss on the others is {few['full Bayes'].iloc[0]:.2f}, "
    "against "
    f"{few['MAP'].iloc[0]:.2f} for MAP and {few['MLE'].iloc[0]:.2f} for MLE; lower is better. From {few.index[-1]} "
    "points, "
    f"it is within {abs(few['MAP'] - few['full Bayes']).iloc[-1]:.3f} of MAP. Each size is 30 random samples, and none "
    "was left out.",
    table=few,
)
page.add("Did full Bayes matter on all 300?", f"{compared.conclusion}\n\n{compared.method}", table=compared.scores)
print(page.save("reports/blobs") / "report.html")
