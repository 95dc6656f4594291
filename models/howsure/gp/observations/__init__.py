"""The observation models that `observation` can name."""

from howsure.gp.observations import count, normal, student
from howsure.gp.observations.base import Observation

OBSERVATIONS: dict[str, type[Observation]] = {
    "normal": normal.Normal,
    "student": student.Student,
    "count": count.Count,
}
