"""The saved form of a Naive Bayes fit."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from howsure.core.errors import require_choice
from howsure.core.limits import check_limit
from howsure.core.settings import Settings
from howsure.core.table import TrainingTable
from howsure.naive_bayes.blocks import BLOCKS, block_for
from howsure.naive_bayes.estimator import NaiveBayes
from howsure.naive_bayes.spec import Spec, Weights, estimate_for
from howsure.naive_bayes.statistics import Statistics
from howsure.naive_bayes.tally import Tally
from howsure.naive_bayes.words import as_texts, word_counts
from howsure.storage.plans import read_plan, write_plan
from howsure.storage.record import (
    Plain,
    Record,
    read_draws,
    read_parameters,
    read_prior,
    require,
    write_draws,
    write_parameters,
    write_prior,
)
from howsure.tables.frames import label_text

ESTIMATOR = NaiveBayes
_MARKS = {"position": "position", "key": "key", "label": "class", "weight": "weight"}
# Classes besides text, numbers and booleans that come back as what they were. Any other comes back as its text.
_LABEL_TYPES: dict[str, tuple[type, Any]] = {
    "time": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "clock time": (datetime.time, datetime.time.fromisoformat),
    "duration": (pd.Timedelta, pd.Timedelta),
}


def write_options(options: Plain) -> Plain:
    """A column may be named by its position, which the key of a JSON object cannot be."""
    return options | {"features": options["features"] and list(options["features"].items())}


def read_options(plain: Plain) -> Plain:
    return plain | {"features": plain["features"] and dict(plain["features"])}


def _write_label(label: Any) -> Any:
    if type(label) in (str, bool, int, float):
        return label
    if isinstance(label, pd.Interval):
        return {
            "type": "interval",
            "value": [_write_label(np.asarray(end).item()) for end in (label.left, label.right)],
            "closed": label.closed,
        }
    word = next((word for word, (kind, _) in _LABEL_TYPES.items() if isinstance(label, kind)), None)
    return {"type": word, "value": str(label)} if word else label_text(label)


def _read_label(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    if plain["type"] == "interval":
        return pd.Interval(*map(_read_label, plain["value"]), closed=plain["closed"])
    return _LABEL_TYPES[plain["type"]][1](plain["value"])


def _write_sample(record: Record, tally: Tally) -> Plain:
    """Texts become word counts, so that no sentence is kept."""
    sample, names = tally.pool, {"number": list[str](), "label": [], "text": []}
    for name, kind in tally.kinds.items():
        names[block_for(kind).cells].append(name)
    coded = [pd.factorize(sample[name]) for name in names["label"]]
    record.put("sample/", {word: tally.pool_marks[name].to_numpy() for name, word in _MARKS.items()})
    if names["number"]:
        record.arrays["sample/numbers"] = sample[names["number"]].to_numpy(float)
    if coded:
        record.arrays["sample/labels"] = np.column_stack([codes for codes, _ in coded]).astype(np.int32)
    for number, name in enumerate(names["text"]):
        counts = word_counts(sample[name], _vocabulary(tally.statistics, name))[0].tocoo()
        record.arrays[f"sample/words_{number}"] = np.c_[counts.row, counts.col, counts.data].astype(np.int32)
    levels = {name: list(found) for name, (_, found) in zip(names["label"], coded)}
    return {"numbers": names["number"], "labels": levels, "texts": names["text"]}


def _vocabulary(statistics: dict[str, Any], column: str) -> list[str]:
    return statistics["text"].by_column[column].levels


def _read_sample(record: Record, plain: Plain, statistics: dict[str, Statistics], rows: int) -> pd.DataFrame:
    arrays, columns = record.under("sample/"), {}
    if plain["numbers"]:
        columns = dict(zip(plain["numbers"], arrays["numbers"].T, strict=True))
    for j, (name, levels) in enumerate(plain["labels"].items()):
        columns[name] = pd.array(levels, dtype="str").take(arrays["labels"][:, j], allow_fill=True)
    for number, name in enumerate(plain["texts"]):
        (row, word, count), vocabulary = arrays[f"words_{number}"].T, _vocabulary(statistics, name)
        check_limit("characters of saved text", int(np.array(list(map(len, vocabulary)))[word] @ count.astype(float)))
        counts = sparse.csr_array((count, (row, word)), shape=(rows, len(vocabulary)))
        columns[name] = pd.array(as_texts(counts, vocabulary), dtype="str")
    return pd.DataFrame(columns, index=range(rows))


def write(record: Record, fit: NaiveBayes) -> Plain:
    spec = fit.spec_
    tally, statistics = spec.tally.without(fit.table_.left_out), {}
    for kind, own in tally.statistics.items():
        plain, arrays = own.saved()
        statistics[kind] = {"columns": own.columns} | plain
        record.put(f"{kind}/", arrays)
    record.arrays["class_weight"] = tally.weights
    weights = None
    if spec.weights is not None:
        draws = write_draws(record, spec.weights.draws, "weights/")
        weights = {"parameters": write_parameters(spec.weights.parameters), "draws": draws}
    return {
        "classes": list(map(_write_label, tally.classes)),
        "counted_as": tally.kinds,
        "not_binary": tally.not_binary,
        "forgotten": tally.forgotten,
        "group": tally.group,
        "statistics": statistics,
        "sample": _write_sample(record, tally),
        "priors": {name: {column: write_prior(p) for column, p in own.items()} for name, own in spec.priors.items()},
        "weights": weights,
        "amendments": write_plan(record, spec.plan),
    }


def read(record: Record, table: TrainingTable, settings: Settings) -> Spec:
    plain = record.specification
    classes = list(map(_read_label, plain["classes"]))
    check_limit("classes", len(classes))
    check_limit("Naive Bayes features", len(table.names))
    statistics = {}
    for kind, own in plain["statistics"].items():
        require_choice("feature family", kind, BLOCKS)
        arrays = record.under(f"{kind}/")
        require(all(len(values) == len(classes) for values in arrays.values()), "its statistics lack classes")
        statistics[kind] = BLOCKS[kind].statistics.restored(own["columns"], own, arrays)
    marks = pd.DataFrame({name: record.arrays[f"sample/{word}"] for name, word in _MARKS.items()})
    require(marks["label"].between(0, len(classes) - 1).all(), "a row's class is unknown")
    tally = Tally(
        classes,
        record.arrays["class_weight"],
        plain["counted_as"],
        statistics,
        plain["not_binary"],
        table.empty_cells,
        table.rows_given,
        table.rows_used,
        _read_sample(record, plain["sample"], statistics, len(marks)),
        marks,
        plain["forgotten"],
        plain["group"],
    )
    priors = {name: {column: read_prior(p) for column, p in own.items()} for name, own in plain["priors"].items()}
    weights = None
    if (stage := plain["weights"]) is not None:
        weights = Weights(read_parameters(stage["parameters"]), read_draws(record, stage["draws"], "weights/"))
    return Spec(
        tally,
        table.kinds,
        priors,
        estimate_for(settings),
        settings.seed,
        weights,
        read_plan(record, plain["amendments"], len(classes)),
    )
