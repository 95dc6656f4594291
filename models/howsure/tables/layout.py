"""Where a table lies among a file's rows: its header, and chunks of cells as typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from howsure.core.errors import InputError, listed
from howsure.core.wording import count
from howsure.tables.missing import ALWAYS_MISSING, MISSING_NUMBER

type Record = tuple[int, list[str]]  # the line on which a row starts, and its cells
HEAD_ROWS = 200
SPACES = "spaces"  # the delimiter of aligned columns
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
NUMERIC = re.compile(rf"{_NUMBER.pattern}|\d+[-/.]\d+[-/.]\d+.*")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[^#]*[°%/^²³µμ$€£].*|[kcmunMGh]?(m|g|s|[lL]|Pa|bar|Hz|W|Wh|V|A|J|N|mol|M)[-\d]*|[KCFh]|min|pp[mbt]"
    r"|(?i:deg\S*|celsius|kelvin|percent|psu|ntu|counts?|usd|eur|(second|minute|hour|day|year|met(er|re))s?)"
)


@dataclass
class Layout:
    """Options that say where the table is in a file. None means that it is found from the file."""

    sheet: str | int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    no_header: bool = False
    pad_rows: bool = False
    rename_repeats: bool = False


@dataclass
class Chunk:
    """Rows of cells as typed, with the line on which each row starts."""

    names: list[str]
    columns: list[pa.Array]
    lines: np.ndarray
    problems: dict[str, str] = field(default_factory=dict)  # why a column cannot be read


def is_wordy(row: Sequence[str]) -> bool:
    return not any(map(NUMERIC.fullmatch, row))


def _columns(row: list[str], below: list[list[str]]) -> list[tuple[str, list[str], bool]]:
    """Each filled cell of a row, those under it, and whether they are mostly numbers."""
    under = [[other[j] for other in below if other[j:] and other[j] and other != row] for j in range(len(row))]
    return [
        (cell, cells, 2 * sum(bool(NUMERIC.fullmatch(each)) for each in cells) > len(cells))
        for cell, cells in zip(row, under)
        if cell and cell not in ALWAYS_MISSING and cell.lower() not in MISSING_NUMBER
    ]


def _is_like(cell: str, cells: list[str]) -> bool:
    """A label that recurs, or a number of its column's size. A year or a wavelength that names a column is neither."""
    if not _NUMBER.fullmatch(cell):
        return cell in cells or bool(NUMERIC.fullmatch(cell) and not any(map(_NUMBER.fullmatch, cells)))
    sizes = [len(re.split("[.,eE]", each.lstrip("+-"))[0]) for each in [cell, *filter(_NUMBER.fullmatch, cells)]]
    return sizes[0] in sizes[1:]


def is_data(row: list[str], below: list[list[str]]) -> bool:
    if all(NUMERIC.fullmatch(cell) for cell in row if cell):
        return True
    columns, numbers = _columns(row, below), [cell for cell in row if _NUMBER.fullmatch(cell)]
    if len(numbers) > 1 and any(numbers == [str(j + first) for j in range(len(numbers))] for first in (0, 1)):
        return False
    if any(numeric and not re.match(r"[-+<>]?\.?\d", cell) for cell, _, numeric in columns):
        return False
    return 2 * sum(_is_like(cell, cells) for cell, cells, _ in columns) > len(columns)


def _is_units(row: list[str], below: list[list[str]]) -> bool:
    columns = _columns(row, below)
    units = [bool(_UNIT.fullmatch(cell)) and not cell[0].isdigit() for cell, _, numeric in columns if numeric]
    return is_wordy(row) and 2 * sum(units) >= len(units) > 0 and not any(cell in cells for cell, cells, _ in columns)


class Header:
    """Finds the row of column names, below any title, and fits the other rows to it."""

    def __init__(self, records: list[Record], layout: Layout, notes: list[str], may_name_rows: bool = False) -> None:
        rows = [(line, [cell.strip() for cell in row]) for line, row in records]
        rows = [(line, row) for line, row in rows if any(row)]
        if not rows:
            raise InputError("The table is empty.")
        position = self._find(rows) if layout.header_line is None else self._given(rows, layout.header_line)
        (self.line, cells), below = rows[position], [row for _, row in rows[position + 1 :]]
        if position:
            notes.append(f"The table starts on line {self.line}; what stands above was skipped (--header-line).")
        row_names = {row[0] for row in below if len(row) == len(cells) + 1 and "-" not in row[0][1:5]}
        if layout.no_header:
            position, cells = position - 1, [str(index + 1) for index in range(len(cells))]
        elif may_name_rows and len(row_names) == len(below) and any(row[-1] for row in below):
            cells = ["", *cells]
        elif layout.header_line is None and is_data(cells, below):
            raise InputError(
                f"Line {self.line} looks like data, not like column names. Pass --no-header to name the columns "
                f"1, 2 and so on, or --header-line {self.line} if these are the names."
            )
        self.width, self.layout = len(cells), layout
        self.named = max(index for index, cell in enumerate(cells) if cell) + 1
        self.names = self._names(cells)
        if below and not layout.no_header and _is_units(below[0], below[1:]):
            position += 1
            units = listed(f"{name} in {unit}" for name, unit in zip(self.names, below[0]) if unit)
            notes.append(f"Line {rows[position][0]} was read as units: {units}.")
        self.start = rows[position + 1][0] if rows[position + 1 :] else records[-1][0] + 1  # the first line of data

    def _names(self, cells: list[str]) -> list[str]:
        names, seen = [], Counter[str]()
        for index, cell in enumerate(cells):
            name = " ".join(unicodedata.normalize("NFC", cell).split()) or f"unnamed {index + 1}"
            seen[name] += 1
            if seen[name] > 1 and not self.layout.rename_repeats:
                raise InputError(
                    f"Line {self.line} has the column name {name!r} twice. Rename one, or pass --rename-repeats."
                )
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return names

    @staticmethod
    def _given(rows: list[Record], wanted: int) -> int:
        lines = [line for line, _ in rows]
        if wanted not in lines:
            raise InputError(f"--header-line {wanted} is an empty line, or is not among the first {HEAD_ROWS}.")
        return lines.index(wanted)

    @staticmethod
    def _find(rows: list[Record]) -> int:
        filled = [sum(map(bool, row)) for _, row in rows]
        wordy = [is_wordy(row) for _, row in rows]
        usual = sorted(filled)[len(filled) * 3 // 4]
        first = next(index for index, count in enumerate(filled) if 2 * count > usual)
        if usual == 2 and first and rows[0][1][:1] == [""] and not wordy[first]:
            return 0  # an unnamed index beside one named column
        # Export details can be as wide as a narrow table. Then a blank line and a full row of words follow them.
        for index in range(first + 1, min(len(rows) - 1, 12)):
            after_gap = rows[index][0] > rows[index - 1][0] + 1
            details = max(filled[:index]) <= 2 or max(filled[:index]) < filled[index]
            if after_gap and details and wordy[index] and filled[index] >= usual and not any(wordy[index + 1 :]):
                return index
        return first

    def chunk(self, records: Iterable[Record]) -> Chunk:
        lines, rows = [], []
        for line, row in records:
            if len(row) != self.width:
                if not "".join(row).strip():
                    continue
                too_long = bool("".join(row[self.width :]).strip())
                if too_long or (len(row) < self.named and not self.layout.pad_rows):
                    advice = (
                        "Quote any cell that holds the separator, or set --delimiter or --header-line."
                        if too_long
                        else "Mend or remove the line, or pass --pad-rows to read its last cells as empty."
                    )
                    if self.layout.delimiter == SPACES:
                        advice = "Spaces part this file's columns: quote a cell that holds one, and write NA for none."
                    raise InputError(
                        f"Line {line} has {count(len(row), 'cell')}, but the header on line "
                        f"{self.line} has {self.named}. {advice}"
                    )
                row = (row + [""] * self.width)[: self.width]
            lines.append(line)
            rows.append(row)
        columns = list(zip(*rows)) or [()] * self.width
        return Chunk(self.names, [pa.array(column, pa.string()) for column in columns], np.array(lines, dtype=int))
