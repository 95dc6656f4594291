"""The Naive Bayes classifier's own checks. Within a section, a report has them in this order."""

from howsure.core.finding import Check, Section
from howsure.naive_bayes.checks import choices, densities, held_out, independence, predictions, priors

CHECKS = [
    Check(Section.MODEL, "choices", choices.choices),
    Check(Section.MODEL, "model", priors.model, only_informs=True),
    Check(Section.MODEL, "prior predictive", priors.prior_predictive),
    Check(Section.PREDICTIONS, "uncertainty", predictions.uncertainty, only_informs=True),
    Check(Section.PREDICTIONS, "telling words and levels", choices.telling, only_informs=True),
    Check(Section.HELD_OUT, "held-out performance", held_out.performance),
    Check(Section.HELD_OUT, "calibration", held_out.calibration),
    Check(Section.ASSUMPTIONS, "independence", independence.independence),
    Check(Section.ASSUMPTIONS, "feature densities", densities.feature_fit),
    Check(Section.SENSITIVITY, "sensitivity of predictions", priors.prediction_sensitivity),
]
