"""From a text file or workbook to chunks of text cells under a header."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from howsure.core.errors import InputError, listed, unknown
from howsure.core.names import find_name

CHUNK_CHARACTERS = 16_000_000
HEAD_ROWS = 200
SEMICOLONS = "The cells are separated by semicolons."
_NUMERIC = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?|\d+[-/.]\d+[-/.]\d+.*")


@dataclass
class Layout:
    """Options that say where the table is in a file. None means that it is found from the file."""

    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header_line: int | None = None
    pad_rows: bool = False
    rename_repeats: bool = False


@dataclass
class Chunk:
    """Rows of cells as typed, with the line on which each row starts."""

    names: list[str]
    columns: list[pa.Array]
    lines: np.ndarray


def text_chunks(raw: IO[bytes], layout: Layout, notes: list[str]) -> Iterator[Chunk]:
    from bs4.dammit import UnicodeDammit

    head = raw.read(4 * CHUNK_CHARACTERS) + raw.readline()
    raw.seek(0)
    whole_characters = head[:-1] if len(head) % 2 and head.endswith(b"\n") else head
    encoding = layout.encoding or UnicodeDammit(whole_characters, user_encodings=["utf-8", "cp1252"]).original_encoding
    del head, whole_characters
    if encoding not in (None, "utf-8"):
        notes.append(f"The text was read as {encoding} (change with --encoding).")
    try:
        with io.TextIOWrapper(raw, encoding=encoding or "utf-8") as stream:
            yield from _delimited(stream, layout, notes)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read the text as {encoding}: {error}. Name its encoding with --encoding.") from None


def _delimited(stream: IO[str], layout: Layout, notes: list[str]) -> Iterator[Chunk]:
    lines = stream.readlines(CHUNK_CHARACTERS)
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    head = lines[:HEAD_ROWS]
    csv.field_size_limit(max(csv.field_size_limit(), CHUNK_CHARACTERS))  # a text feature can be a whole document
    delimiter = (layout.delimiter or _delimiter(head)).replace("\\t", "\t")
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(f"--delimiter must be one character, not {delimiter!r}.")
    if delimiter == ";":
        notes.append(SEMICOLONS)
    records = list(_records(iter(lines), delimiter, 1, len(head)))
    header = _Header(records, layout, notes)
    start = header.line + 1 + "".join(dict(records)[header.line]).count("\n")
    lines = lines[start - 1 :] or stream.readlines(CHUNK_CHARACTERS)
    while lines:
        chunk = _quick_chunk(lines, delimiter, header, start)
        used = len(lines)
        if chunk is None:
            # A quoted cell may run past the chunk's last line, so the rest of the file stands behind it.
            counter = itertools.count()
            source = (line for line, _ in zip(itertools.chain(lines, stream), counter))
            chunk = header.chunk(_records(source, delimiter, start, len(lines)))
            used = next(counter)
        yield chunk
        start += used
        lines = stream.readlines(CHUNK_CHARACTERS)


def _delimiter(head: list[str]) -> str:
    """The separator that splits the most lines into one same number of cells. Commas lose ties: they may be decimal."""

    def agreement(delimiter: str) -> tuple[int, int]:
        rows = [row for row in csv.reader((line[:100_000] for line in head), delimiter=delimiter) if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        worded = any(len(row) > 1 and not all(map(_NUMERIC.fullmatch, row)) for row in rows)
        enough = (
            (worded or (bool(rows) and len(rows[0]) > 1))
            and 2 * widths.total() >= len(rows)
            and widths.total() >= min(2, len(rows))
        )
        return (widths.total(), max(widths.values())) if enough else (0, 0)

    return max("\t;,|", key=agreement)


def _records(lines: Iterator[str], delimiter: str, start: int, count: int) -> Iterator[tuple[int, list[str]]]:
    """The rows that begin in the first `count` lines, with their line numbers."""
    # A tab-separated file is rarely quoted, so a quotation mark that opens a cell there is often just text.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=delimiter != "\t")
    while (done := reader.line_num) < count:
        try:
            row = next(reader)
            if delimiter == "\t" and any("\n" in cell and "\t" in cell for cell in row):
                raise csv.Error
        except csv.Error:
            raise InputError(
                f"Line {start + done} has a quotation mark that does not close at the end of its cell. "
                'Put the cell in quotes and double each " inside it.'
            ) from None
        yield start + done, row


def _quick_chunk(lines: list[str], delimiter: str, header: "_Header", start: int) -> Chunk | None:
    """Parse with Arrow if every line is one plain row of the header's width."""
    text = "".join(lines).encode()
    if b'"' in text and (text.count(b'"') % 2 or f'{delimiter} "'.encode() in text):
        return None
    keys = [str(position) for position in range(header.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=keys),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(lines):
        return None
    return Chunk(header.names, [column.combine_chunks() for column in table.columns], start + np.arange(len(lines)))


def workbook_chunks(raw: IO[bytes], layout: Layout, notes: list[str]) -> Iterator[Chunk]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(raw)
        names = book.sheet_names
        if layout.sheet is None:
            filled = [name for name in names if book.get_sheet_by_name(name, load_merged_cells=False).height] or names
            if len(filled) > 1:
                raise InputError(f"The workbook has several sheets: {listed(filled)}. Choose one with --sheet.")
            name: str | None = filled[0]
        else:
            by_number = {str(position + 1): sheet for position, sheet in enumerate(names)}
            name = find_name(layout.sheet, names) or by_number.get(str(layout.sheet))
        if name is None:
            raise unknown("sheet", layout.sheet, names)
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"Cannot read the workbook: {error}.") from None
    records = [(line, [_cell_text(cell) for cell in row]) for line, row in enumerate(rows, 1)]
    header = _Header(records[:HEAD_ROWS], layout, notes)
    yield header.chunk(records[header.line :])


def _cell_text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.125 must not look like thousands


class _Header:
    """Finds the row of column names, below any title, and fits the other rows to it."""

    def __init__(self, records: list[tuple[int, list[str]]], layout: Layout, notes: list[str]) -> None:
        rows = [(line, [cell.strip() for cell in row]) for line, row in records]
        rows = [(line, row) for line, row in rows if any(row)]
        if not rows:
            raise InputError("The table is empty.")
        position = self._find(rows) if layout.header_line is None else self._given(rows, layout.header_line)
        self.line, cells = rows[position]
        self.width, self.pad = len(cells), layout.pad_rows
        self.named = max(index for index, cell in enumerate(cells) if cell) + 1
        if position:
            notes.append(f"The column names are on line {self.line}; what stands above was skipped (--header-line).")
        if layout.header_line is None and all(_NUMERIC.fullmatch(cell) for cell in cells if cell):
            raise InputError(
                f"Line {self.line} holds numbers where the column names should be. "
                f"Add a header, or confirm this one with --header-line {self.line}."
            )
        self.names = []
        seen: Counter[str] = Counter()
        for index, cell in enumerate(cells):
            name = " ".join(unicodedata.normalize("NFC", cell).split()) or f"unnamed {index + 1}"
            seen[name] += 1
            if seen[name] > 1 and not layout.rename_repeats:
                raise InputError(
                    f"Line {self.line} has the column name {name!r} twice. Rename one, or pass --rename-repeats."
                )
            self.names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")

    @staticmethod
    def _given(rows: list[tuple[int, list[str]]], wanted: int) -> int:
        lines = [line for line, _ in rows]
        if wanted not in lines:
            raise InputError(f"--header-line {wanted} is an empty line, or is not among the first {HEAD_ROWS}.")
        return lines.index(wanted)

    @staticmethod
    def _find(rows: list[tuple[int, list[str]]]) -> int:
        filled = [sum(map(bool, row)) for _, row in rows]
        wordy = [not any(map(_NUMERIC.fullmatch, row)) for _, row in rows]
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

    def chunk(self, records: Iterable[tuple[int, list[str]]]) -> Chunk:
        lines, rows = [], []
        for line, row in records:
            if len(row) != self.width:
                if not "".join(row).strip():
                    continue
                too_long = bool("".join(row[self.width :]).strip())
                if too_long or (len(row) < self.named and not self.pad):
                    advice = (
                        "Quote any cell that holds the separator, or set --delimiter or --header-line."
                        if too_long
                        else "Mend or remove the line, or pass --pad-rows to read its last cells as empty."
                    )
                    raise InputError(
                        f"Line {line} has {len(row)} cells, but the header on line "
                        f"{self.line} has {self.named}. {advice}"
                    )
                row = (row + [""] * self.width)[: self.width]
            lines.append(line)
            rows.append(row)
        columns = list(zip(*rows)) or [()] * self.width
        return Chunk(self.names, [pa.array(column, pa.string()) for column in columns], np.array(lines, dtype=int))
