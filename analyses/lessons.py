"""One page for each model, on which a student moves the rows and the prior's strength, and switches the method."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from contourpy import contour_generator
from jinja2 import Template
from sklearn.exceptions import ConvergenceWarning

from howsure import GaussianProcess, NaiveBayes, Prior, plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=7, help="the most positions of each slider")
STEPS = parser.parse_args().steps
METHODS = {"MLE": "mle", "MAP": "map", "full Bayes": "sample"}
warnings.simplefilter("ignore", ConvergenceWarning)  # short runs: a frame needs only a band


def rounded(values):
    return np.round(np.clip(values, -99, 99), 2).tolist()


def write(name, rows, strengths, fit, frame, **words):
    """Every frame is a fit by howsure. Maximum likelihood has no prior, so one fit serves all strengths."""
    rows, strengths = (
        [own[j] for j in np.unique(np.linspace(0, len(own) - 1, STEPS).round().astype(int))]
        for own in (rows, strengths)
    )
    frames = [
        {
            method: [frame(fit(count, s, METHODS[method])) for s in (strengths[:1] if method == "MLE" else strengths)]
            for method in METHODS
        }
        for count in rows
    ]
    lesson = {"rows": rows, "strengths": strengths, "frames": frames, "colours": plots.COLOURS} | words
    path = Path("reports", "lessons", f"{name}.html")
    path.parent.mkdir(parents=True, exist_ok=True)
    template = Template((Path(__file__).parent / "lesson.html").read_text(encoding="utf-8"), autoescape=True)
    path.write_text(template.render(lesson=lesson), encoding="utf-8")
    print(path)


def score(fit, X, y):
    mean = fit.log_predictive(X, y).mean()
    return round(float(mean), 3) if np.isfinite(mean) else None


rng, grid = np.random.default_rng(0), np.linspace(0, 10, 81)[:, None]
x = rng.uniform(0, 10, (1080, 1))
y = (x * np.sin(x))[:, 0] + rng.normal(0, 1, len(x))


def fit_curve(rows, strength, method):
    guesses = {"lengthscale": 3, "amplitude": 4, "noise": 2}
    priors = {name: Prior("LogNormal", mu=np.log(guess), sigma=1 / strength) for name, guess in guesses.items()}
    model = GaussianProcess(priors=priors, method=method, chains=2, draws=400, random_state=0, progressbar=False)
    return model.fit(x[:rows], y[:rows])


def curve_frame(fit):
    table, pit = fit.predict_table(grid), fit.predictive(x[80:]).cdf(y[80:])
    columns = {name: rounded(table[name]) for name in ("mean", "curve_lower", "curve_upper", "obs_lower", "obs_upper")}
    return columns | {"score": score(fit, x[80:], y[80:]), "share": np.mean(np.abs(pit - 0.5) < 0.475)}


write(
    "gaussian_process",
    [4, 6, 8, 12, 20, 40, 80],
    [0.25, 0.5, 1, 2, 4, 8],
    fit_curve,
    curve_frame,
    title="A curve from a few points",
    lead="A Gaussian process meets noisy points of x sin(x). How wide should its band be?",
    key="The dark band holds the curve with 95% probability, and the light band a new point. The dotted line is the "
    "truth.",
    prior="The priors guess a length scale of 3, an amplitude of 4 and noise of 2, each within a factor of "
    "exp(1 / strength). The real noise is 1, so the guess is fair but wrong.",
    share="New points inside the 95% band",
    tasks=[
        "With the fewest rows, switch among the methods. Which band knows how little it knows?",
        "Add rows. When does the method stop mattering?",
        "Make the prior as strong as it goes. How many rows does it take to overrule it?",
    ],
    box=[0, 10, -14, 14],
    grid=rounded(grid[:, 0]),
    truth=rounded((grid * np.sin(grid))[:, 0]),
    points=rounded(np.c_[x[:80], y[:80], np.zeros(80)]),
    marks=["#1d2329"],
)

label = np.arange(1160) % 2
cloud = rng.normal(size=(len(label), 2)) * np.array([[1.3, 0.8], [0.8, 1.2]])[label] + np.outer(label - 0.5, [2, 1])
mesh = np.meshgrid(np.linspace(-6, 6, 49), np.linspace(-3.6, 3.6, 31))
cells = np.column_stack([axis.ravel() for axis in mesh])


def fit_classes(rows, strength, method):
    variance = Prior("InverseGamma", alpha=strength / 2, beta=strength / 2)
    priors = {"mean": Prior("Normal", mu=0), "mean_strength": strength, "variance": variance}
    return NaiveBayes(priors=priors, method=method, random_state=0).fit(cloud[:rows], label[:rows])


def boundary(p):
    return [rounded(line) for line in contour_generator(*mesh, p.reshape(mesh[0].shape)).lines(0.5)]


def class_frame(fit):
    p = fit.predict_proba(cells)[:, 1]
    drawn = [] if fit.method != "sample" else fit.proba_draws(cells)[:, 1, :15].T
    return {
        "shade": np.round(99 * p).astype(int).reshape(mesh[0].shape).tolist(),
        "boundary": boundary(p),
        "drawn": [line for each in drawn for line in boundary(each)],
        "score": score(fit, cloud[160:], label[160:]),
        "share": fit.score(cloud[160:], label[160:]),
    }


write(
    "naive_bayes",
    [4, 6, 10, 20, 40, 80, 160],
    [0.1, 0.3, 1, 3, 10, 30],
    fit_classes,
    class_frame,
    title="A boundary from a few points",
    lead="Gaussian Naive Bayes meets two overlapping clouds. How sure should it be, far from its rows?",
    key="The shade is the probability of a class, and the thick line is where it is a half. Thin lines are 15 "
    "posterior draws.",
    prior="The priors say that both classes are centred at 0 with an sd of 1. Their strength is what they weigh, in "
    "rows.",
    share="New points classed rightly",
    tasks=[
        "With the fewest rows, compare the shades of MLE and full Bayes, and then their log scores.",
        "Find a setting at which MAP scores better than full Bayes. Why can that happen on one sample?",
        "Strengthen the prior. Which suffers more, the log score or the share that is right?",
    ],
    box=[-6, 6, -3.6, 3.6],
    points=rounded(np.c_[cloud[:160], label[:160]]),
    marks=plots.CLASS_COLOURS[:2],
)
