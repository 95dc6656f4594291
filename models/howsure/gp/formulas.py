"""A GP in formulas."""

import re

from howsure.core.wording import shortened
from howsure.gp.observations.normal import Normal
from howsure.gp.spec import Spec

_MEANS = {"zero": "0", "constant": "intercept", "linear": "intercept + slope · x"}


def formulas(spec: Spec, target: str) -> list[str]:
    covariance, own = spec.covariance, spec.observation
    y = f"g({target})" if isinstance(own, Normal) and own.transform else target
    terms = (
        " × ".join([f"{amplitude}²", *(covariance.factors[j].name for j in term)])
        for amplitude, term in zip(covariance.amplitudes, covariance.terms)
    )
    lines = [*own.formulas(y), f"f ~ GP({_MEANS[spec.mean]}, k)", f"k = {' + '.join(terms)}"]
    for factor in covariance.factors:
        columns = ", ".join(spec.inputs.names[j] for j in factor.columns[:8]) + ", …" * (len(factor.columns) > 8)
        lines.append(f"{factor.name} = {factor.leaf.formula or shortened(repr(factor.leaf))}, on {columns}")
    if any(re.search(r"(?<![a-z])r(?![a-z])", factor.leaf.formula) for factor in covariance.factors):
        lines.append("r² = Σ ((x − x′) / lengthscale)²")
    return lines
