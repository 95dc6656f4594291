"""From a spreadsheet to cells as text, so that they are typed as a text file's are."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from howsure.core.errors import InputError, listed, unknown
from howsure.core.names import find_name
from howsure.tables.dates import clock_text
from howsure.tables.layout import HEAD_ROWS, Chunk, Header, Layout

_UNWORKED = re.compile(rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def _sheet_name(book: Any, wanted: str | int | None) -> str:
    from python_calamine import SheetVisibleEnum

    names = book.sheet_names
    if wanted is None:
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        filled = [name for name in shown if book.get_sheet_by_name(name, load_merged_cells=False).height]
        if len(filled) > 1:
            raise InputError(f"The workbook has several sheets: {listed(filled)}. Choose one with --sheet.")
        return (filled or names)[0]
    by_number = {str(position + 1): sheet for position, sheet in enumerate(names)}
    if (name := find_name(wanted, names) or by_number.get(str(wanted))) is None:
        raise unknown("sheet", wanted, names)
    return name


def workbook_chunks(raw: IO[bytes], layout: Layout, notes: list[str]) -> Iterator[Chunk]:
    from python_calamine import CalamineError, CalamineWorkbook

    is_ods = b"opendocument" in raw.read(100)  # whose merged cells the library does not list
    raw.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(raw)
        sheet = book.get_sheet_by_name(_sheet_name(book, layout.sheet), load_merged_cells=not is_ods)
        rows = [[_cell_text(cell, layout.decimal) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    except CalamineError as error:
        raise InputError(f"Cannot read the workbook: {error}.") from None
    header = Header(list(enumerate(rows[:HEAD_ROWS], 1)), layout, notes)
    merged = [area for area in sheet.merged_cell_ranges or () if header.start <= area[0][0] + 1 <= len(rows)]
    for (top, left), (bottom, right) in merged:
        if left < header.width and right - left + 1 < header.named:  # one across the whole table is a heading
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    if merged:
        notes.append("Merged cells were given the value that they show.")
    chunk = header.chunk(list(enumerate(rows, 1))[header.start - 1 :])
    for column, line in _unworked_formulas(raw, book.sheet_names.index(sheet.name)):
        if column < header.width and line >= header.start:
            chunk.problems[header.names[column]] = (
                f"has a formula on line {line} whose result is not stored. Open the workbook in a spreadsheet "
                "program and save it, or leave the column out with --ignore."
            )
    yield chunk


def _unworked_formulas(raw: IO[bytes], sheet: int) -> Iterator[tuple[int, int]]:
    """The column and line of each, last first. Programs that write formulas without working them out make .xlsx."""
    if zipfile.is_zipfile(raw) and (part := zipfile.Path(raw, f"xl/worksheets/sheet{sheet + 1}.xml")).exists():
        for letters, line in reversed(_UNWORKED.findall(part.read_bytes())):
            yield sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1, int(line)


def _cell_text(cell: Any, decimal: str | None) -> str:
    if isinstance(cell, datetime.timedelta):
        return clock_text(cell.total_seconds() / 3600, with_seconds=True)
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    text += "0" * (text[-4:-3] == "." and "e" not in text)  # 1.125 must not look like thousands
    return text.replace(".", decimal or ".")
