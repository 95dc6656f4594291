"""Forecasts from rolling origins, beside the seasonal naive forecast."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from howsure.core.splits import FOLDS
from howsure.gp.kernels.series import Season
from howsure.gp.series.future import axis_of
from howsure.gp.spec import Spec
from howsure.gp.validation import scores_of, validated

if TYPE_CHECKING:
    from howsure.gp.estimator import GaussianProcess

_LEAST_HORIZON, _MOST_HORIZON, _BANDS = 8, 200, 6


def season_steps(spec: Spec) -> int:
    """Of the longest season that the model has or the calendar suggests, if a horizon can hold it; or else 1."""
    axis = axis_of(spec)
    own = [factor.leaf.period for factor in spec.covariance.factors if isinstance(factor.leaf, Season)]
    ends = axis.times[-1] - np.array(own or list(axis.cycles().values())) + axis.step / 2
    steps = len(axis.times) - np.searchsorted(axis.times, ends)
    return int(steps[steps <= min(_MOST_HORIZON, len(axis.times) / 2)].max(initial=1))


def horizon(spec: Spec) -> int:
    return max(1, min(max(season_steps(spec), _LEAST_HORIZON), len(axis_of(spec).times) // 5))


def _naive(spec: Spec, kept: np.ndarray, at: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The same group's latest known value at the same place in the season, or else its latest value of all."""
    rows = pd.DataFrame({"group": spec.inputs.groups_of(spec.rows.X), "step": steps, "y": spec.rows.y})
    axis, season = axis_of(spec), season_steps(spec)
    places = np.round((spec.rows.X[:, axis.column] - axis.times[0]) / axis.step) if axis.steps_evenly else steps
    period = round((axis.times[-1] - axis.times[-1 - season]) / axis.step) if axis.steps_evenly else season
    rows["place"] = places % max(period, 1) if season > 1 else 0
    past = rows[kept > 0].groupby(["group", "place", "step"], as_index=False)["y"].mean().sort_values("step")
    guesses = (
        rows.iloc[at][by].join(past.groupby(by)["y"].last(), on=by)["y"] for by in (["group", "place"], ["group"])
    )
    return pd.Series.fillna(*guesses).fillna(past["y"].mean()).to_numpy()


@dataclass(frozen=True)
class Backtest:
    rows: pd.DataFrame  # as from `validated`, with the `naive` forecast and the steps `ahead`
    origins: int
    season: int

    @classmethod
    def of(cls, fit: "GaussianProcess") -> "Backtest":
        spec, review = fit.spec_, fit._review
        splits, axis = review.splits(review.held_cases(), FOLDS, np.random.default_rng(0)), axis_of(spec)
        steps, found = np.searchsorted(axis.times, spec.rows.X[:, axis.column]), validated(fit, splits)
        parts = []
        for (kept, _), (_, own) in zip(splits.parts, found.groupby("fold")):
            at = own["at"].to_numpy()
            parts.append(own.assign(naive=_naive(spec, kept, at, steps), ahead=steps[at] - steps[kept > 0].max()))
        return cls(pd.concat(parts), len(parts), season_steps(spec))

    @staticmethod
    def _scores(rows: pd.DataFrame) -> dict[str, float]:
        return scores_of(rows) | {"naive_rmse": float(np.sqrt(np.mean((rows["observed"] - rows["naive"]) ** 2)))}

    @property
    def scores(self) -> dict[str, float]:
        return self._scores(self.rows)

    def by_horizon(self) -> pd.DataFrame:
        """In bands of steps ahead that widen."""
        ends = np.unique(np.geomspace(1, self.rows["ahead"].max(), _BANDS).round().astype(int))
        bands = self.rows.groupby(np.searchsorted(ends, self.rows["ahead"]))
        names = [f"{first} to {last}" if first < last else str(last) for first, last in zip(np.r_[1, ends + 1], ends)]
        table = pd.DataFrame({names[band]: self._scores(own) | {"rows": len(own)} for band, own in bands}).T
        return table[["rmse", "naive_rmse", "coverage", "rows"]].rename_axis("steps ahead")
