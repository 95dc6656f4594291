"""Read a table file as people save it."""

import hashlib
import io
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from howsure.core.errors import InputError, require_choice
from howsure.core.names import column_name, find_name, looks_like_id
from howsure.tables import dates
from howsure.tables.cells import Ambiguous, ColumnReader, Conventions, Format
from howsure.tables.layout import Chunk, Layout
from howsure.tables.missing import without_sentinels
from howsure.tables.text import SEMICOLONS, decoded, text_chunks
from howsure.tables.typed import arff_frames, parquet_frames
from howsure.tables.workbooks import workbook_chunks

type Source = str | os.PathLike[str] | IO[bytes] | IO[str]
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?")
_GAPS = "Lines without any value were skipped."
_ARFF = re.compile(rb"(?i)(?:\s*+%.*+)*+\s*@relation\s")


def read_table(source: Source, **options: Any) -> pd.DataFrame:
    """Read a table as people save it.

    Parameters
    ----------
    source : path, open file or "-"
        A CSV, TSV, Excel, Parquet or ARFF file, told apart by its content. "-" is standard input.
    **options
        Those of `read_batches`.

    Returns
    -------
    DataFrame
        Its ``attrs["howsure"]`` records, as JSON, how the file was read.

    Examples
    --------
    >>> import io
    >>> from howsure import read_table
    >>> read_table(io.StringIO("size;price\\nS;1.250,50\\n"))["price"].item()
    1250.5
    """
    batches = list(read_batches(source, **options))
    record = batches[-1].attrs
    kinds = {name: form["kind"] for name, form in reading_of(batches[-1])["formats"].items()}
    for batch in batches[:-1]:  # a column's first chunks may have been empty, and so of no kind yet
        for name in batch.columns[batch.dtypes != batches[-1].dtypes]:
            if kinds.get(name):
                batch[name] = pd.Series(index=batch.index, dtype=batches[-1][name].dtype)
    frame = pd.concat(batches, ignore_index=True) if len(batches) > 1 else batches[0]
    frame.attrs = record
    return frame


def read_batches(
    source: Source,
    *,
    kinds: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    like: Any = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header_line: int | None = None,
    no_header: bool = False,
    skip_footer: int | None = None,
    pad_rows: bool = False,
    rename_repeats: bool = False,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    date_format: str | None = None,
    missing: Sequence[str] = (),
    keep: Sequence[str] = (),
    keep_case: bool = False,
) -> Iterator[pd.DataFrame]:
    """Read a table in batches of bounded size. docs/input-files.md says what is read without asking.

    Parameters
    ----------
    source : path, open file or "-"
        A CSV, TSV, Excel, Parquet or ARFF file, told apart by its content. "-" is standard input.
    kinds : dict, optional
        From a column to "number", "date", "label" or "text".
    ignore : list of str
        Columns not to read.
    like : fit, optional
        Read the fit's columns in the way that its training table was read.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1.
    encoding : str, optional
        Needed only if it is not UTF-8, UTF-16 or Windows-1252.
    delimiter : str, optional
        The character between cells, or "spaces" for aligned columns.
    header_line : int, optional
        The line with the column names, counted from 1.
    no_header : bool, default False
        The first row is data, and the columns are named "1", "2" and so on.
    skip_footer : int, optional
        Rows to leave out at the end.
    pad_rows : bool, default False
        Read a short row's last cells as empty.
    rename_repeats : bool, default False
        Number repeated column names.
    decimal : {".", ","}, optional
        The decimal mark.
    dayfirst : bool, optional
        Whether 01/02/2024 is the first of February.
    date_format : str, optional
        How dates are written, such as "%d%b%Y", if in no usual way.
    missing : list of str
        Cells that mean no value.
    keep : list of str
        Cells such as NA or 999 that are real values.
    keep_case : bool, default False
        Keep labels apart that differ in letter case.

    Returns
    -------
    iterator of DataFrame

    Examples
    --------
    >>> import io
    >>> from howsure import read_batches
    >>> [len(batch) for batch in read_batches(io.StringIO("a,b\\n1,x\\n2,y\\n"))]
    [2]
    """
    if decimal is not None:
        require_choice("decimal mark", decimal, (".", ","))
    if skip_footer is not None and skip_footer < 0:
        raise InputError("--skip-footer cannot be negative.")
    conventions = Conventions(decimal, dayfirst, date_format, _words(missing), _words(keep), keep_case)
    table = _Table(kinds or {}, _words(ignore), conventions, like._input_formats() if like is not None else None)
    table.record["no_header"] = no_header or bool(table.like and table.like.get("no_header") and not header_line)
    layout = Layout(sheet, delimiter, decimal, header_line, table.record["no_header"], pad_rows, rename_repeats)
    with ExitStack() as stack:
        raw = _open(source, stack)
        table.record["file"] = Path(source).name if isinstance(source, str | os.PathLike) else "stream"
        table.record["sha256"] = hashlib.file_digest(raw, "sha256").hexdigest()  # type: ignore[call-overload]
        raw.seek(0)
        magic = (head := raw.read(1 << 16))[:4]
        raw.seek(0)
        if magic == b"PAR1":
            frames = map(table.stated, parquet_frames(raw, table.choose))
        elif magic[:2] == b"\x1f\x8b" or magic in (b"\x89HDF", b"%PDF", b"\x89PNG"):
            raise InputError(f"{source} is not a table. Give a CSV, TSV, Excel, Parquet or ARFF file, not compressed.")
        elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            frames = map(table.typed, _trimmed(workbook_chunks(raw, layout, table.notes), skip_footer, table.notes))
        else:
            text = stack.enter_context(decoded(raw, encoding, table.notes))
            frames = map(table.typed, _trimmed(text_chunks(text, layout, table.notes), skip_footer, table.notes))
            if _ARFF.match(head):
                frames = map(table.stated, arff_frames(text, table.choose))
        rows = 0
        for frame in frames:
            frame.index = pd.RangeIndex(rows, rows + len(frame))
            frame.attrs["howsure"] = table.as_json()
            rows += len(frame)
            yield frame
    if not rows:
        raise InputError("The table has column names but no rows. If its one line is data, pass --no-header.")


def reading_of(table: object) -> dict[str, Any]:
    """How a frame was read, if it came from `read_table`."""
    return json.loads(getattr(table, "attrs", {}).get("howsure", "{}"))


def as_typed(table: pd.DataFrame, reading: Mapping[str, Any]) -> pd.DataFrame:
    """With its dates and times spelled as in the table that was read."""
    for name, form in reading.get("formats", {}).items():
        if form.get("pattern") and list(table.columns).count(name) == 1:
            if table[name].dtype.kind == "M":
                table[name] = dates.as_typed(table[name], form["pattern"])
            elif form["pattern"] == "clock":
                table[name] = table[name].map(dates.clock_text, na_action="ignore")
    return table


def _words(words: Sequence[str]) -> list[str]:
    return [words] if isinstance(words, str) else [str(word) for word in words]


def _open(source: Source, stack: ExitStack) -> IO[bytes]:
    """A binary file that can be read more than once."""
    if isinstance(source, str | os.PathLike) and source != "-":
        try:
            stream: Any = stack.enter_context(open(source, "rb"))  # noqa: SIM115
        except FileNotFoundError:
            raise InputError(f"There is no file {os.fspath(source)!r}.") from None
        except OSError as error:
            raise InputError(f"Cannot open {os.fspath(source)!r}: {error.strerror}.") from None
        if stream.seekable():
            return stream
    else:
        stream = sys.stdin.buffer if source == "-" else source
    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(io.BytesIO(stream.read().encode()) if isinstance(stream, io.TextIOBase) else stream, spool)
    spool.seek(0)
    return spool


def _take(chunk: Chunk, rows: np.ndarray) -> Chunk:
    return replace(chunk, columns=[column.take(rows) for column in chunk.columns], lines=chunk.lines[rows])


def _trimmed(chunks: Iterable[Chunk], skip_footer: int | None, notes: list[str]) -> Iterator[Chunk]:
    """Chunks without outer spaces, empty rows and the footer."""
    held = None
    for chunk in chunks:
        chunk.columns = [pc.utf8_trim_whitespace(column) for column in chunk.columns]
        filled = np.zeros(len(chunk.lines), dtype=bool)
        for column in chunk.columns:
            if not filled.all():
                filled |= pc.binary_length(column).to_numpy() > 0
        if not filled.any():
            continue
        if not filled[: np.flatnonzero(filled)[-1]].all() and _GAPS not in notes:
            notes.append(_GAPS)
        if not filled.all():
            chunk = _take(chunk, np.flatnonzero(filled))
        if held is not None and len(chunk.lines) <= (skip_footer or 0):
            columns = [pa.concat_arrays(pair) for pair in zip(held.columns, chunk.columns)]
            chunk = Chunk(chunk.names, columns, np.concatenate([held.lines, chunk.lines]))
        elif held is not None:
            yield held
        held = chunk
    if held is None:
        return
    if skip_footer is None:
        for column in held.columns:
            last = column[-1].as_py()
            if _TOTAL.fullmatch(last) and len(column) > 2 and pc.equal(column, last).true_count == 1:
                raise InputError(
                    f"Line {held.lines[-1]} ({last!r}) looks like a row of totals. "
                    "Pass --skip-footer 1 to leave it out, or --skip-footer 0 to keep it."
                )
    yield _take(held, np.arange(len(held.lines) - skip_footer)) if skip_footer else held


class _Table:
    """Chooses the columns to read, and keeps their readers from chunk to chunk."""

    def __init__(
        self, kinds: Mapping[str, str], ignore: Sequence[str], conventions: Conventions, like: dict[str, Any] | None
    ) -> None:
        for kind in kinds.values():
            require_choice("column kind", kind, ("number", "date", "label", "text"))
        self.kinds, self.ignore, self.conventions, self.like = kinds, ignore, conventions, like
        if like:
            conventions.missing = [*conventions.missing, *like.get("missing", ())]
            conventions.keep = [*conventions.keep, *like.get("keep", ())]
            conventions.keep_case = True  # the fit matches labels to its own levels
        self.notes: list[str] = []
        self.record: dict[str, Any] = {"missing": conventions.missing, "keep": conventions.keep, "notes": self.notes}
        self.readers: dict[str, ColumnReader] = {}
        self.blank: set[str] = set()  # columns without a name or a value

    def as_json(self) -> str:
        return json.dumps(self.record | {"formats": {name: asdict(r.form) for name, r in self.readers.items()}})

    def choose(self, names: list[str]) -> dict[str, Format]:
        if self.like is None:
            ignored = {column_name(name, names) for name in self.ignore}
            forms = {name: Format() for name in names if name not in ignored}
        else:
            found = {find_name(name, names): form for name, form in self.like["formats"].items()}
            forms = {name: Format(**found.get(name, {"kind": "text"})) for name in names}
        for wanted, kind in self.kinds.items():
            if (name := column_name(wanted, names)) not in forms:
                raise InputError(f"Column {name!r} is both ignored and asked for.")
            forms[name] = replace(forms[name], kind=kind)
        return forms

    def typed(self, chunk: Chunk) -> pd.DataFrame:
        cells = dict(zip(chunk.names, chunk.columns))
        blank = [
            name
            for name, column in cells.items()
            if re.fullmatch(r"unnamed \d+", name) and not pc.max(pc.binary_length(column)).as_py()
        ]
        if not self.readers:
            self.conventions.semicolons = SEMICOLONS in self.notes
            forms = self.choose([name for name in chunk.names if name not in blank])
            self.readers = {
                name: ColumnReader(name, form, self.conventions, self.notes) for name, form in forms.items()
            }
            self.blank = set(blank)
        if late := self.blank - set(blank):
            raise InputError(
                f"Column {min(late).split()[1]} has no name, and values only far down. Name it or delete it."
            )
        for name in chunk.problems.keys() & self.readers.keys():
            raise InputError(f"Column {name!r} {chunk.problems[name]}")
        columns = {}
        for alone in (True, False):
            for name, reader in self.readers.items():
                try:
                    if name not in columns:
                        columns[name] = reader.read(cells[name], chunk.lines, alone)
                except Ambiguous:
                    if not alone:
                        raise
        return self._checked({name: columns[name] for name in self.readers})

    def stated(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Cells of a stated type are taken as they are, except those that are called missing."""
        words = self.conventions.missing
        return self._checked(
            {str(name): cells.mask(cells.isin(words)) if words else cells for name, cells in frame.items()}
        )

    def _checked(self, columns: dict[str, pd.Series]) -> pd.DataFrame:
        for name, column in columns.items():
            if column.dtype.kind in "fi" and not looks_like_id(name):
                columns[name] = without_sentinels(name, column, self.conventions.missing, self.conventions.keep)
        return pd.DataFrame(columns, copy=False)
