"""A GP's curve as a surface that answers questions. Its groups' own departures are left out, unless a row names one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from howsure.answers.surface import Surface
from howsure.core.parallel import chunks
from howsure.core.streams import Stream
from howsure.gp.mixtures import Normals
from howsure.gp.prediction import Predictor
from howsure.gp.rows import Rows
from howsure.gp.spec import Spec

DRAWS = 2000
_HELD_ROWS = 5000


def parameter_draws(spec: Spec) -> int:
    """Few rows leave the parameters in much doubt, and make a draw cheap."""
    if spec.is_tiled:
        return 4
    return 200 if len(spec.rows) <= 60 else 40 if spec.solver.size <= 600 else 16


def on_shared_curve(spec: Spec, X: np.ndarray) -> np.ndarray:
    """Encoded rows, with no group for those of a new one."""
    if spec.inputs.group is not None:
        X = X.copy()
        X[:, spec.inputs.places[spec.inputs.group].stop - 1] = 0
    return X


@dataclass
class Curve(Surface):
    predictor: Predictor

    def _distinct(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        spec = self.predictor.spec
        X = spec.with_guesses(Rows.new(spec.inputs.encode(frame.reindex(columns=spec.inputs.names)))).X
        spec.inputs.require_filled(X)
        return np.unique(on_shared_curve(spec, X), axis=0, return_inverse=True)

    def means(self, X: pd.DataFrame) -> np.ndarray:
        (distinct, back), predictor = self._distinct(X), self.predictor
        means = predictor.latent(distinct, with_variance=False).means
        curve = predictor.spec.observation.curve(predictor.theta, Normals(means, np.zeros_like(means)))
        return curve.draw_each(self.settings.rng(Stream.ANSWERS)).mean(axis=0)[back, None]

    def draws(self, blocks: Sequence[pd.DataFrame]) -> Iterator[np.ndarray]:
        rng = self.settings.rng(Stream.ANSWERS)
        for part in chunks(len(blocks), _HELD_ROWS / max(map(len, blocks))) if blocks else ():
            rows, backs = zip(*map(self._distinct, blocks[part]))
            for drawn, back in zip(self.predictor.curves_by_block(list(rows), DRAWS, rng), backs):
                yield drawn[back, None]
