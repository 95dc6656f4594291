"""The table that a fit was given, and what became of it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self


@dataclass
class TrainingTable:
    names: list[str]
    named: bool
    target: str
    reading: dict[str, Any]
    kinds: dict[str, str] = field(default_factory=dict)  # of the columns used
    left_out: dict[str, str] = field(default_factory=dict)  # column -> reason
    empty_cells: dict[str, int] = field(default_factory=dict)
    rows_given: int = 0
    rows_used: int = 0
    copied_rows: int = 0  # left out because they repeat another

    def without_unused_cells(self) -> Self:
        """The reader's notes and formats quote cells, which must not outlive a column that is left out."""
        if not self.reading:
            return self
        openings = tuple(f"Column {name!r}:" for name in self.left_out)
        notes = [note for note in self.reading["notes"] if not note.startswith(openings)]
        formats = {name: form for name, form in self.reading["formats"].items() if name not in self.left_out}
        return replace(self, reading=self.reading | {"notes": notes, "formats": formats})
