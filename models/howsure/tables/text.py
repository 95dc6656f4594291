"""From a text file to chunks of cells: delimited, or aligned with spaces."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from howsure.core.errors import InputError
from howsure.tables.dates import DATE
from howsure.tables.layout import HEAD_ROWS, NUMERIC, SPACES, Chunk, Header, Layout, Record, is_data, is_wordy

CHUNK_CHARACTERS = 16_000_000
SEMICOLONS = "The cells are separated by semicolons."
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_COMMENTS = "Lines that start with # were skipped as comments."


@contextmanager
def decoded(raw: IO[bytes], encoding: str | None, notes: list[str]) -> Iterator[IO[str]]:
    import chardet

    if encoding is None:
        head = raw.read(4 * CHUNK_CHARACTERS) + raw.readline()
        encoding = chardet.detect(head, max_bytes=len(head) + 1, include_encodings=_ENCODINGS)["encoding"]
        del head
        raw.seek(0)
    if (encoding := "utf-8" if encoding in (None, "ascii") else encoding).lower()[:5] != "utf-8":
        notes.append(f"The text was read as {encoding} (change with --encoding).")
    try:
        with io.TextIOWrapper(raw, encoding=encoding) as stream:
            yield stream
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read the text as {encoding}: {error}. Name its encoding with --encoding.") from None


@contextmanager
def _long_cells() -> Iterator[None]:
    """A text feature can be a whole document."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def text_chunks(stream: IO[str], layout: Layout, notes: list[str]) -> Iterator[Chunk]:
    lines = stream.readlines(CHUNK_CHARACTERS)
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    preamble = next((index for index, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), 0)
    chosen = (layout.delimiter or _delimiter(lines[preamble:][:HEAD_ROWS])).replace("\\t", "\t")
    layout, delimiter = replace(layout, delimiter=chosen), " " if chosen == SPACES else chosen
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(f"--delimiter must be one character or the word {SPACES}, not {delimiter!r}.")
    if chosen in (";", SPACES):
        notes.append(SEMICOLONS if chosen == ";" else "The cells are separated by spaces (--delimiter).")
    tidied: Any = partial(map, _squeezed) if chosen == SPACES else iter
    lines, source = list(tidied(lines)), tidied(stream)
    has_comments = _blank_comments(lines, preamble, delimiter, layout)
    notes += [_COMMENTS] * has_comments

    def rows(lines: Iterator[str], start: int, count: int) -> list[Record]:
        found = _records(lines, delimiter, start, count)
        return [each for each in found if not (has_comments and each[1] and re.match(r"#(\s|$)", each[1][0]))]

    may_name_rows = delimiter != "," or '"' in "".join(line[:1] for line in lines[preamble:][1:2])
    header = Header(rows(iter(lines), 1, min(len(lines), preamble + HEAD_ROWS)), layout, notes, may_name_rows)
    start, lines = header.start, lines[header.start - 1 :]
    while lines := lines or list(tidied(stream.readlines(CHUNK_CHARACTERS))):
        chunk, used = _quick_chunk(lines, delimiter, header, start, has_comments), len(lines)
        if chunk is None:
            # A quoted cell may run past the chunk's last line, so the rest of the file stands behind it.
            counter = itertools.count()
            counted = (line for line, _ in zip(itertools.chain(lines, source), counter))
            chunk, used = header.chunk(rows(counted, start, len(lines))), next(counter)
        yield chunk
        start, lines = start + used, []


def _squeezed(line: str) -> str:
    return " ".join(line.split()) + "\n"


def _blank_comments(lines: list[str], preamble: int, delimiter: str, layout: Layout) -> bool:
    """Empty the comments at the top, but not one that holds the column names. Returns whether there were any."""
    comments = [index for index in range(preamble) if lines[index].strip()]
    bare = {index: re.sub(r"^\s*#+ *", "", lines[index]) for index in comments}
    is_alone, names = len(comments) == 1 and delimiter != " ", (layout.header_line or 0) - 1
    if comments and layout.header_line is None and not layout.no_header:
        body = _records(iter(lines[preamble:]), delimiter, preamble + 1, len(lines[preamble:][:HEAD_ROWS]))
        first, *below = [[cell.strip() for cell in row] for _, row in body if row]
        last = next((index for index in reversed(comments) if re.search(r"\w", bare[index])), comments[-1])
        titles = bare[last].strip("\n").split(delimiter)
        is_prose = len(first) == 1 or any(title[:1] in ("", " ") for title in titles[1:])
        if len(titles) == len(first) and (not is_wordy(first) or is_data(first, below) or (is_alone and not is_prose)):
            names = last
    for index in comments:
        if index != names:
            lines[index] = "\n"
        elif not is_alone or re.match(r"# (?!of )", lines[index]):  # "#" and "# of rooms" are names
            lines[index] = bare[index]
    return bool(set(comments) - {names})


def _delimiter(head: list[str]) -> str:
    """The separator that splits the most lines into one same number of cells. Commas lose ties: they may be decimal."""

    def agreement(delimiter: str) -> tuple[int, int]:
        with _long_cells():
            rows = [row for row in csv.reader(head, delimiter=delimiter) if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        worded = any(len(row) > 1 and not all(map(NUMERIC.fullmatch, row)) for row in rows)
        enough = (
            (worded or (bool(rows) and len(rows[0]) > 1))
            and 2 * widths.total() >= len(rows)
            and widths.total() >= min(2, len(rows))
        )
        return (widths.total(), max(widths.values())) if enough else (0, 0)

    best, words = max("\t;,|", key=agreement), [line.split() for line in head if line.strip()]
    only_decimals = best == "," and not re.search(r"\D,|,\D", "".join(head))
    if len(words) < 2 or (any(agreement(best)) and not only_decimals):
        return best
    measured = [len(row) > 1 and 2 * sum(map(bool, map(NUMERIC.fullmatch, row))) >= min(len(row), 2) for row in words]
    widths = Counter(len(row) for row in itertools.compress(words, measured))
    is_aligned = len(words[0]) > 1 and 3 * max(widths.values(), default=0) > 2 * (len(words) - 1)
    has_one_unit = len({tuple(row[1:]) for row in words[1:]}) == 1 and is_wordy(words[1][1:])
    return SPACES if is_aligned and not has_one_unit and not re.fullmatch(DATE, " ".join(words[1])) else best


def _records(lines: Iterator[str], delimiter: str, start: int, count: int) -> list[Record]:
    """The rows that begin in the first `count` lines."""
    # A tab-separated file is rarely quoted, so a quotation mark that opens a cell there is often just text.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=delimiter != "\t")
    records = []
    with _long_cells():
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
            records.append((start + done, row))
    return records


def _quick_chunk(lines: list[str], delimiter: str, header: Header, start: int, has_comments: bool) -> Chunk | None:
    """Parse with Arrow if every line is one plain row of the header's width."""
    text = "".join(lines).encode()
    if not delimiter.isascii() or (has_comments and b"#" in text):
        return None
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
