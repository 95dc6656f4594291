"""The kernels that an expression can name."""

from howsure.gp.kernels import additive, group, linear, matern, periodic, rational_quadratic, rbf, series
from howsure.gp.kernels.base import Leaf

KERNELS: dict[str, type[Leaf]] = {
    "rbf": rbf.RBF,
    "matern12": matern.Matern12,
    "matern32": matern.Matern32,
    "matern52": matern.Matern52,
    "periodic": periodic.Periodic,
    "rational_quadratic": rational_quadratic.RationalQuadratic,
    "rq": rational_quadratic.RationalQuadratic,
    "linear": linear.Linear,
    "additive": additive.Additive,
    "trend": series.Trend,
    "drift": series.Drift,
    "season": series.Season,
    "group": group.Group,
}
