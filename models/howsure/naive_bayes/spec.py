"""Everything that defines one Naive Bayes model on one table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from howsure.core.draws import Draws
from howsure.core.settings import Settings
from howsure.inference.space import Parameter
from howsure.naive_bayes.blocks import BLOCKS
from howsure.naive_bayes.blocks.base import Block
from howsure.naive_bayes.blocks.shares import Shares
from howsure.naive_bayes.features import feature_statistics
from howsure.naive_bayes.tally import Tally
from howsure.tables import frames


def estimate_for(settings: Settings) -> str:
    """Which of a block's estimates the settings ask for."""
    if not settings.is_point:
        return "predictive"
    return "flat map" if settings.method == "map" and not settings.jacobian else settings.method


@dataclass(frozen=True)
class Weights:
    """The fitted second stage: a weight on each term's evidence."""

    parameters: list[Parameter]
    draws: Draws


@dataclass(frozen=True)
class Spec:
    tally: Tally
    kinds: dict[str, str]
    priors: dict[str, dict[str, Any]]
    estimate: str
    seed: int
    weights: Weights | None = None

    @cached_property
    def classes(self) -> list[str]:
        return [frames.label_text(label) for label in self.tally.classes]

    @cached_property
    def shares(self) -> Shares:
        return Shares(self.classes, self.tally.weights, self.priors["class_share"][""], self.estimate)

    @cached_property
    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for kind, statistics in feature_statistics(self.tally, self.kinds).items():
            blocks += BLOCKS[kind].build(statistics, self.priors, self.estimate, self.seed, len(blocks))
        return blocks

    @property
    def factors(self) -> list[Block]:
        """The parts over which the posterior factorises."""
        return [self.shares, *self.blocks]

    @cached_property
    def terms(self) -> dict[str, list[str]]:
        """Each term's columns, in the order of the evidence's last axis."""
        return {name: columns for block in self.blocks for name, columns in block.terms.items()}

    @property
    def is_conjugate(self) -> bool:
        return all(block.conjugate for block in self.blocks)
