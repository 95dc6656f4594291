"""A training row with an empty input is placed at a guess. There it measures the curve with more noise, and a bias."""

from collections.abc import Mapping

import numpy as np

from howsure.core.priors import Prior, log_normal
from howsure.gp.rows import Rows
from howsure.inference.space import Parameter, Theta

_SHARE, _SIGMA = 0.25, 1.0  # the added noise is about a quarter of the target's sd, within a factor of seven
_SHIFT_SHARE = 0.5
_SHIFTED_ROWS = 20  # the bias of fewer rows is lost in their noise, and is not worth a parameter


def gap_parameters(gaps: Mapping[str, int], sd: float) -> list[Parameter]:
    """`gaps` counts each input's empty cells."""
    if not gaps:
        return []
    shifts = [
        Prior("Normal", mu=0, sigma=_SHIFT_SHARE * sd) if rows >= _SHIFTED_ROWS else 0.0 for rows in gaps.values()
    ]
    return [
        Parameter("gap_noise", [log_normal(_SHARE * sd, _SIGMA)] * len(gaps), "gap_input", list(gaps)),
        Parameter("gap_shift", shifts, "gap_input", list(gaps), positive=False),
    ]


def gap_variances(theta: Theta, rows: Rows) -> np.ndarray | float:
    return theta["gap_noise"] ** 2 @ rows.empty.T if rows.empty.shape[1] else 0.0


def gap_shifts(theta: Theta, rows: Rows) -> np.ndarray | float:
    return theta["gap_shift"] @ rows.empty.T if rows.empty.shape[1] else 0.0


def gap_slopes(theta: Theta, rows: Rows, by_means: np.ndarray, by_variances: np.ndarray) -> Theta:
    if not rows.empty.shape[1]:
        return {}
    return {"gap_noise": 2 * theta["gap_noise"][0] * (by_variances @ rows.empty), "gap_shift": by_means @ rows.empty}
