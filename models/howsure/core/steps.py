"""The steps by which a fit left the textbook model."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

CLEAR = 3.0  # nats: together, the amendments must make the data twenty times as probable


@dataclass(frozen=True)
class Step:
    """An amendment that was tried on top of those kept before it, and their gain over the textbook model, in nats."""

    name: str
    gain: float
    kept: bool


def steps_table(steps: Sequence[Step]) -> pd.DataFrame:
    rows = [(step.name, step.gain, step.kept) for step in steps]
    return pd.DataFrame(rows, columns=["step", "gain", "kept"]).astype({"gain": float, "kept": bool})
