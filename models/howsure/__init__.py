"""How sure is this prediction? Fully Bayesian Naive Bayes and Gaussian processes for tables.

Names load on first use, so that the command starts without importing the scientific stack.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from howsure import kernels as kernels
    from howsure import plots as plots
    from howsure.core.errors import InputError as InputError
    from howsure.core.priors import Prior as Prior
    from howsure.gp.estimator import GaussianProcess as GaussianProcess
    from howsure.naive_bayes.estimator import NaiveBayes as NaiveBayes
    from howsure.naive_bayes.joint import JointTable as JointTable
    from howsure.reporting.analysis import report as report
    from howsure.reporting.comparison import compare as compare
    from howsure.reporting.contrast import contrast as contrast
    from howsure.reporting.page import Report as Report
    from howsure.storage.fits import load as load
    from howsure.tables.reader import read_batches as read_batches
    from howsure.tables.reader import read_table as read_table

__version__ = "0.1.0"

_HOMES = {
    "GaussianProcess": "gp.estimator",
    "InputError": "core.errors",
    "JointTable": "naive_bayes.joint",
    "NaiveBayes": "naive_bayes.estimator",
    "Prior": "core.priors",
    "Report": "reporting.page",
    "compare": "reporting.comparison",
    "contrast": "reporting.contrast",
    "load": "storage.fits",
    "read_batches": "tables.reader",
    "read_table": "tables.reader",
    "report": "reporting.analysis",
}
_MODULES = ("kernels", "plots")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"howsure.{name}")
    if name in _HOMES:
        return getattr(import_module(f"howsure.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'howsure' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
