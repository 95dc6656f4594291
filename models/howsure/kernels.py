"""Covariance functions, combined with ``+`` and ``*``, or written as ``"rbf + rbf * periodic(period=1)"``."""

from howsure.gp.kernels.additive import Additive
from howsure.gp.kernels.base import Kernel
from howsure.gp.kernels.linear import Linear
from howsure.gp.kernels.matern import Matern12, Matern32, Matern52
from howsure.gp.kernels.parsing import parse
from howsure.gp.kernels.periodic import Periodic
from howsure.gp.kernels.rational_quadratic import RationalQuadratic
from howsure.gp.kernels.rbf import RBF

__all__ = [
    "RBF",
    "Additive",
    "Kernel",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Periodic",
    "RationalQuadratic",
    "parse",
]
