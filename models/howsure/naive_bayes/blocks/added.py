"""What the blocks share that a default fit may add to the textbook model.

Each is one term, with a conjugate prior. Its draws would be too many to store, so they are made again from a seed.
"""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from howsure.core.limits import check_limit
from howsure.core.streams import Stream
from howsure.inference.model_data import Arrays, Deferred
from howsure.naive_bayes.blocks.base import Block, Values
from howsure.naive_bayes.blocks.coding import Coding
from howsure.naive_bayes.statistics import Labelled


@dataclass(eq=False)
class Added(Block):
    name: str
    codings: tuple[Coding, ...]
    estimate: str = field(default="predictive", kw_only=True)
    seed: tuple[int, int] = field(default=(0, 0), kw_only=True)  # the fit's, and the block's place in the model

    def __post_init__(self) -> None:
        self.columns = [coding.column for coding in self.codings]
        self.conjugate, self.dims, self.free = True, {}, {}
        self.reads_gaps = self.codings[0].kind == "gaps"

    @property
    def terms(self) -> dict[str, list[str]]:
        return {self.name: self.columns}

    @property
    def modelled(self) -> list[str]:
        """The columns whose distribution it gives, without those that it takes as given."""
        return self.columns

    @property
    def is_joint(self) -> bool:
        return len(self.modelled) > 1

    @property
    def prior_text(self) -> str:
        raise NotImplementedError

    def with_prior_times(self, factor: float) -> "Added":
        """The same block under a prior that weighs more or less."""
        raise NotImplementedError

    def evidence_given(self, data: np.ndarray, rows: Labelled, at: np.ndarray) -> np.ndarray:
        """The evidence of some of these rows' data, had it counted them with these weights."""
        raise NotImplementedError

    def named(self, word: str) -> str:
        """The name of one of its variables or dims in PyMC."""
        return f"{word}_{self.seed[1]}"

    def _rng(self) -> np.random.Generator:
        return Stream.EXACT_DRAWS.rng(*self.seed, 0)

    @property
    def _variables(self) -> dict[str, tuple[str, ...]]:
        """Each one's dims."""
        raise NotImplementedError

    def posterior_draws(self, count: int) -> Values:
        """The same on every call. A point estimate is repeated."""
        raise NotImplementedError

    @property
    def classes(self) -> int:
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        return {}

    def unstored(self, chains: int, draws: int) -> Arrays:
        found: Arrays = {}
        for name, dims in self._variables.items():
            shape = (chains, draws, *(self.classes if dim == "class" else len(self.coords[dim]) for dim in dims))
            found[name] = (
                ("chain", "draw", *dims),
                Deferred(shape, np.dtype(float), partial(self._all_draws, name, shape)),
            )
        return found

    def _all_draws(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        check_limit("stored draws x parameters", math.prod(shape), "Fit with fewer draws.")
        return self.posterior_draws(shape[0] * shape[1])[name].reshape(shape)

    def by_term(self, values: Values, data: np.ndarray) -> np.ndarray:
        if self.estimate != "predictive":
            return self.evidence(data)[..., None]
        return self.summed(values, np.ones((len(values["class_share"]), 1)))(data)[:, :, None]
