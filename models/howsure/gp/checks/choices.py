"""What a fit chose, and what it could still be told to choose."""

from typing import TYPE_CHECKING

from howsure.core.finding import Finding
from howsure.core.steps import CLEAR
from howsure.gp.design import Design
from howsure.gp.observations.count import are_counts
from howsure.gp.observations.normal import Normal

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess


def choices(fit: "GaussianProcess") -> Finding | None:
    if not (steps := fit.spec_.steps):
        return None
    text = f"The model was not amended, because no steps together gained {CLEAR:g} in log evidence."
    if kept := [f"{step.name} ({step.gain:+.1f})" for step in steps if step.kept]:
        opening = "As a series, it has" if fit.spec_.is_recursive else "The data asked for"
        text = (
            f"{opening} {'; then '.join(kept)}. Each figure is the gain in log evidence so far, over the "
            f"textbook model: {CLEAR:g} makes the rows twenty times as probable."
            "\n\nThe choice has seen every row, so the held-out scores below are a little hopeful."
        )
    note = "Each step was tried on top of those kept above it. A step that adds parameters must gain more to be kept."
    if fit.spec_.is_recursive:
        note += " A short series keeps its calendar's season and a transform unless they clearly lose."
    return Finding("choices", "info", text, table=fit.choices_.set_index("step"), table_note=note)


def _has_noise(fit: "GaussianProcess") -> bool:
    """Whether its observation model takes a transform and varying noise."""
    return isinstance(fit.spec_.observation, Normal)


def transform_advice(fit: "GaussianProcess") -> str | None:
    is_open = _has_noise(fit) and Design.of(fit.spec_).transform == "none"
    return "use --transform box-cox" if is_open and fit.spec_.rows.y.min() >= 0 else None


def bounds_advice(fit: "GaussianProcess") -> str | None:
    return "state the target's limits with --bounds" if _has_noise(fit) and not Design.of(fit.spec_).bounds else None


def noise_advice(fit: "GaussianProcess") -> str | None:
    return "use --varying-noise" if _has_noise(fit) and not Design.of(fit.spec_).noisy_inputs else None


def known_noise_advice(fit: "GaussianProcess") -> str | None:
    return "give each row's noise sd with --known-noise" if _has_noise(fit) and not fit.spec_.rows.known.any() else None


def student_advice(fit: "GaussianProcess") -> str | None:
    return "use --observation student" if fit.spec_.observation.name == "normal" else None


def count_advice(fit: "GaussianProcess") -> str | None:
    spec = fit.spec_
    is_open = _has_noise(fit) and are_counts(spec.rows.y) and not spec.rows.known.any()
    return "use --observation count" if is_open else None
