"""Read a table of cases from a Parquet file, or from a folder of them that may be partitioned by columns."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from sepset.cases.table import Batch, Table, batch_of
from sepset.runtime.errors import FormatError
from sepset.runtime.extras import require_extra

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# A cell read from Parquet takes this many times less memory than one read from text.
_COMPACTNESS = 4


def read_parquet(path: Path, name: str, batch_rows: Callable[[int], int]) -> Table:
    """Rows come in the order of the files' names."""
    path = path.resolve()
    files = _files_in(path) if path.is_dir() else [path]
    table = pl.scan_parquet(files, glob=False, hive_partitioning=False)
    ends = np.cumsum([pl.scan_parquet(file, glob=False).select(pl.len()).collect().item() for file in files])
    names, rows = table.collect_schema().names(), int(ends[-1])
    partitions = _partitions([file.relative_to(path) for file in files], names)
    pandas_types = _pandas_types(files[0], names)
    step = batch_rows(len(names) // _COMPACTNESS + 1)

    def batches() -> Iterator[Batch]:
        for start in range(0, max(1, rows), step):
            frame = table.slice(start, step).collect()
            places = np.arange(start, start + len(frame))
            frame = frame.with_columns(
                *(column.gather(np.searchsorted(ends, places, "right")) for column in partitions),
                *(_as_pandas_shows(frame.get_column(name), kind) for name, kind in pandas_types.items()),
            )
            yield batch_of(frame)._replace(lines=places + 1, done=min(1, (start + step) / max(1, rows)))

    return Table([*names, *(column.name for column in partitions)], batches, lambda row: f"{name}, row {row}")


def _files_in(folder: Path) -> list[Path]:
    """A folder's Parquet files in natural order, less the "." and "_" files that tools like Spark add."""
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file()
        if not any(part[0] in "._" and "=" not in part for part in file.relative_to(folder).parts)
    ]
    for file in files:
        with file.open("rb") as contents:
            if contents.read(4) != b"PAR1":
                raise FormatError(f"{folder}: is a folder, and {file.name!r} in it is not a Parquet file")
    if not files:
        raise FormatError(f"{folder}: is a folder with no Parquet files")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _partitions(files: list[Path], stored: list[str]) -> list[pl.Series]:
    """Each file's value of the columns that only its folders' names hold. They stay text, so 007 is not 7."""
    splits = ([part.partition("=") for part in file.parts[:-1]] for file in files)
    keys = [{unquote(name): unquote(value) for name, equals, value in own if equals} for own in splits]
    names = dict.fromkeys(name for own in keys for name in own if name not in stored)
    return [
        pl.Series(name, [own.get(name) for own in keys], pl.String).replace(_NULL_PARTITION, None)
        for name in names
    ]


def _pandas_types(file: Path, names: list[str]) -> dict[str, str]:
    """The columns that pandas stores as bare numbers, with the types that give them their meaning."""
    columns = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("columns", [])
    kinds = {column.get("field_name"): str(column.get("numpy_type")) for column in columns}
    return {name: kinds[name] for name in names if kinds.get(name, "").startswith(("period[", "interval["))}


def _as_pandas_shows(column: pl.Series, kind: str) -> pl.Series:
    require_extra("pandas", None)
    import pandas as pd

    column = column.ext.storage() if hasattr(column.dtype, "ext_name") else column
    dtype = pd.api.types.pandas_dtype(kind)

    def shown(cell: Any) -> str:
        if isinstance(dtype, pd.PeriodDtype):
            return str(pd.Period(ordinal=cell, freq=dtype.freq))
        return str(pd.Interval(cell["left"], cell["right"], dtype.closed))

    return pl.Series(
        column.name, [None if cell is None else shown(cell) for cell in column.to_list()], pl.String
    )
