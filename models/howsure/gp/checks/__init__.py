"""The Gaussian process's own checks. Within a section, a report has them in this order."""

from howsure.core.finding import Check, Section
from howsure.gp.checks import choices, held_out, model, neighbours, observation, predictions, residuals

CHECKS = [
    Check(Section.DATA, "empty inputs", model.empty_inputs),
    Check(Section.DATA, "two values", observation.two_values),
    Check(Section.MODEL, "model", model.model, only_informs=True),
    Check(Section.MODEL, "choices", choices.choices),
    Check(Section.MODEL, "discounted rows", observation.discounted_rows),
    Check(Section.MODEL, "prior predictive", model.prior_predictive),
    Check(Section.CONVERGENCE, "approximation", model.approximation),
    Check(Section.CONVERGENCE, "likelihood approximation", observation.sites),
    Check(Section.PREDICTIONS, "forecast", predictions.forecast, only_informs=True),
    Check(Section.PREDICTIONS, "uncertainty", predictions.uncertainty, only_informs=True),
    Check(Section.PREDICTIONS, "where to measure next", predictions.next_points, only_informs=True),
    Check(Section.HELD_OUT, "held-out performance", held_out.performance),
    Check(Section.HELD_OUT, "calibration", held_out.calibration),
    Check(Section.ASSUMPTIONS, "posterior predictive", held_out.posterior_predictive),
    Check(Section.ASSUMPTIONS, "residuals", residuals.residuals),
    Check(Section.ASSUMPTIONS, "neighbouring residuals", neighbours.neighbours),
    Check(Section.SENSITIVITY, "sensitivity of predictions", held_out.prediction_sensitivity),
]
