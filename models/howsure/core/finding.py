"""A check, and the record that it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import pandas as pd

from howsure.core import upward

VERDICTS = ("not applicable", "info", "pass", "warn", "fail")
SIGNIFICANT = 0.01  # a report has a dozen checks, and a right model should pass all of them nine times in ten


class Section(StrEnum):
    """In reading order."""

    EFFECTS = "Effects"
    PREDICTIONS = "Predictions"
    CONTRAST = "Full Bayes against point estimates"
    HELD_OUT = "Held-out checks"
    DATA = "Data"
    MODEL = "Model and priors"
    POSTERIOR = "Posterior"
    CONVERGENCE = "Convergence"
    ASSUMPTIONS = "Assumptions"
    SENSITIVITY = "Prior sensitivity"
    REPRODUCTION = "Reproduction"


FOLDED = tuple(Section)[3:]  # unless they warn
FOUND = "What was found?"


@dataclass
class Picture:
    draw: Callable[[], Any]  # makes a matplotlib Figure, which only a full report needs
    alt: str  # what it shows
    caption: str  # how to read it

    @cached_property
    def figure(self) -> Any:
        return self.draw()


@dataclass
class Finding:
    name: str
    verdict: str
    text: str
    advice: str = ""  # for a warning: something that the user has not done, and can do
    table: pd.DataFrame | None = None
    table_note: str = ""
    figures: list[Picture] = field(default_factory=list)
    section: str = ""
    formulas: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.name} ({self.verdict}): {self.text} {self.advice}".strip()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return upward.as_html("", [self])


@dataclass(frozen=True)
class Check[Subject]:
    section: Section
    name: str
    run: Callable[[Subject], Finding | None]  # None if there is nothing to say
    only_informs: bool = False  # it never warns, so a quick report can skip it and still have the same verdict


def judged(name: str, is_good: Any, text: str, advice: str, **parts: Any) -> Finding:
    return Finding(name, "pass" if is_good else "warn", text, "" if is_good else advice, **parts)
