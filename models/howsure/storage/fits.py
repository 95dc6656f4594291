"""Save a fit, and load one."""

import os
from importlib import import_module
from typing import Any

from howsure.core.errors import InputError
from howsure.core.priors import as_spec
from howsure.core.settings import Settings
from howsure.core.table import TrainingTable
from howsure.fit import Fit
from howsure.storage import netcdf
from howsure.storage.files import write_files
from howsure.storage.record import SETTINGS, TABLE, Plain, Record, read_draws, read_prior, write_draws, write_prior

_SCHEMAS = {"Gaussian process": "gaussian_process", "Naive Bayes": "naive_bayes"}


def _schema(model: str) -> Any:
    """It has the ESTIMATOR, and `write` and `read` for its spec and its options. The other model stays unimported."""
    return import_module(f"howsure.storage.{_SCHEMAS[model]}")


def _write_options(fit: Fit) -> Plain:
    """The arguments that the estimator was made with, which may have changed since it was fitted."""
    options = fit.get_params()
    if not isinstance(options["random_state"], int | None):
        options["random_state"] = fit.settings_.seed
    if options["priors"] is not None:
        options["priors"] = {str(name): write_prior(as_spec(prior)) for name, prior in options["priors"].items()}
    return options


def _read_options(plain: Plain) -> dict[str, Any]:
    priors = plain["priors"]
    return plain | {"priors": priors and {name: read_prior(prior) for name, prior in priors.items()}}


def fit_bytes(fit: Fit) -> memoryview:
    model = next(name for name in _SCHEMAS if isinstance(fit, _schema(name).ESTIMATOR))
    schema, record, draws = _schema(model), Record(), fit.draws_
    record.specification = {
        "model": model,
        "options": schema.write_options(_write_options(fit)),
        "table": TABLE.write(fit.table_),
        "settings": SETTINGS.write(fit.settings_),
        "draws": write_draws(record, draws),
    } | schema.write(record, fit)
    return netcdf.to_bytes(record, draws.tree(latent=False))


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    write_files({path: fit_bytes(fit)})


def _restore(record: Record) -> Any:
    plain = record.specification
    schema, table = _schema(plain["model"]), TrainingTable(**TABLE.read(plain["table"]))
    settings = Settings(**SETTINGS.read(plain["settings"]))
    fit = schema.ESTIMATOR(**schema.read_options(_read_options(plain["options"])))
    fit._adopt(table, settings, schema.read(record, table, settings), read_draws(record, plain["draws"]))
    return fit


def load(path: str | os.PathLike[str]) -> Any:
    """Restore a saved fit. Nothing in the file is run or unpickled.

    Parameters
    ----------
    path : str or path
        A file written by `save` or by the command, or a folder that holds a ``fit.nc``.

    Returns
    -------
    NaiveBayes or GaussianProcess

    Raises
    ------
    InputError
        If the file is missing, damaged, not a fit, or from a newer howsure.

    Examples
    --------
    >>> from howsure import NaiveBayes, load
    >>> NaiveBayes().fit({"sky": ["sun", "rain", "sun"]}, ["go", "stay", "go"]).save("fit.nc")
    >>> load("fit.nc").predict({"sky": "sun"})[0]
    'go'
    """
    name = os.fspath(path)
    if os.path.isdir(name):
        name = os.path.join(name, "fit.nc")
    if not os.path.isfile(name):
        raise InputError(f"There is no file {name!r}.")
    try:
        return _restore(netcdf.from_file(name))
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, StopIteration) as error:
        raise InputError(f"{name} is damaged, or is not a fit saved by howsure ({error}).") from None
