"""The saved format's own words for a class's attributes."""

from collections.abc import Mapping
from typing import Any


class Words:
    """The format's word for each attribute of a class. Renaming an attribute changes this table, and no file."""

    def __init__(self, **words: str) -> None:
        self.words = words

    def write(self, value: object) -> dict[str, Any]:
        return {word: getattr(value, attribute) for attribute, word in self.words.items()}

    def read(self, plain: Mapping[str, Any]) -> dict[str, Any]:
        return {attribute: plain[word] for attribute, word in self.words.items()}
