"""The observation models that `observation` can name."""

from howsure.gp.observations import normal
from howsure.gp.observations.base import Observation

OBSERVATIONS: dict[str, type[Observation]] = {
    "normal": normal.Normal,
}
