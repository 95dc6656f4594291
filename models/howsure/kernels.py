"""Covariance functions, combined with ``+`` and ``*``, or written as ``"rbf + rbf * periodic(period=1)"``."""

from howsure.gp.kernels.additive import Additive
from howsure.gp.kernels.base import Kernel
from howsure.gp.kernels.group import Group
from howsure.gp.kernels.linear import Linear
from howsure.gp.kernels.matern import Matern12, Matern32, Matern52
from howsure.gp.kernels.parsing import parse
from howsure.gp.kernels.periodic import Periodic
from howsure.gp.kernels.rational_quadratic import RationalQuadratic
from howsure.gp.kernels.rbf import RBF
from howsure.gp.kernels.series import Drift, Season, Trend

__all__ = [
    "RBF",
    "Additive",
    "Drift",
    "Group",
    "Kernel",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Periodic",
    "RationalQuadratic",
    "Season",
    "Trend",
    "parse",
]
