"""What the command writes: summaries for a terminal, and CSV."""

import os
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from howsure.core.errors import InputError
from howsure.core.finding import FOUND
from howsure.storage.files import write_files

if TYPE_CHECKING:
    from howsure.reporting.page import Report

_ALWAYS_SAID = ("columns left out", "choices", "discounted rows", "convergence", "approximation")
_SAID_LAST = ("held-out performance", "new groups", "groups", "contrast", "not run")


def summary(report: "Report") -> str:
    first = [f for f in report.findings if f.verdict in ("warn", "fail") or f.name in _ALWAYS_SAID]
    last = [f for f in report.findings if f.name in _SAID_LAST and f.verdict not in ("warn", "fail")]
    lines = [f"{report.lead} Verdict: {report.verdict}."]
    lines += [f.text.partition("\n")[0] for f in report.findings if f.name == "data"]
    lines += [f"[{f.verdict}] {f.name}: {f.text.partition('\n')[0]} {f.advice}" for f in first + last]
    lines += [f"Found: {text}" for question, text in report.answers.items() if question == FOUND]
    return "\n".join(textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False) for line in lines)


def require_writable(path: Path, inputs: list[str | None]) -> None:
    """Refuse before the work starts, so that none is lost."""
    for source in inputs:
        if source and os.path.isfile(source) and path.exists() and path.samefile(source):
            raise InputError(f"{path} is an input of this command. Choose another --out.")
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not nearest.is_dir() or not (path.exists() or os.access(nearest, os.W_OK)):
        raise InputError(
            f"Cannot write {path}: {path if path.is_dir() else nearest} is in the way or "
            "read-only. Choose another --out."
        )


def _as_text(cells: pd.Series) -> pd.Series:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula. Plain numbers need none."""
    if cells.dtype.kind != "O":
        return cells
    text = cells.astype("str")
    risky = text.str.match(r"(?s)[=+\-@\t\r].") & ~text.str.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?|[-+]+")
    return text.mask(risky, "'" + text)


def write_csv(tables: Iterable[pd.DataFrame], out: str | None, inputs: list[str | None]) -> int:
    def pieces() -> Iterator[bytes]:
        for number, table in enumerate(tables):
            safe = pd.concat([_as_text(column) for _, column in table.items()], axis=1)
            header = False if number else list(_as_text(table.columns.to_series()))
            yield safe.to_csv(index=False, header=header, lineterminator="\n").encode()

    if out in (None, "-"):
        sys.stdout.buffer.writelines(pieces())
        sys.stdout.buffer.flush()
    else:
        require_writable(Path(str(out)), inputs)
        write_files({out: pieces()})
    return 0
