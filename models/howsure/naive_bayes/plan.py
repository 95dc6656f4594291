"""How a Naive Bayes model departs from the textbook one."""

from dataclasses import dataclass, field, replace

from howsure.core.steps import Step
from howsure.naive_bayes.blocks.added import Added

type Switch = bool | str  # or "auto"


@dataclass(frozen=True)
class Wishes:
    """What the user states about the parts that could be chosen."""

    calibrate: Switch = False
    dependence: Switch = False
    stated: tuple[str, ...] = ()  # numeric columns whose family is given


@dataclass(frozen=True)
class Plan:
    """The empty plan is the textbook model."""

    wishes: Wishes = field(default_factory=Wishes)
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)  # beyond which a column's value is wild
    strengths: dict[str, float] = field(default_factory=dict)  # of the columns' learned Dirichlet priors
    added: tuple[Added, ...] = ()
    groups: dict[str, list[str]] | None = None  # the terms in use, by their shared weight; else each textbook term
    steps: tuple[Step, ...] = ()
    textbook_loss: float = 0.0  # per row, on the rows that scored the steps
    scored_rows: float = 0.0

    @property
    def is_chosen(self) -> bool:
        return any(step.kept for step in self.steps)

    @property
    def is_weighted(self) -> bool:
        return self.is_chosen or self.wishes.calibrate is True

    def with_priors_times(self, factor: float) -> "Plan":
        strengths = {name: strength * factor for name, strength in self.strengths.items()}
        return replace(self, strengths=strengths, added=tuple(block.with_prior_times(factor) for block in self.added))
