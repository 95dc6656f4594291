"""Findings about the table: how it was read, and what reproduces the fit."""

import hashlib
import platform
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

import howsure
from howsure.core.errors import listed
from howsure.core.finding import Finding, count
from howsure.core.wording import number

_TO_INCLUDE = {
    "looks like a row id": "--categorical NAME (or, for Naive Bayes, --gaussian NAME)",
    "looks like free text": "--text NAME for Naive Bayes, or --categorical NAME",
}


def as_read(fit: Any) -> Finding:
    table = fit.table_
    lost = table.rows_given - table.rows_used
    text = (
        f"The fit used {count(table.rows_used, 'row')} and "
        f"{count(len(table.kinds), 'column')} to predict {table.target}."
    )
    if lost:
        cause = "no label or a weight of zero" if hasattr(fit, "classes_") else "an empty target or input"
        text += f" It left out {count(lost, 'row')} with {cause}."
    if table.reading.get("notes"):
        text += "\n\n" + " ".join(table.reading["notes"][:30])
    rows = {
        name: {"read as": kind, "empty cells": table.empty_cells.get(name, 0)} for name, kind in table.kinds.items()
    }
    gaps = pd.Series({name: row["empty cells"] for name, row in rows.items() if row["empty cells"]}, dtype=int)
    many = not hasattr(fit, "classes_") and lost - table.empty_cells[table.target] > 0.2 * table.rows_given
    text = f"Empty inputs cost more than a fifth of the rows. {text}" if many else text
    advice = f"To keep more rows, drop the emptiest columns with --ignore: {listed(gaps.nlargest(3).index)}."
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("column")
    return Finding("data", "warn" if many else "info", text, advice if many else "", frame)


def columns_left_out(fit: Any) -> Finding | None:
    if not (left_out := fit.table_.left_out):
        return None
    text = f"Left out: {listed(f'{name} ({reason})' for name, reason in left_out.items())}."
    ways = [
        f"To include a column that {reason}, pass {way}."
        for reason, way in _TO_INCLUDE.items()
        if reason in left_out.values()
    ]
    if "looks like free text" in left_out.values():
        return Finding(
            "columns left out", "warn", text, " ".join([*ways, "To confirm leaving it out, pass --ignore NAME."])
        )
    return Finding("columns left out", "info", " ".join([text, *ways]))


def provenance(fit: Any, command: str | None) -> dict[str, Any]:
    X, y, *_ = fit.training_rows()
    rows = hashlib.sha256(
        b"".join(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes() for part in (X, y))
    )
    packages = ("pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy", "pandas")
    return {
        "command": command or " ".join(fit._copy().__repr__(N_CHAR_MAX=10_000).split()) + ".fit(X, y)",
        "seed": fit.settings_.seed,
        "file": fit.table_.reading.get("file"),
        "file_sha256": fit.table_.reading.get("sha256"),
        "rows_sha256": rows.hexdigest(),
        "versions": {"howsure": howsure.__version__, "python": platform.python_version()}
        | {p: version(p) for p in packages},
    }


def reproduction(record: dict[str, Any]) -> Finding:
    rows = record | {"versions": ", ".join(f"{name} {text}" for name, text in record["versions"].items())}
    table = pd.DataFrame(
        [(name.replace("_", " "), str(value)) for name, value in rows.items() if value is not None],
        columns=["", "value"],
    )
    return Finding("reproduction", "info", "The same data, command and versions give the same numbers.", table=table)


def new_rows(fit: Any, X: Any, y: Any) -> Finding:
    terms = fit.log_predictive(X, y)
    scored = ~np.isnan(terms)
    truth, predicted = np.asarray(y).ravel()[scored], fit.predict(X)[scored]
    if hasattr(fit, "classes_"):
        score = f"accuracy {np.mean(truth == predicted):.1%}"
    else:
        score = f"RMSE {number(float(np.sqrt(np.mean((truth - predicted) ** 2))))}"
    text = (
        f"The {count(scored.sum(), 'row')} given to this report are not the training "
        f"table. On them the fit has {score} "
    )
    return Finding("other rows", "info", text + f"and log score {number(float(terms[scored].mean()))} per row.")
