"""What one fit tells another about where its posterior lies, and its shape there."""

from dataclasses import dataclass

import numpy as np

from howsure.gp.spec import Spec
from howsure.inference.space import Space, Theta, count_of

HINTED_ROWS = 150  # on more, a refit starts from the fit alone. Fewer leave room for other modes
_SHORTER = -1.5  # prior sds


def carried(theta: Theta, space: Space) -> np.ndarray:
    """Points of this space with another model's values where it has the same parameters, and the centre elsewhere."""
    centre = space.constrain(np.zeros((count_of(theta), space.size)))
    shared = {name: theta[name] for name in centre if name in theta and theta[name].shape == centre[name].shape}
    return space.unconstrain(centre | shared)


@dataclass(frozen=True)
class Hint:
    spec: Spec
    theta: Theta  # at one or more modes, highest first
    space: Space
    precision: np.ndarray | None  # in that space, at the first
    rows: int
    is_thorough: bool  # it ends a whole search for the same model, on these rows or more, so no other start is needed

    def _heirs(self, spec: Spec) -> dict[str, str]:
        """The names that the main term's parameters have in another model. In a series, each term keeps its own."""
        if spec.is_recursive:
            return {}
        old, new = self.spec.covariance.factors[0], spec.covariance.factors[0]
        heirs = {self.spec.covariance.amplitudes[0]: spec.covariance.amplitudes[0]}
        if new.leaf.fades and old.leaf.fades and new.columns == old.columns:
            heirs[old.prefix + "lengthscale"] = new.prefix + "lengthscale"
        return heirs

    def starts(self, spec: Spec, space: Space) -> np.ndarray:
        """Its modes as far as they apply, and the first again with any length scale that is new shorter."""
        heirs, main = self._heirs(spec), spec.covariance.factors[0]
        known = self.theta | {heir: self.theta[name] for name, heir in heirs.items()}
        if (lengths := main.prefix + "lengthscale") in heirs.values() and spec.inputs.names == self.spec.inputs.names:
            stretch = [spec.inputs.items[j].sd / self.spec.inputs.items[j].sd for j in main.columns]
            known[lengths] = known[lengths] * stretch
        points = carried(known, space)
        is_new = np.array(["lengthscale" in name and name.partition("[")[0] not in known for name in space.names])
        if spec.is_recursive or not is_new.any():
            return points
        return np.vstack([points, np.where(is_new, _SHORTER, points[0])])

    def precision_in(self, spec: Spec, space: Space, rows: int) -> np.ndarray | None:
        """NaN for the parameters that it lacks. The prior's part is about 1, and the rest grows with the rows."""
        if self.precision is None:
            return None
        heirs, parts = self._heirs(spec), (name.partition("[") for name in self.space.names)
        places = {heirs.get(name, name) + bracket + label: j for j, (name, bracket, label) in enumerate(parts)}
        at = np.array([places.get(name, -1) for name in space.names])
        by_rows = np.pad(self.precision - np.eye(self.space.size), (0, 1), constant_values=np.nan)[np.ix_(at, at)]
        stretch = space.scale / np.r_[self.space.scale, 1][at]
        return by_rows * np.outer(stretch, stretch) * (rows / self.rows) + np.eye(space.size)
