"""Saved fits (see docs/saved-fits.md), and writing files so that a failure leaves the earlier ones whole."""

import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

import howsure
from howsure import kernels
from howsure.core.codec import decode, encode
from howsure.core.errors import InputError
from howsure.core.priors import as_spec
from howsure.fit import Estimator

FORMAT = 1
_MODELS = ("NaiveBayes", "GaussianProcess")


def _checksum(text: str, arrays: Iterable[np.ndarray]) -> int:
    total = zlib.crc32(text.encode())
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array, dtype="<f8").data, total)
    return total


def _plain_options(fit: Estimator) -> dict[str, Any]:
    options = fit.get_params()
    if not isinstance(options["random_state"], int | None):
        options["random_state"] = fit.settings_.seed
    if options["priors"] is not None:
        options["priors"] = {str(name): as_spec(prior) for name, prior in options["priors"].items()}
    if isinstance(options.get("kernel"), kernels.Kernel):
        options["kernel"] = repr(options["kernel"])
    if not isinstance(options.get("categorical"), str | None):
        options["categorical"] = list(options["categorical"])
    return options


def fit_bytes(fit: Estimator) -> memoryview:
    import xarray as xr

    draws = fit.draws_
    content, numbers = encode(
        {
            "model": next(cls.__name__ for cls in type(fit).__mro__ if cls.__name__ in _MODELS),
            "options": _plain_options(fit),
            "table": fit.table_,
            "settings": fit.settings_,
            "state": fit.state_,
            "draws": replace(draws, values=dict.fromkeys(draws.values)),  # type: ignore[arg-type]
        }
    )
    text, tree = json.dumps(content), draws.tree()
    tree["howsure"] = xr.Dataset(
        {"numbers": ("number", numbers), "json": ("byte", np.frombuffer(text.encode(), np.uint8))}
    )
    checksum = _checksum(text, [numbers, *draws.values.values()])
    tree.attrs = {"howsure_format": FORMAT, "howsure_version": howsure.__version__, "howsure_checksum": checksum}
    return tree.to_netcdf(engine="h5netcdf")


def load(path: str | os.PathLike[str]) -> Any:
    """Restore a saved NaiveBayes or GaussianProcess. Nothing in the file is run or unpickled."""
    import h5py

    name = os.fspath(path)
    if os.path.isdir(name):
        name = os.path.join(name, "fit.nc")
    if not os.path.isfile(name):
        raise InputError(f"There is no file {name!r}.")
    try:
        with open(name, "rb") as stream, h5py.File(stream, "r") as file:
            if "howsure_format" not in file.attrs:
                raise InputError(f"{name} is a NetCDF or HDF5 file, but not a fit saved by howsure.")
            if (version := np.asarray(file.attrs["howsure_format"]).item()) > FORMAT:
                raise InputError(
                    f"{name} has format {version}, from a newer howsure; this one reads up to {FORMAT}. Upgrade."
                )
            text, numbers = file["howsure/json"][:].tobytes().decode(), file["howsure/numbers"][:]
            content = dict(json.loads(text)["dict"])
            model = getattr(howsure, _MODELS[_MODELS.index(content.pop("model"))])  # importing it registers its classes
            saved = {key: decode(entry, numbers) for key, entry in content.items()}
            draws = saved["draws"]
            draws.values = {variable: file["posterior"][variable][:] for variable in draws.values}
            if _checksum(text, [numbers, *draws.values.values()]) != np.asarray(file.attrs["howsure_checksum"]).item():
                raise ValueError("its checksum is wrong")
            fit = model(**saved["options"])
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is damaged, or is not a fit saved by howsure ({error}).") from None
    fit._adopt(saved["table"], saved["settings"], saved["state"], draws)
    return fit
