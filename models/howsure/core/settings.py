"""How to fit: the settings that both models share."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from howsure.core.errors import InputError, require_choice
from howsure.core.limits import check_limit
from howsure.core.streams import Stream

METHODS = ("sample", "nuts", "map", "mle")
LABELS = ("full Bayes", "MAP", "MLE")
DEFAULT_DRAWS = 1000


@dataclass(frozen=True)
class Settings:
    method: str = "sample"
    jacobian: bool = True
    draws: int = DEFAULT_DRAWS
    tune: int | None = None
    chains: int = 4
    cores: int | None = None
    target_accept: float | None = None
    ci_prob: float = 0.95
    progressbar: bool = True
    seed: int = 0
    may_stop: bool = False  # no number of draws was asked for, so dear ones may end once they pass their checks

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        for name in ("draws", "chains", "tune", "cores"):
            if getattr(self, name) is not None or name in ("draws", "chains"):
                as_count(getattr(self, name), name)
        for name in ("ci_prob", "target_accept"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) < 1) and (value is not None or name == "ci_prob"):
                raise InputError(f"{name} must lie between 0 and 1, such as 0.95, not {value!r}.")
        check_limit("chains", self.chains)
        check_limit("draws in all chains", self.chains * self.draws, "Ask for fewer draws.")
        check_limit("tuning steps", self.tune or 0)

    @property
    def is_point(self) -> bool:
        return self.method in ("map", "mle")

    @property
    def label(self) -> str:
        return self.method.upper() if self.is_point else "full Bayes"

    @property
    def may_extend(self) -> bool:
        """Whether a sampler may work on until it passes. Someone who asks for a short run gets one."""
        return self.draws >= DEFAULT_DRAWS and self.chains > 1

    @property
    def tails(self) -> tuple[float, float]:
        return (1 - self.ci_prob) / 2, (1 + self.ci_prob) / 2

    def rng(self, stream: Stream, *parts: int) -> np.random.Generator:
        return stream.rng(self.seed, *parts)


def as_seed(random_state: object) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    raise InputError(f"The seed must be a whole number from 0 up, not {random_state!r}.")


def as_count(value: object, name: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number above 0, not {value!r}.")
    return int(value)
