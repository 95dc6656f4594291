"""Each input's average effect over the rows, and how far two inputs change each other's."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from howsure.answers.surface import Surface
from howsure.core.streams import Stream

_PERCENTILES = np.linspace(0.1, 0.9, 9)
_MOST_LEVELS = 30  # the commonest
_EFFECT_ROWS, _SHAPE_ROWS, _PAIR_ROWS = 128, 32, 48
_PAIRED_INPUTS = 5


@dataclass(frozen=True)
class Move:
    """From one value of an input to another."""

    name: str
    ends: tuple[Any, Any]
    output: int  # that moves most
    swing: float  # how far the response ranges along the way, averaged over the rows


def _grid(surface: Surface, name: str) -> list[Any]:
    column = surface.X[name].dropna()
    if surface.is_label(name):
        return sorted(column.value_counts().sort_index().nlargest(_MOST_LEVELS).index)
    if column.quantile(0.1) == column.quantile(0.9):  # nearly all rows share one value
        column = column.drop_duplicates()
    is_stepped = column.dtype.kind == "M" or (column % 1 == 0).all()
    return list(column.quantile(_PERCENTILES, interpolation="nearest" if is_stepped else "linear"))


def _set(rows: pd.DataFrame, *settings: dict[str, Any]) -> pd.DataFrame:
    """The rows once for each setting."""
    return pd.concat([rows.assign(**setting) for setting in settings], ignore_index=True)


def moves(surface: Surface, names: list[str]) -> list[Move]:
    """By their swing, which misses neither an effect that turns back nor one that differs in sign between rows."""
    rows, found = surface.some(_SHAPE_ROWS), []
    grids = {name: grid for name in names if len(set(grid := _grid(surface, name))) > 1}
    if not grids:
        return []
    every = surface.means(_set(rows, *({name: value} for name, grid in grids.items() for value in grid)))
    every = np.nan_to_num(every).reshape(-1, len(rows), every.shape[1])
    for (name, grid), means in zip(grids.items(), np.split(every, np.cumsum([len(g) for g in grids.values()])[:-1])):
        swings, first, last = np.ptp(means, axis=0).mean(axis=0), 0, -1
        output = int(swings.argmax())
        if surface.is_label(name) and len(grid) > 2:
            first, *_, last = np.argsort(means[..., output].mean(axis=1), kind="stable")
        found.append(Move(name, (grid[first], grid[last]), output, float(swings[output])))
    return sorted(found, key=lambda move: -move.swing)


def _as_effect(surface: Surface, by_row: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    found = surface.summary(surface.averaged(by_row, rng))
    return {"effect": found["mean"], "lower": found["lower"], "upper": found["upper"]}


def effects(surface: Surface, names: list[str]) -> pd.DataFrame:
    found, rows, rng = moves(surface, names), surface.some(_EFFECT_ROWS), surface.settings.rng(Stream.AVERAGES)
    blocks, table = [_set(rows, *({move.name: end} for end in move.ends)) for move in found], []
    for move, drawn in zip(found, surface.draws(blocks)):
        before, after = np.split(drawn[:, move.output], 2)
        about = {"from": move.ends[0], "to": move.ends[1], "swing": move.swing} | surface.class_of(move.output)
        table.append(_as_effect(surface, after - before, rng) | about)
    columns = ["effect", "lower", "upper", "from", "to", "swing", *surface.class_of(0)]
    return pd.DataFrame(table, pd.Index([move.name for move in found], name="input"), columns)


def interactions(surface: Surface, names: list[str]) -> pd.DataFrame:
    """The first input's effect at the second's far end, less that at its near end."""
    pairs, rows = list(combinations(moves(surface, names)[:_PAIRED_INPUTS], 2)), surface.some(_PAIR_ROWS)
    blocks = [_set(rows, *({one.name: a, other.name: b} for a in one.ends for b in other.ends)) for one, other in pairs]
    rng, table = surface.settings.rng(Stream.AVERAGES), []
    for (one, other), drawn in zip(pairs, surface.draws(blocks)):
        neither, second, first, both = np.split(drawn[:, one.output], 4)
        found = _as_effect(surface, both - first - second + neither, rng)
        table.append({"input": one.name, "with": other.name} | found | surface.class_of(one.output))
    frame = pd.DataFrame(table, columns=["input", "with", "effect", "lower", "upper", *surface.class_of(0)])
    return frame.set_index(["input", "with"]).sort_values("effect", key=lambda effect: -effect.abs(), kind="stable")
