"""Fitted state to JSON plus one array of numbers, and back. Only registered dataclasses can be rebuilt."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from howsure.core.priors import Prior

_CLASSES: dict[str, type] = {}


def storable[T: type](cls: T) -> T:
    """Let a dataclass be saved. Its name and its fields' names become part of the file format."""
    _CLASSES[cls.__name__] = cls
    return cls


def encode(value: Any) -> tuple[Any, np.ndarray]:
    parts = [np.zeros(1)]
    size = 1

    def column(values: pd.Series) -> Any:
        return walk(values.to_numpy() if values.dtype.kind in "fiub" else [np.asarray(p) for p in pd.factorize(values)])

    def walk(item: Any) -> Any:
        nonlocal size
        if isinstance(item, np.ndarray) and item.dtype.kind in "fiub":
            parts.append(item.ravel())
            size += item.size
            return {"array": [size - item.size, item.shape, item.dtype.name]}
        if isinstance(item, np.ndarray | np.generic):
            return walk(item.tolist())
        if isinstance(item, pd.DataFrame):
            return {"frame": [[name, column(values)] for name, values in item.items()]}
        if isinstance(item, Prior):
            return {"prior": [item.name, item.arguments]}
        if is_dataclass(item) and _CLASSES.get(type(item).__name__) is type(item):
            return {"object": [type(item).__name__, {f.name: walk(getattr(item, f.name)) for f in fields(item)}]}
        if isinstance(item, dict):
            return {"dict": [[walk(key), walk(entry)] for key, entry in item.items()]}
        if isinstance(item, list | tuple):
            return [entry if type(entry) is str else walk(entry) for entry in item]
        if item is None or isinstance(item, str | int | float):
            return item
        raise TypeError(f"Cannot save a value of type {type(item).__name__}.")

    return walk(value), np.concatenate(parts, dtype=float)


def decode(item: Any, numbers: np.ndarray) -> Any:
    if isinstance(item, list):
        return [decode(entry, numbers) for entry in item]
    if not isinstance(item, dict):
        return item
    ((kind, content),) = item.items()
    if kind == "array":
        start, shape, dtype = content
        return numbers[start : start + math.prod(shape)].reshape(shape).astype(dtype, copy=False)
    if kind == "frame":
        columns = {name: decode(entry, numbers) for name, entry in content}
        return pd.DataFrame(
            {
                name: pd.array(c[1], dtype="str").take(c[0], allow_fill=True) if isinstance(c, list) else c
                for name, c in columns.items()
            }
        )
    if kind == "prior":
        prior = object.__new__(Prior)  # checked when it was made; checking again would import PyMC
        prior.name, prior.arguments = content
        return prior
    if kind == "dict":
        return {decode(key, numbers): decode(entry, numbers) for key, entry in content}
    name, values = content
    return _CLASSES[name](**{key: decode(entry, numbers) for key, entry in values.items()})
