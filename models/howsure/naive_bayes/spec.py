"""Everything that defines one Naive Bayes model on one table."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from howsure.core.draws import Draws
from howsure.core.settings import Settings
from howsure.inference.space import Parameter
from howsure.naive_bayes.blocks import BLOCKS
from howsure.naive_bayes.blocks.base import Block
from howsure.naive_bayes.blocks.concentration import Pooled
from howsure.naive_bayes.blocks.shares import Shares
from howsure.naive_bayes.features import feature_statistics
from howsure.naive_bayes.plan import Plan
from howsure.naive_bayes.statistics import ColumnCounts, Counts, Statistics
from howsure.naive_bayes.tally import Tally
from howsure.naive_bayes.wild import tamed
from howsure.tables import frames


def estimate_for(settings: Settings) -> str:
    """Which of a block's estimates the settings ask for."""
    if not settings.is_point:
        return "predictive"
    return "flat map" if settings.method == "map" and not settings.jacobian else settings.method


@dataclass(frozen=True)
class Weights:
    """The fitted second stage: a weight on the evidence of each group of terms."""

    parameters: list[Parameter]
    draws: Draws

    @property
    def priors(self) -> dict[str, Any]:
        return {name: prior for p in self.parameters for name, prior in zip(p.element_names(), p.priors)}


@dataclass(frozen=True)
class Spec:
    tally: Tally
    kinds: dict[str, str]
    priors: dict[str, dict[str, Any]]
    estimate: str
    seed: int
    weights: Weights | None = None
    plan: Plan = field(default_factory=Plan)

    @cached_property
    def classes(self) -> list[str]:
        return [frames.label_text(label) for label in self.tally.classes]

    @cached_property
    def shares(self) -> Shares:
        return Shares(self.classes, self.tally.weights, self.priors["class_share"][""], self.estimate)

    @cached_property
    def statistics(self) -> dict[str, Statistics]:
        return feature_statistics(self.tally, self.kinds)

    @cached_property
    def counts(self) -> dict[str, Counts]:
        """Of each feature that has levels or words."""
        counted = [own for own in self.statistics.values() if isinstance(own, ColumnCounts)]
        return {name: counts for own in counted for name, counts in own.by_column.items()}

    @cached_property
    def final_priors(self) -> dict[str, dict[str, Any]]:
        """`priors`, but for those that were learned."""
        final = {name: dict(own) for name, own in self.priors.items()}
        for name, strength in self.plan.strengths.items():
            final[BLOCKS[self.kinds[name]].parameters[0]][name] = Pooled(strength)
        return final

    @cached_property
    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for kind, statistics in self.statistics.items():
            blocks += BLOCKS[kind].build(statistics, self.final_priors, self.estimate, self.seed, len(blocks))
        numbered = enumerate(self.plan.added, len(blocks))
        return blocks + [replace(block, estimate=self.estimate, seed=(self.seed, j)) for j, block in numbered]

    def encode(self, frame: pd.DataFrame) -> list[Any]:
        """Each block's data. A wild value is no evidence, not even that of an empty cell."""
        tame = tamed(frame, self.plan.limits)
        return [block.encode(frame if block.reads_gaps else tame) for block in self.blocks]

    @property
    def textbook(self) -> "Spec":
        return replace(self, weights=None, plan=Plan())

    @property
    def factors(self) -> list[Block]:
        """The parts over which the posterior factorises."""
        return [self.shares, *self.blocks]

    @cached_property
    def terms(self) -> dict[str, list[str]]:
        """Each term's columns, in the order of the evidence's last axis."""
        return {name: columns for block in self.blocks for name, columns in block.terms.items()}

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """The terms in use, by the weight that they share."""
        return {name: [name] for name in self.terms} if self.plan.groups is None else self.plan.groups

    @cached_property
    def group_of(self) -> np.ndarray:
        """Each term's position in `groups`, or -1."""
        places = {term: j for j, members in enumerate(self.groups.values()) for term in members}
        return np.array([places.get(term, -1) for term in self.terms], dtype=int)

    def grouped(self, evidence: np.ndarray) -> np.ndarray:
        """From (n, K, terms) to (n, K, groups)."""
        if self.plan.groups is None:
            return evidence
        order = np.argsort(self.group_of, kind="stable")
        return np.add.reduceat(
            evidence[..., order], np.searchsorted(self.group_of[order], range(len(self.groups))), axis=2
        )

    @property
    def is_conjugate(self) -> bool:
        return all(block.conjugate for block in self.blocks)
