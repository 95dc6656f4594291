"""The blocks that could be added to the textbook model, each counted on some of the pool's rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from howsure.naive_bayes.blocks.added import Added
from howsure.naive_bayes.blocks.base import LeftOut
from howsure.naive_bayes.blocks.coding import Coding
from howsure.naive_bayes.blocks.concentration import LEAST_ROWS_A_CELL, learned_strength
from howsure.naive_bayes.blocks.covariance import Covariance
from howsure.naive_bayes.blocks.table import Table, joint_cells
from howsure.naive_bayes.codings import Codings
from howsure.naive_bayes.pairs import dependent_pairs
from howsure.naive_bayes.pool import MOST_ROWS, picked
from howsure.naive_bayes.prediction import Predictor, ranking_rows
from howsure.naive_bayes.spec import Spec
from howsure.naive_bayes.statistics import Labelled
from howsure.naive_bayes.wild import wild_cells

# Only this many of the most telling columns take part.
_MOST_SHAPED, _MOST_PAIRED, _MOST_SHARED_AXES, _MOST_OWN_AXES = 300, 40, 400, 30
_TELLS, _GAPS_TELL = 0.5, 2.0  # nats that the class must add to a table's held-out cells
_WHOLE_SHARE = 0.5  # of the rows, that must have every column of a covariance


@dataclass(frozen=True)
class Candidate:
    block: Added
    data: np.ndarray  # of the whole pool


class Candidates:
    """`spec` is the textbook model, with the weights that the pool's rows are to have."""

    def __init__(self, spec: Spec, codings: Codings) -> None:
        self.spec, self.codings, marks = spec, codings, spec.tally.pool_marks
        self.rows = Labelled(marks["label"].to_numpy(), marks["weight"].to_numpy(), len(spec.classes))

    @cached_property
    def _ranking(self) -> list[str]:
        spec, rows = self.spec, self.rows
        some = picked(spec.tally, rows.weights, ranking_rows(spec))
        left_out = LeftOut(rows.labels[some.rows], np.minimum(rows.weights[some.rows], 1))
        return Predictor.exact(spec).ranking(spec.tally.pool.iloc[some.rows], left_out, some.weights)

    def _most_telling(self, sizes: dict[str, int], most: int) -> list[str]:
        """As many of these columns as have sizes that add up to `most`, in their own order."""
        if sum(sizes.values()) <= most:
            return list(sizes)
        ranked = [name for name in self._ranking if name in sizes]
        kept = set(ranked[: np.searchsorted(np.cumsum([sizes[name] for name in ranked]), most, side="right")])
        return [name for name in sizes if name in kept]

    def _columns(self, *holding: str) -> list[str]:
        names = [name for name in self.spec.kinds if self.codings.holds(name) in holding]
        return self._most_telling(dict.fromkeys(names, 1), _MOST_SHAPED)

    def _unused(self, name: str) -> str:
        """A term's name must not be a column's."""
        return self._unused(f"({name})") if name in self.spec.kinds else name

    def _table(self, name: str, codings: Sequence[Coding], hurdle: float = _TELLS) -> Iterator[Candidate]:
        cells = joint_cells(codings, [self.codings.cells(coding) for coding in codings])
        table, gain = Table.of(self._unused(name), codings, cells, self.rows)
        if gain > hurdle:
            yield Candidate(table, cells)

    def _covariance(self, name: str, codings: list[Coding], is_shared: bool) -> Iterator[Candidate]:
        x = np.hstack([self.codings.numbers(coding) for coding in codings])
        if self.rows.weights @ ~np.isnan(x).any(axis=1) > 0:
            block = Covariance.of(self._unused(name), codings, x, self.rows, is_shared)
            yield Candidate(block, block.standardised(x))

    def strengths(self) -> dict[str, float]:
        least = {"text": 0.0, "label": LEAST_ROWS_A_CELL}
        return {
            name: learned_strength(own.counts, least[self.codings.holds(name)], drops_unseen=True)[0]
            for name, own in self.spec.counts.items()
        }

    def gaps(self) -> Iterator[Candidate]:
        for name, count in self.spec.tally.empty_cells.items():
            if count and name in self.spec.kinds and self.codings.holds(name) != "text":
                yield from self._table(f"{name} (empty or not)", [Coding(name, "gaps")], _GAPS_TELL)

    def shapes(self) -> Iterator[Candidate]:
        """A column's textbook Normal has counted its wild values, so one that has any is offered another."""
        plan = self.spec.plan
        spoilt = wild_cells(self.spec.tally.pool, plan.limits)
        for name in self._columns("text"):
            yield from self._table(f"{name} (length)", [self.codings.fine(name)])
        for name in (name for name in self._columns("number") if name not in plan.wishes.stated):
            yield from self._table(f"{name} (histogram)", [self.codings.fine(name)])
            if self.codings.has_spike(name):  # no Normal fits that, on any scale
                continue
            if (scale := self.codings.axis(name)) and (scale.kind == "log" or name in spoilt):
                words = "log scale" if scale.kind == "log" else "without wild values"
                yield from self._covariance(f"{name} ({words})", [scale], is_shared=False)

    def replaced(self, blocks: Iterable[Added]) -> set[str]:
        """The columns with a spike, whose Normal gives way to their histogram."""
        binned = (block.columns[0] for block in blocks if [coding.kind for coding in block.codings] == ["bins"])
        return set(filter(self.codings.has_spike, binned))

    def _joint(self, name: str, holding: tuple[str, ...], most: int, is_shared: bool) -> Iterator[Candidate]:
        """Columns with the most empty cells stay out, until enough rows are whole."""
        axes = {column: axis for column in self._columns(*holding) if (axis := self.codings.axis(column))}
        columns = self._most_telling({column: len(axis.axis_names) for column, axis in axes.items()}, most)
        if len(columns) < 2:
            return
        gaps, weights = np.array([np.isnan(self.codings.numbers(axes[c])[:, 0]) for c in columns]), self.rows.weights
        order = np.argsort(gaps @ weights, kind="stable")
        kept = np.sort(order[~np.logical_or.accumulate(gaps[order]) @ weights >= _WHOLE_SHARE * weights.sum()])
        if len(kept) > 1:
            yield from self._covariance(name, [axes[columns[j]] for j in kept], is_shared)

    def shared_covariance(self) -> Iterator[Candidate]:
        return self._joint("shared covariance", ("number", "label"), _MOST_SHARED_AXES, is_shared=True)

    def class_covariances(self) -> Iterator[Candidate]:
        return self._joint("covariance by class", ("number",), _MOST_OWN_AXES, is_shared=False)

    def _tree(self, *holding: str) -> list[tuple[Coding, Coding]]:
        found = {name: coding for name in self._columns(*holding) if (coding := self.codings.coarse(name))}
        codings = [found[name] for name in self._most_telling(dict.fromkeys(found, 1), _MOST_PAIRED)]
        if len(codings) < 2:
            return []
        rows = picked(self.spec.tally, self.rows.weights, MOST_ROWS).rows
        cells = np.column_stack([self.codings.cells(coding)[rows] for coding in codings])
        some = Labelled(self.rows.labels[rows], self.rows.weights[rows], self.rows.classes)
        return [(codings[a], codings[b]) for a, b in dependent_pairs(cells, [c.size for c in codings], some)]

    def _given(self, child: Coding, parent: Coding, hurdle: float = _TELLS) -> Iterator[Candidate]:
        return self._table(f"{child.column} given {parent.column}", [child, parent], hurdle)

    def pairs(self) -> Iterator[Candidate]:
        """Each pair both ways round, for the weights to choose from."""
        for child, parent in self._tree("number", "label"):
            yield from self._given(child, parent)
            yield from self._given(parent, child)

    def factors(self) -> Iterator[Candidate]:
        """Blocks that need no weights, since each takes the place of its own columns' terms."""
        yield from self.class_covariances()
        for child, parent in self._tree("label"):
            yield from self._given(child, parent, -np.inf)


type Family = Callable[[Candidates], Iterator[Candidate]]
