"""Formats that state each column's type: Parquet and ARFF."""

from collections.abc import Callable, Iterable, Iterator
from typing import IO

import pandas as pd
import pyarrow as pa

from howsure.core.errors import InputError

type Choose = Callable[[list[str]], Iterable[str]]  # from a file's columns to those that are wanted
_PARQUET_CELLS = 4_000_000


def parquet_frames(raw: IO[bytes], choose: Choose) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
        fields = {field.name: field for field in file.schema_arrow if not field.name.startswith("__index_level")}
        for field in file.schema_arrow:
            if field.name.startswith("__index_level") and pa.types.is_temporal(field.type):
                fields.setdefault("index", field)
        names = list(choose(list(fields)))
        if nested := [name for name in names if pa.types.is_nested(fields[name].type)]:
            raise InputError(f"Column {nested[0]!r} holds lists or records, not values. Leave it out with --ignore.")
        for batch in file.iter_batches(_PARQUET_CELLS // max(1, len(names)), columns=[fields[n].name for n in names]):
            yield batch.to_pandas(ignore_metadata=True, date_as_object=False).set_axis(names, axis=1)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read the Parquet file: {error}") from None


def arff_frames(stream: IO[str], choose: Choose) -> Iterator[pd.DataFrame]:
    from scipy.io import arff

    try:
        frame = pd.DataFrame(arff.loadarff(stream)[0])
    except (arff.ArffError, NotImplementedError, ValueError, IndexError, StopIteration) as error:
        raise InputError(
            f"Cannot read the ARFF file ({error}). It must be dense, with numbers, dates and ASCII labels. "
            "Otherwise save it as CSV."
        ) from None
    for name in frame.select_dtypes(object):
        labels = frame[name].str.decode("ascii")
        frame[name] = labels.mask(labels == "?").astype("category")
    yield frame[list(choose(list(frame)))]
