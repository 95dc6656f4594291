"""Whether neighbouring rows err alike, as they do when the curve has finer detail than the kernel allows.

Under a right model, neighbours' held-out residuals are uncorrelated or opposed, so only a positive correlation counts.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr, ndtri

from howsure.core.finding import SIGNIFICANT, Finding
from howsure.core.streams import Stream
from howsure.core.wording import p_value
from howsure.gp.checks.residuals import LEAST_ROWS, standard_residuals

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess

_MATTERS = 0.1  # the share of the noise's variance that is really curve


def _pairs(fit: "GaussianProcess") -> dict[str, np.ndarray]:
    """(2, pairs) positions of neighbours: along each measured input, and in all inputs together."""
    from scipy.spatial import KDTree

    inputs, X = fit.spec_.inputs, fit._conditionals().X
    shuffled = Stream.TIES.same_for_all().permutation(len(X))
    found = {}
    for j in inputs.measured:
        order = shuffled[np.argsort(X[shuffled, inputs.places[j].start], kind="stable")]
        found[f"along {inputs.names[j]}"] = np.array([order[:-1], order[1:]])
    if len(inputs.items) > 1:
        points = X[shuffled] / np.concatenate([np.full(item.width, item.sd) for item in inputs.items])
        own, (first, second) = np.arange(len(X)), KDTree(points).query(points, 2)[1].T
        pairs = np.sort([own, np.where(first == own, second, first)], axis=0)
        found["in all inputs together"] = shuffled[np.unique(pairs, axis=1)]
    return found


def neighbours(fit: "GaussianProcess") -> Finding:
    name, z = "neighbouring residuals", standard_residuals(fit)
    if len(z) < LEAST_ROWS or not (pairs := _pairs(fit)):
        return Finding(name, "not applicable", f"This needs {LEAST_ROWS} rows, and an input with an order.")
    scores = ndtri((z.rank().to_numpy() - 0.5) / len(z))  # so that no single row decides
    found = {where: (float(np.mean(scores[a] * scores[b]) / scores.var()), len(a)) for where, (a, b) in pairs.items()}
    where = max(found, key=lambda where: found[where][0] * np.sqrt(found[where][1]))
    correlation, count = found[where]
    p = min(1.0, len(found) * float(ndtr(-correlation * np.sqrt(count))))
    if p >= SIGNIFICANT or correlation <= _MATTERS:
        return Finding(
            name, "pass", f"Neighbouring rows do not err alike: the correlation is {correlation:.2f} {where}."
        )
    text = (
        f"Rows that are neighbours {where} err alike (correlation {correlation:.2f}, {p_value(p)}). The curve has "
        "finer detail than the fit, which takes it for noise, so the band for the curve is too narrow."
    )
    return Finding(
        name, "warn", text, f'Add a term with a shorter length scale: --kernel "{fit.spec_.kernel} + matern32".'
    )
