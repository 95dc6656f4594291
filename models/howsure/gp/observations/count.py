"""Counts: negative binomial around the exponential of the curve, with Poisson as its limit."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from howsure.core.priors import log_normal
from howsure.gp.mixtures import Mixture, Normals
from howsure.gp.observations.base import Form, Tilted
from howsure.gp.observations.gap_noise import gap_parameters, gap_shifts, gap_slopes, gap_variances
from howsure.gp.observations.latent import Latent
from howsure.gp.observations.negative_binomial import Counts, counted
from howsure.gp.observations.normal import NOISE_SHARE, NOISE_SIGMA
from howsure.gp.observations.transformed import Transformed
from howsure.gp.observations.transforms import Log
from howsure.gp.rows import Rows
from howsure.inference.space import Parameter, Theta

_LEAST_SPREAD = 1e-8  # all but Poisson, and the log gamma functions still keep their digits
_ONE_PLUS_LOG = Log(0.0, np.inf, 0.0, 0.0, 1.0, 0.0)


def are_counts(y: np.ndarray) -> bool:
    return bool(y.min() >= 0 and (y == y.round()).all())


@dataclass(frozen=True)
class Count(Latent):
    """A count with mean μ has the variance μ + (noise μ)², so `noise` is the share by which rows' rates differ."""

    name, words, has_sites = "count", "negative binomial counts, whose log mean is the curve", True

    gaps: Mapping[str, int] = field(default_factory=dict)

    def formulas(self, y: str) -> list[str]:
        return [f"{y} ~ NegativeBinomial(mean μ, variance μ + (noise μ)²)", "μ = exp(f(x))"]

    def saved(self) -> dict[str, Any]:
        return {"empty_cells": self.gaps}

    @classmethod
    def restored(cls, plain: Mapping[str, Any]) -> Self:
        return cls(plain["empty_cells"])

    def parameters(self, sd: float, stated: Collection[str]) -> list[Parameter]:
        return [Parameter("noise", [log_normal(NOISE_SHARE * sd, NOISE_SIGMA)]), *gap_parameters(self.gaps, sd)]

    def typical_form(self, rows: Rows) -> Form:
        """Where most counts are 0, a 0 stands for less than a half."""
        return Form(np.log(rows.y + min(0.5, rows.y.mean() / 2 or 0.5)), *np.zeros((2, len(rows))))

    def _spreads(self, theta: Theta, rows: Rows) -> np.ndarray:
        return theta["noise"] ** 2 + gap_variances(theta, rows) + _LEAST_SPREAD

    def rough_form(self, theta: Theta, rows: Rows) -> Form:
        targets = np.log(rows.y + 0.5) - gap_shifts(theta, rows)
        return Form(targets, 1 / (rows.y + 0.5) + self._spreads(theta, rows), np.zeros(len(rows)))

    def tilted(self, theta: Theta, rows: Rows, belief: Normals) -> Tilted:
        def pullback(by_means: np.ndarray, by_spreads: np.ndarray) -> Theta:
            return {"noise": 2 * theta["noise"][0] * by_spreads.sum()} | gap_slopes(theta, rows, by_means, by_spreads)

        return counted(
            rows.y, belief.means + gap_shifts(theta, rows), belief.variances, self._spreads(theta, rows), pullback
        )

    def curve(self, theta: Theta, latent: Normals) -> Mixture:
        return Transformed(Normals(1 + latent.means, latent.variances), _ONE_PLUS_LOG, 0.0)

    def predictive(self, theta: Theta, latent: Normals, rows: Rows, noise: np.ndarray) -> Mixture:
        return Counts(Normals(latent.means + gap_shifts(theta, rows), latent.variances), self._spreads(theta, rows))

    def measurement_variance(self, theta: Theta, latent: Normals, rows: Rows, noise: np.ndarray) -> np.ndarray:
        return np.exp(-latent.means) + self._spreads(theta, rows)

    def pymc_likelihood(self, name: str, curve: Any, variables: dict[str, Any], **options: Any) -> Any:
        import pymc as pm

        spreads = variables["noise"] ** 2 + variables["gap_variances"] + _LEAST_SPREAD
        return pm.NegativeBinomial(name, mu=pm.math.exp(curve + variables["gap_shifts"]), alpha=1 / spreads, **options)
