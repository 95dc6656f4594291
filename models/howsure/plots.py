"""Matplotlib figures of fits. Each function returns a Figure that pyplot does not manage."""

from howsure.figures.posterior import histograms, intervals, prior_posterior, ranks, traces
from howsure.figures.replication import replicates
from howsure.figures.style import CLASS_COLOURS, COLOURS, finish, label, new_figure
from howsure.gp.plots import components, curve, loo_pit, maps, prior_curves, residuals, slices, strongest
from howsure.gp.series.plots import forecast
from howsure.naive_bayes.class_plots import precision_recall, reliability, separation
from howsure.naive_bayes.plots import calibration, confusion, dependence, explanation, feature_densities, probabilities

__all__ = [
    "CLASS_COLOURS",
    "COLOURS",
    "calibration",
    "components",
    "confusion",
    "curve",
    "dependence",
    "explanation",
    "feature_densities",
    "finish",
    "forecast",
    "histograms",
    "intervals",
    "label",
    "loo_pit",
    "maps",
    "new_figure",
    "precision_recall",
    "prior_curves",
    "prior_posterior",
    "probabilities",
    "ranks",
    "reliability",
    "replicates",
    "residuals",
    "separation",
    "slices",
    "strongest",
    "traces",
]
