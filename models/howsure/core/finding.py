"""The record that every check returns."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

VERDICTS = ("not applicable", "info", "pass", "warn", "fail")


@dataclass
class Picture:
    figure: Any  # a matplotlib Figure
    alt: str  # what it shows
    caption: str  # how to read it


@dataclass
class Finding:
    name: str
    verdict: str
    text: str
    advice: str = ""  # for a warning: the option that addresses it
    table: pd.DataFrame | None = None
    table_note: str = ""
    figures: list[Picture] = field(default_factory=list)
    section: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.verdict}): {self.text} {self.advice}".strip()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from howsure.reporting.page import fragment

        return fragment("", [self])


def judged(name: str, is_good: Any, text: str, advice: str, **parts: Any) -> Finding:
    return Finding(name, "pass" if is_good else "warn", text, "" if is_good else advice, **parts)


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 'es' if noun.endswith('ss') else 's'}"
