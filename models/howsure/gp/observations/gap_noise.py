"""A training row with an empty input is placed at a guess, so it measures the curve there with more noise."""

from collections.abc import Sequence

import numpy as np

from howsure.core.priors import log_normal
from howsure.gp.rows import Rows
from howsure.inference.space import Parameter, Theta

_SHARE, _SIGMA = 0.25, 1.0  # the added noise is about a quarter of the target's sd, within a factor of seven


def gap_parameters(inputs: Sequence[str], sd: float) -> list[Parameter]:
    priors = [log_normal(_SHARE * sd, _SIGMA)] * len(inputs)
    return [Parameter("gap_noise", priors, "gap_input", list(inputs))] if inputs else []


def gap_variances(theta: Theta, rows: Rows) -> np.ndarray | float:
    return theta["gap_noise"] ** 2 @ rows.empty.T if rows.empty.shape[1] else 0.0


def gap_slopes(theta: Theta, rows: Rows, by_variances: np.ndarray) -> Theta:
    return {"gap_noise": 2 * theta["gap_noise"][0] * (by_variances @ rows.empty)} if rows.empty.shape[1] else {}
