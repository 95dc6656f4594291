"""A record as one NetCDF file, and back. Nothing in a file is run or unpickled."""

import json
import os
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

import howsure
from howsure.core.errors import InputError
from howsure.storage import format_1
from howsure.storage.record import Record, require

FORMAT = 2
_ARVIZ_GROUPS = ("posterior/", "sample_stats/")
_MOST_EXPANSION = 50  # howsure compresses nothing, but someone may have, and draws shrink far less than this


def _checksum(text: bytes, arrays: Iterable[np.ndarray]) -> int:
    total = zlib.crc32(text)
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array, dtype="<f8").ravel().data, total)
    return total


def _in_order(arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
    return [arrays[name] for name in sorted(arrays)]


def to_bytes(record: Record, tree: Any) -> memoryview:
    """`tree` has the record's ArviZ groups, with their labels."""
    import xarray as xr

    own = {name: values for name, values in record.arrays.items() if not name.startswith(_ARVIZ_GROUPS)}
    text = json.dumps(record.specification, default=np.generic.item).encode()
    variables = {}
    for name, values in (own | {"specification": np.frombuffer(text, np.uint8)}).items():
        # A dim is named by its length, since each further one makes the file slower to write.
        lengths = [f"length_{size}{'_' * values.shape[:axis].count(size)}" for axis, size in enumerate(values.shape)]
        variables[name.replace("/", ".")] = (lengths, values)
    tree["howsure"] = xr.Dataset(variables)
    checksum = _checksum(text, _in_order(record.arrays))
    tree.attrs = {"howsure_format": FORMAT, "howsure_version": howsure.__version__, "howsure_checksum": checksum}
    return tree.to_netcdf(engine="h5netcdf")


def _arrays(file: Any, most_bytes: int) -> dict[str, np.ndarray]:
    """Every variable of the three groups, after checking that they lie in this file and are not far larger."""
    import h5py

    found = {}
    for group in ("howsure", "posterior", "sample_stats"):
        if group not in file:
            continue
        require(isinstance(file.get(group, getlink=True), h5py.HardLink), "it links to other files")
        for name in file[group]:
            require(isinstance(file[group].get(name, getlink=True), h5py.HardLink), "it links to other files")
            variable = file[group][name]
            require(not (variable.external or variable.is_virtual), "it links to other files")
            if not variable.is_scale:
                require(variable.dtype.kind in "fiub", f"{name} is not an array of numbers")
                found[name.replace(".", "/") if group == "howsure" else f"{group}/{name}"] = variable
    require(sum(variable.nbytes for variable in found.values()) <= most_bytes, "it claims more numbers than it holds")
    return {
        name: variable[()].astype(bool) if variable.attrs.get("dtype") == "bool" else variable[()]
        for name, variable in found.items()
    }


def from_file(path: str) -> Record:
    """The record in the newest format. A damaged file raises whatever its reading runs into."""
    import h5py

    # By way of a stream, since HDF5 refuses a path that ArviZ holds open with other flags.
    with open(path, "rb") as stream, h5py.File(stream, "r") as file:
        if "howsure_format" not in file.attrs:
            raise InputError(f"{path} is a NetCDF or HDF5 file, but not a fit saved by howsure.")
        version, checksum = (np.asarray(file.attrs[name]).item() for name in ("howsure_format", "howsure_checksum"))
        if version > FORMAT:
            raise InputError(
                f"{path} has format {version}, from a newer howsure; this one reads up to {FORMAT}. Upgrade."
            )
        arrays = _arrays(file, _MOST_EXPANSION * os.path.getsize(path))
    text = arrays.pop("json" if version == 1 else "specification").tobytes()
    if version == 1:
        record, covered = format_1.migrate(json.loads(text), arrays)
    else:
        record, covered = Record(json.loads(text), arrays), _in_order(arrays)
    require(_checksum(text, covered) == checksum, "its checksum is wrong")
    return record
