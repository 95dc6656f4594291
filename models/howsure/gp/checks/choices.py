"""What a fit chose, and what it could still be told to choose."""

from typing import TYPE_CHECKING

from howsure.core.finding import Finding
from howsure.gp.choosing import CLEAR
from howsure.gp.design import Design

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess


def choices(fit: "GaussianProcess") -> Finding | None:
    if not (steps := fit.spec_.steps):
        return None
    text = f"No amendment to the model gained {CLEAR:g} in log evidence, so none was made."
    if kept := [f"{step.name} (+{step.gain:.1f})" for step in steps if step.kept]:
        text = f"The data asked for {'; '.join(kept)}. Each figure is that step's gain in log evidence."
        text += "\n\nThe choice has seen every row, so the held-out scores below are a little hopeful."
    note = (
        f"Each step is set against the model as it then stood, and is kept if it gains {CLEAR:g} and beats its rivals."
    )
    return Finding("choices", "info", text, table=fit.choices_.set_index("step"), table_note=note)


def _plain_normal(fit: "GaussianProcess", part: str) -> bool:
    """Whether the model has Normal noise, and this part of its design is still the textbook's."""
    design = Design.of(fit.spec_)
    return design.observation == "normal" and getattr(design, part) == getattr(Design(), part)


def transform_advice(fit: "GaussianProcess") -> str | None:
    return "use --transform box-cox" if _plain_normal(fit, "transform") and fit.spec_.rows.y.min() >= 0 else None


def bounds_advice(fit: "GaussianProcess") -> str | None:
    return "state the target's limits with --bounds" if _plain_normal(fit, "bounds") else None


def noise_advice(fit: "GaussianProcess") -> str | None:
    return "use --varying-noise" if _plain_normal(fit, "noisy_inputs") and fit.spec_.approximation is None else None
