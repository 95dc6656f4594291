"""Findings about the table: how it was read, what is odd in it, and what reproduces the fit."""

import hashlib
import platform
from importlib.metadata import version
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

import howsure
from howsure.core.errors import listed
from howsure.core.finding import Check, Finding, Section
from howsure.core.outliers import FAR, far_cells
from howsure.core.wording import count
from howsure.fit import Fit
from howsure.tables import frames

_PACKAGES = ("pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy", "pandas")


def as_read(fit: Fit) -> Finding:
    table = fit.table_
    text = (
        f"The fit used {count(table.rows_used, 'row')} and {count(len(table.kinds), 'column')} to predict "
        f"{table.target}."
    )
    if lost := table.rows_given - table.rows_used - table.copied_rows:
        text += f" It left out {count(lost, 'row')} with {fit._review.why_rows_are_lost}."
    if table.copied_rows:
        text += (
            f" It left out {count(table.copied_rows, 'copied row')}: rows that agree in every input and in so finely "
            "measured a target count once."
        )
    if table.reading.get("notes"):
        text += "\n\n" + " ".join(table.reading["notes"][:30])
    rows = {
        name: {"read as": kind, "empty cells": table.empty_cells.get(name, 0)} for name, kind in table.kinds.items()
    }
    return Finding("data", "info", text, table=pd.DataFrame.from_dict(rows, orient="index").rename_axis("column"))


def columns_left_out(fit: Fit) -> Finding | None:
    if not (left_out := fit.table_.left_out):
        return None
    text = f"Left out: {listed(f'{name} ({reason})' for name, reason in left_out.items())}."
    ways = [
        f"To include a column that {reason}, pass {way}."
        for reason, way in fit._review.ways_to_include.items()
        if reason in left_out.values()
    ]
    if "looks like free text" in left_out.values():
        return Finding(
            "columns left out", "warn", text, " ".join([*ways, "To confirm leaving it out, pass --ignore NAME."])
        )
    return Finding("columns left out", "info", " ".join([text, *ways]))


def far_from_the_rest(fit: Fit) -> Finding | None:
    cases, found = fit._review.held_cases(), []
    columns = [cases.X[name] for name, kind in fit.table_.kinds.items() if kind != "known noise"]
    for column in (column for column in (*columns, cases.y) if column.dtype.kind in "fM"):
        if (far := far_cells(frames.as_numbers(column))).any():
            first = column[far].iloc[0]
            shown = f"{first:.15g}" if isinstance(first, float) else str(first).removesuffix(" 00:00:00")
            others = f" (and {count(far.sum() - 1, 'more row')})" if far.sum() > 1 else ""
            found.append(f"{column.name} has {shown} in row {column.index[far][0] + 1}{others}")
    if not found:
        return None
    text = f"Some cells lie over {FAR:g} times their column's range away from all the others: {listed(found, 5)}."
    advice = "If such a value means that there is none, pass it to --missing. If it is a slip, mend the cell."
    return Finding("far cells", "warn", text, advice)


def versions() -> dict[str, str]:
    return {"howsure": howsure.__version__, "python": platform.python_version()} | {
        name: version(name) for name in _PACKAGES
    }


def provenance(fit: Fit, command: str | None) -> dict[str, Any]:
    cases = fit._review.held_cases()
    rows = b"".join(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes() for part in (cases.X, cases.y))
    return {
        "command": command or " ".join(BaseEstimator.__repr__(fit._copy(), N_CHAR_MAX=10_000).split()) + ".fit(X, y)",
        "seed": fit.settings_.seed,
        "file": fit.table_.reading.get("file"),
        "file_sha256": fit.table_.reading.get("sha256"),
        "rows_sha256": hashlib.sha256(rows).hexdigest(),
        "versions": versions(),
    }


def reproduction(record: dict[str, Any]) -> Finding:
    rows = record | {"versions": ", ".join(f"{name} {text}" for name, text in record["versions"].items())}
    table = pd.DataFrame(
        [(name.replace("_", " "), str(value)) for name, value in rows.items() if value is not None],
        columns=["", "value"],
    )
    return Finding("reproduction", "info", "The same data, command and versions give the same numbers.", table=table)


CHECKS = [
    Check(Section.DATA, "data", as_read),
    Check(Section.DATA, "columns left out", columns_left_out),
    Check(Section.DATA, "far cells", far_from_the_rest),
]
