"""An array that xarray reads only when it must, by the interface that it offers to file formats."""

from typing import TYPE_CHECKING, Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

if TYPE_CHECKING:
    from howsure.inference.model_data import Deferred


class _Backend(BackendArray):
    def __init__(self, source: "Deferred") -> None:
        self.source, self.shape, self.dtype = source, source.shape, source.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, self.source.values.__getitem__
        )


def lazy_array(source: "Deferred") -> Any:
    return indexing.LazilyIndexedArray(_Backend(source))
