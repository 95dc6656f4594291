"""The commands that ask saved fits a question, and write the answer as CSV. Each returns its exit status."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas as pd

import howsure
from howsure.cli.output import write_csv
from howsure.cli.terminal import say
from howsure.core.errors import InputError, require_choice
from howsure.core.parallel import progress
from howsure.core.settings import METHODS
from howsure.storage.fits import load
from howsure.tables.reader import as_typed, read_batches, read_table, reading_of

type Options = dict[str, Any]


def _files(*fits: str) -> list[str | None]:
    return [name for fit in fits for name in (fit, os.path.join(fit, "fit.nc"))]


class _Asker:
    def __init__(self, fit: str, method: str | None, out: str | None) -> None:
        require_choice("method", method or "all", (*METHODS, "all"))
        self.path, self.out, self.by_all, self.model = fit, out, method == "all", load(fit)
        self.is_regression = hasattr(self.model, "forecast")
        if method not in (None, "all", self.model.settings_.method):
            self.model = self.model.with_method(method)

    def require_regression(self, what: str) -> None:
        if not self.is_regression:
            raise InputError(f"{self.path} is a classifier. {what} needs a fit from howsure regress.")

    def read(self, table: str | None, reading: Options) -> pd.DataFrame | None:
        return None if table is None else read_table(table, like=self.model, **reading)

    def answer(self, ask: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
        """With the named levels of its index as columns."""
        table = self.model.each_method(ask) if self.by_all else ask(self.model)
        named = [name for name in table.index.names if name]
        return table.reset_index(named, allow_duplicates=True) if named else table

    def write(self, ask: Callable[[Any], pd.DataFrame], source: str | None = None) -> int:
        return write_csv(
            [as_typed(self.answer(ask), self.model.table_.reading)], self.out, [*_files(self.path), source]
        )


def _cost(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    if not name or pd.isna(cost := pd.to_numeric(number, errors="coerce")):
        raise InputError(f"Cannot read --cost {text!r}. Write CLASS=NUMBER, such as yes=10.")
    return name, float(cost)


def predict(
    reading: Options,
    table: str,
    ahead: int | None,
    above: float | None,
    below: float | None,
    cost: list[str],
    **fit: Any,
) -> int:
    asker, extras = _Asker(**fit), dict[str, Any]()
    if (ahead, above, below) != (None, None, None):
        asker.require_regression("Each of --ahead, --above and --below")
        extras = {"above": above, "below": below}
    if cost:
        if asker.is_regression:
            raise InputError(f"{asker.path} is a regression. --cost needs a fit from howsure classify.")
        extras = {"costs": dict(map(_cost, cost))}
    if ahead is not None:
        return asker.write(lambda model: model.forecast(ahead, **extras))

    def tables() -> Iterator[pd.DataFrame]:
        with progress("Predicting", None, asker.out is not None):
            for batch in read_batches(table, like=asker.model, **reading):
                yield asker.answer(partial(_predicted, batch, extras))
        for note in reading_of(batch)["notes"][:8]:
            say(note)

    return write_csv(tables(), asker.out, [*_files(asker.path), table])


def _predicted(batch: pd.DataFrame, extras: Options, model: Any) -> pd.DataFrame:
    return model.predict_table(batch, **extras)


def suggest(reading: Options, n: int, candidates: str | None, aim: str, **fit: Any) -> int:
    asker = _Asker(**fit)
    asker.require_regression("suggest")
    rows = asker.read(candidates, reading)
    return asker.write(lambda model: model.suggest(n, rows, aim), candidates)


def optimum(aim: str, **fit: Any) -> int:
    asker = _Asker(**fit)
    asker.require_regression("optimum")
    return asker.write(lambda model: model.optimum(aim))


def effects(interactions: bool, of: str | None, **fit: Any) -> int:
    return _Asker(**fit).write(lambda model: model.interactions(of=of) if interactions else model.effects(of=of))


def slopes(reading: Options, table: str | None, of: str | None, **fit: Any) -> int:
    asker = _Asker(**fit)
    if (rows := asker.read(table, reading)) is None:
        return asker.write(lambda model: model.slopes(of=of))
    return asker.write(lambda model: model.slopes(rows, of=of).rename(lambda row: row + 1, level="row"), table)


def difference(reading: Options, table: str, of: str | None, **fit: Any) -> int:
    asker = _Asker(**fit)
    if (rows := asker.read(table, reading)) is None or len(rows) != 2:
        raise InputError(f"{table} must have two rows: the difference is the first less the second.")

    def ask(model: Any) -> pd.DataFrame:
        return (
            model.difference(rows[:1], rows[1:], of).to_frame().T.rename_axis(None if asker.is_regression else "class")
        )

    return asker.write(ask, table)


def compare(fits: list[str], out: str | None) -> int:
    table = howsure.compare({name: load(name) for name in fits})
    say(f"{table.index[0]} has the best held-out log score, by {table.attrs['method']}.")
    return write_csv([table.reset_index()], out, _files(*fits))
