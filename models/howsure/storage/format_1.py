"""The migration from format 1, whose JSON named the classes and fields of version 0.1.0.

It goes from plain data to plain data, and uses no class of today's models.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from howsure.storage.record import Plain, Record, require


class _Decoder:
    """Objects become dicts of their fields, and arrays are cut from the file's one array of numbers."""

    def __init__(self, numbers: np.ndarray) -> None:
        self.numbers, self.used = numbers, 0

    def __call__(self, item: Any) -> Any:
        if isinstance(item, list):
            return [self(entry) for entry in item]
        if not isinstance(item, dict):
            return item
        ((kind, content),) = item.items()
        if kind == "array":
            start, shape, dtype = content
            self.used += max(size := math.prod(shape), 0)
            require(self.used <= len(self.numbers) and np.dtype(dtype).kind in "fiub", "its arrays overlap")
            return self.numbers[start : start + size].reshape(shape).astype(dtype, copy=False)
        if kind == "prior":
            return {"distribution": content[0], "arguments": content[1], "class": "Prior"}
        if kind in ("dict", "frame"):
            return {self(key): self(entry) for key, entry in content}
        return {name: self(entry) for name, entry in content[1].items()} | {"class": content[0]}


def _renamed(old: Plain, *kept: str, **new_names: str) -> Plain:
    return {name: old[name] for name in kept} | {new: old[name] for name, new in new_names.items()}


def _prior(old: Any) -> Plain:
    is_prior = isinstance(old, dict) and old.get("class") == "Prior"
    return _renamed(old, "distribution", "arguments") if is_prior else {"fixed": old}


def _parameters(old: list[Plain]) -> list[Plain]:
    return [
        _renamed(p, "name", "labels", "positive", dim="dimension") | {"priors": list(map(_prior, p["priors"]))}
        for p in old
    ]


def _draws(record: Record, old: Plain, prefix: str = "") -> Plain:
    record.put(f"{prefix}posterior/", old["values"])
    record.put(f"{prefix}sample_stats/", old["stats"])
    return _renamed(old, "notes", "warnings", "pareto_k", route="sampler", coords="labels") | {
        "dimensions": {name: old["dims"][name] for name in old["values"]},
        "free": {name: np.asarray(mask).tolist() for name, mask in old["free"].items()},
    }


def _independent_blocks(X: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> dict[str, np.ndarray]:
    """Each tile was a block with no neighbours."""
    tiles = [np.flatnonzero(((low < X) & (high >= X)).all(axis=1)) for low, high in zip(lows, highs)]
    width = max(map(len, tiles))
    own = np.array([np.pad(rows, (0, width - len(rows)), constant_values=-1) for rows in tiles])
    return {"rows_of_blocks": own, "neighbours_of_blocks": own[:, :0]}


def _solver(record: Record, found: Plain | None, accuracy: Plain) -> Plain:
    if found is None:
        return {"kind": "exact"}
    plain: Plain = {"accuracy": _renamed(accuracy, "rows", "mean_error", "sd_error", "enlargements", "settled")}
    plain["accuracy"] |= {"curve_error": None, "log_density_error_per_row": None}
    if found["class"] == "Blocks":
        record.put("solver/", _renamed(found, "lows", "highs", weights="column_weights"))
        record.put("solver/", _independent_blocks(record.arrays["inputs"], found["lows"], found["highs"]))
        return plain | {"kind": "tiles"}
    names = {"strengths": "eigenvalues", "projected": "projected_targets", "levels": "known_variances"}
    names |= {"counts": "rows_per_variance", "residual_grams": "residual_products"}
    record.put("solver/", _renamed(found, "whitener", **names))
    plain["reference_variance"], basis = found["reference"], found["basis"]
    if basis["class"] == "InducingBasis":
        record.put("solver/", {"points": basis["points"]})
        record.put("solver/anchors/", basis["anchors"])
        return plain | {"kind": "inducing"}
    for word, terms in _renamed(basis, "orders", corners="corner", widths="width").items():
        record.put(f"solver/{word}_", {str(term): values for term, values in enumerate(terms)})
    return plain | {"kind": "hsgp", "terms": len(basis["orders"])}


def _gaussian_process(record: Record, state: Plain) -> Plain:
    record.arrays |= _renamed(state, X="inputs", y="target", known="known_variance", skipped="rows_left_out")
    record.arrays["filled_cells"] = np.empty((len(state["y"]), 0), dtype=bool)
    kept = ("name", "kind", "levels", "centre", "low", "high", "sd")
    names = {"unit": "time_unit", "monthly": "equal_months", "distinct": "distinct_values"}
    return _renamed(state, "kernel", "mean") | {
        "model": "Gaussian process",
        "inputs": [
            _renamed(item, *kept, **names) | {"log_shift": None, "has_gaps": False, "names_groups": False}
            for item in state["inputs"]["items"]
        ],
        "observation": {"name": "normal", "transform": None, "noise_terms": [], "empty_cells": {}},
        "fills_gaps": False,
        "sites": None,
        "choices": [],
        "time": None,
        "options": record.specification["options"] | {"textbook": True, "bounds": None},
        "parameters": _parameters(state["parameters"]),
        "solver": _solver(record, state["approximation"], state["accuracy"]),
    }


def _statistics(record: Record, tally: Plain) -> Plain:
    """Format 1 kept the moments of all numeric columns together, and each other column's counts apart."""
    kinds, found = tally["kinds"], {}
    numeric = pd.Index([name for name, kind in kinds.items() if kind in ("gaussian", "date", "count")])
    for block, members in {"gaussian": ("gaussian", "date"), "count": ("count",)}.items():
        if columns := [name for name in numeric if kinds[name] in members]:
            moments = _renamed(tally["moments"], "mean", n="weight", m2="squared_deviations")
            record.put(f"{block}/", {name: values[:, numeric.get_indexer(columns)] for name, values in moments.items()})
            found[block] = {"columns": columns}
    for block in ("categorical", "text"):
        if own := {name: counts for name, counts in tally["counts"].items() if kinds[name] == block}:
            held = [counts["counts"] for counts in own.values() if counts["counts"] is not None]
            record.arrays[f"{block}/counts"] = np.hstack([np.empty((len(tally["classes"]), 0)), *held])
            found[block] = {
                "columns": list(own),
                "levels": [counts["levels"] for counts in own.values()],
                "too_many_levels": [name for name, counts in own.items() if counts["counts"] is None],
            }
    return found


def _sample(record: Record, tally: Plain) -> Plain:
    """Format 1 kept texts whole. They are read as labels here, and become word counts if the fit is saved again."""
    record.put("sample/", _renamed(tally["marks"], "position", "key", "weight", label="class"))
    labels = {name: column for name, column in tally["sample"].items() if isinstance(column, list)}
    numbers = {name: column for name, column in tally["sample"].items() if name not in labels}
    if numbers:
        record.arrays["sample/numbers"] = np.column_stack(list(numbers.values()))
    if labels:
        record.arrays["sample/labels"] = np.column_stack([codes for codes, _ in labels.values()])
    return {"numbers": list(numbers), "labels": {name: levels for name, (_, levels) in labels.items()}, "texts": []}


def _naive_bayes(record: Record, state: Plain) -> Plain:
    tally, stage = state["tally"], state["calibration"]
    record.arrays["class_weight"] = tally["weights"]
    options = record.specification["options"]
    options["features"] = options["features"] and list(options["features"].items())
    options["textbook"] = True
    stated = {"calibrate": bool(stage), "dependence": False, "columns_with_a_stated_family": []}
    amendments = {"stated": stated, "terms": [], "choices": [], "wild_beyond": {}, "learned_prior_rows": {}}
    return _renamed(tally, "classes", "not_binary", kinds="counted_as") | {
        "model": "Naive Bayes",
        "forgotten": {},
        "group": None,
        "amendments": amendments | {"terms_by_weight": None, "textbook_log_loss": 0.0, "rows_scored": 0.0},
        "statistics": _statistics(record, tally),
        "sample": _sample(record, tally),
        "priors": {name: {column: _prior(p) for column, p in own.items()} for name, own in state["priors"].items()},
        "weights": stage
        and {"parameters": _parameters(stage["parameters"]), "draws": _draws(record, stage["draws"], "weights/")},
    }


def migrate(content: Plain, arrays: dict[str, np.ndarray]) -> tuple[Record, list[np.ndarray]]:
    """The record in format 2, and the arrays that the file's checksum covers."""
    old, record = _Decoder(arrays["numbers"])(content), Record()
    old["draws"]["values"] = {name: arrays[f"posterior/{name}"] for name in old["draws"]["values"]}
    priors = old["options"]["priors"]
    table_names = {
        "names": "columns",
        "named": "columns_have_names",
        "kinds": "columns_used",
        "left_out": "columns_left_out",
    }
    setting_names = {"tune": "tuning_steps", "target_accept": "target_acceptance", "ci_prob": "interval_probability"}
    record.specification = {
        "options": old["options"] | {"priors": priors and {name: _prior(prior) for name, prior in priors.items()}},
        "table": _renamed(old["table"], "target", "reading", "empty_cells", "rows_given", "rows_used", **table_names)
        | {"copied_rows": 0},
        "settings": _renamed(
            old["settings"],
            "method",
            "jacobian",
            "draws",
            "chains",
            "cores",
            "seed",
            progressbar="show_progress",
            **setting_names,
        ),
        "draws": _draws(record, old["draws"]),
    }
    own = {"GaussianProcess": _gaussian_process, "NaiveBayes": _naive_bayes}[old["model"]]
    record.specification |= own(record, old["state"])
    return record, [arrays["numbers"], *old["draws"]["values"].values()]
