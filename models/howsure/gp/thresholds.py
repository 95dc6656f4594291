"""The chance that a new observation is above or below a value, and how sure that chance is."""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from howsure.core.errors import InputError
from howsure.core.parallel import chunks
from howsure.gp.mixtures import Normals
from howsure.gp.prediction import Predictor
from howsure.gp.rows import Rows
from howsure.inference.space import count_of, pick

_CURVES, _CHUNK_ROWS = 400, 1000


def chances(
    predictor: Predictor, rows: Rows, limits: dict[str, Any], tails: tuple[float, float], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The interval is of the chance given the curve and the parameters, which more rows would narrow."""
    if not (limits := {side: value for side, value in limits.items() if value is not None}):
        return {}
    for side, value in limits.items():
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(f"{side} must be one finite number, not {value!r}.")
    owners = np.repeat(np.arange(count := count_of(predictor.theta)), math.ceil(_CURVES / count))
    shocks = rng.permutation(ndtri((np.arange(len(owners)) + 0.5) / len(owners)))[:, None]
    given = Predictor(predictor.spec, pick(predictor.theta, owners), predictor.cores)
    found, usable = {side: np.full((3, len(rows)), np.nan) for side in limits}, predictor.spec.usable(rows)
    for at in (usable[part] for part in chunks(len(usable), _CHUNK_ROWS) if len(usable)):
        latent = predictor.latent(rows.X[at])
        curves = latent.means[owners] + np.sqrt(latent.variances[owners]) * shocks
        whole, each = predictor.observed(latent, rows[at]), given.observed(Normals(curves, 0 * curves), rows[at])
        for side, value in limits.items():
            y = np.full(len(at), value if side == "above" else np.nextafter(value, -np.inf), dtype=float)
            below = np.vstack([whole.cdf(y), np.quantile(each.cdfs(y), tails, axis=0)])
            found[side][:, at] = (1 - below[[0, 2, 1]] if side == "above" else below).clip(0, 1)
    return {f"p_{side}{end}": own for side in limits for end, own in zip(("", "_lower", "_upper"), found[side])}
