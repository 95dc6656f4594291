"""Each row's evidence from blocks that have counted nothing of its group."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from howsure.core.splits import FOLDS
from howsure.naive_bayes.blocks.added import Added
from howsure.naive_bayes.pool import folds
from howsure.naive_bayes.prediction import Predictor
from howsure.naive_bayes.spec import Spec
from howsure.naive_bayes.statistics import Labelled
from howsure.naive_bayes.tally import Tally


class WithoutOwnGroup:
    """For the pool's rows at some positions. Those of no weight are in no fold, and meet all the others."""

    def __init__(self, tally: Tally, rows: np.ndarray) -> None:
        self.tally, self.rows, weights = tally, rows, tally.pool_marks["weight"].to_numpy()
        parts = [(kept, held[rows] > 0) for kept, held in folds(tally, FOLDS)] + [(weights, weights[rows] == 0)]
        self.parts = [(kept, np.flatnonzero(is_held)) for kept, is_held in parts if is_held.any()]
        self.order = np.argsort(np.concatenate([at for _, at in self.parts]))

    @cached_property
    def _tallies(self) -> list[Tally]:
        return [self.tally.of_pool(kept) for kept, _ in self.parts]

    def of_block(self, block: Added, data: np.ndarray) -> np.ndarray:
        """`data` is of the whole pool."""
        labels, classes = self.tally.pool_marks["label"].to_numpy(), len(self.tally.classes)
        found = [block.evidence_given(data, Labelled(labels, kept, classes), self.rows[at]) for kept, at in self.parts]
        return np.concatenate(found)[self.order]

    def of_model(self, spec: Spec) -> np.ndarray:
        """(n, K, groups of terms)."""
        found = []
        for tally, (_, at) in zip(self._tallies, self.parts):
            plain = replace(spec, tally=tally, plan=replace(spec.plan, added=(), groups=None))
            found.append(Predictor.exact(plain).evidence(plain.encode(tally.pool.iloc[self.rows[at]]), len(at)))
        terms = [np.concatenate(found)[self.order]]
        if spec.plan.added:
            pairs = zip(spec.blocks, spec.encode(self.tally.pool))
            terms += [self.of_block(block, data) for block, data in pairs if isinstance(block, Added)]
        return spec.grouped(np.concatenate(terms, axis=2))
