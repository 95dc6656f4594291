"""Where the curve is highest, and where to measure to find out. Both go by the best point of each drawn curve."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from howsure.core.arithmetic import some_positions
from howsure.gp.prediction import Predictor
from howsure.gp.suggest import on_its_grid, spread_points
from howsure.gp.surface import DRAWS, on_shared_curve

SIGNS = {"max": 1, "min": -1}
_POINTS, _MEASURED, _SCOUTING_DRAWS = 600, 100, 200
_REACHES = (0.15, 0.06, 0.02)  # of each input's range, by which a round's new points stray from the last one's winners


@dataclass
class Search:
    predictor: Predictor
    sign: int
    rng: np.random.Generator

    def _heights(self, X: np.ndarray, count: int = DRAWS) -> np.ndarray:
        return self.sign * self.predictor.curves_by_block([X], count, self.rng)[0]

    def _shared(self, X: np.ndarray) -> np.ndarray:
        inputs, X = self.predictor.spec.inputs, X.copy()
        if inputs.group is not None:
            X[:, inputs.places[inputs.group]] = 0
        return np.unique(X, axis=0)

    def _most_promising(self, X: np.ndarray, most: int, optimism: float) -> np.ndarray:
        """Positions, by the curve's mean and this many of its sds."""
        if len(X) <= most:
            return np.arange(len(X))
        latent = self.predictor.latent(X)
        return np.argsort(-self.sign * latent.mean() - optimism * latent.sd(), kind="stable")[:most]

    def _measured(self) -> np.ndarray:
        X = self.predictor.spec.rows.X
        X = self._shared(X[some_positions(len(X), 5000, self.rng)])
        return X[self._most_promising(X, _MEASURED, 0)]

    def points(self) -> np.ndarray:
        """Within the inputs' range, and densest where the best point may be."""
        spec = self.predictor.spec
        X = self._shared(np.vstack([spread_points(spec, self.rng).X, self._measured()]))
        for reach in _REACHES[-1:] if len(spec.inputs.measured) == 1 else _REACHES:
            winners = X[self._heights(X, _SCOUTING_DRAWS).argmax(axis=0)]
            new = winners[self.rng.integers(len(winners), size=_POINTS - len(winners))]
            for item, place in ((spec.inputs.items[j], spec.inputs.places[j]) for j in spec.inputs.measured):
                moved = (new[:, place] + self.rng.normal(0, reach * item.extent, (len(new), 1))).clip(
                    item.low, item.high
                )
                new[:, place] = on_its_grid(item, moved, spec.rows.X[:, place])
            X = self._shared(np.vstack([winners, new]))
        return X

    def optimum(self, target: str, tails: tuple[float, float]) -> pd.DataFrame:
        inputs, heights = self.predictor.spec.inputs, self._heights(X := self.points())
        frame, rows = inputs.decode(X), {}
        best, winners = frame.iloc[heights.mean(axis=1).argmax()], frame.iloc[heights.argmax(axis=0)]
        for item in inputs.own:
            own, value = winners[item.name], best[item.name]
            if item.levels:
                rows[item.name] = {"best": value, "probability": (own == value).mean()}
            else:
                rows[item.name] = dict(zip(("best", "lower", "upper"), [value, *own.quantile(tails, "nearest")]))
        peaks = self.sign * heights.max(axis=0)
        rows[target] = dict(zip(("best", "lower", "upper"), [peaks.mean(), *np.quantile(peaks, tails)]))
        columns = ["best", "lower", "upper", *["probability"] * any(item.levels for item in inputs.own)]
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="column"), columns)

    def next_points(self, X: np.ndarray, count: int) -> tuple[list[int], list[float]]:
        """Positions, each adding most to the expected gain of their best over the best that has been measured."""
        X = on_shared_curve(self.predictor.spec, X)
        pool, measured = self._most_promising(X, max(_POINTS, count), 2), self._measured()
        heights, known = np.split(self._heights(np.vstack([X[pool], measured])), [len(pool)])
        best, chosen, gains = known.max(axis=0), list[int](), []
        for _ in range(count):
            gain = np.maximum(heights - best, 0).mean(axis=1)
            order = np.lexsort((-heights.mean(axis=1), -gain))
            chosen.append(int(order[~np.isin(order, chosen)][0]))
            gains.append(gain[chosen[-1]])
            best = np.maximum(best, heights[chosen[-1]])
        return pool[chosen].tolist(), np.cumsum(gains).tolist()
