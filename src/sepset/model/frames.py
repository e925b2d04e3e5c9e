"""Make a pandas, Polars or PyArrow table. Narwhals is imported on use."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sepset.runtime.errors import EvidenceError, ModelError, listing
from sepset.runtime.extras import require_extra

# A column as its distinct values, and each cell's position among them, which is -1 for a null.
Coded: TypeAlias = tuple[Sequence[Any], NDArray[np.integer[Any]]]

_LibraryName: TypeAlias = Literal["pandas", "polars", "pyarrow"]
_LIBRARIES: dict[str, _LibraryName] = {"pandas": "pandas", "polars": "polars", "pyarrow": "pyarrow"}


class Library(NamedTuple):
    """A data frame library that is installed."""

    name: _LibraryName

    def from_labels(self, columns: Mapping[Any, NDArray[Any] | Coded]) -> Any:
        """A frame of labels and numbers. Columns of labels are categorical where the library allows."""
        made = [
            _categorical(storable(name, cells[0], self.name), cells[1], self.name)
            if isinstance(cells, tuple)
            else cells
            for name, cells in columns.items()
        ]
        return self._frame(list(columns), made)

    def from_columns(self, columns: Mapping[Any, NDArray[Any] | Coded]) -> Any:
        """A frame of plain columns. Labels of several types are objects in pandas, and otherwise text."""
        return self._frame(list(columns), [self._plain(cells) for cells in columns.values()])

    def _plain(self, cells: NDArray[Any] | Coded) -> Any:
        if not isinstance(cells, tuple):
            return _column(cells, self.name)
        import narwhals as nw

        labels = {"labels": _column(np.fromiter(cells[0], object), self.name)}
        taken = nw.from_dict(labels, backend=self.name)["labels"][cells[1]]
        return nw.maybe_reset_index(taken).to_native()

    def _frame(self, names: list[Any], columns: list[Any]) -> Any:
        import narwhals as nw

        frame = nw.from_dict(
            {str(at): each for at, each in enumerate(columns)}, backend=self.name
        ).to_native()
        return renamed(frame, names if self.name == "pandas" else [*map(str, names)])


def free_heading(heading: Any, taken: Container[Any]) -> Any:
    """A heading for one more column, with underscores after it if a variable has that name."""
    while heading in taken:
        heading += "_"
    return heading


def library_named(name: str) -> Library:
    """A library by its import name."""
    if name not in _LIBRARIES:
        raise ModelError(f"library must be one of {listing(_LIBRARIES)}, not {name!r}")
    require_extra(name, "tables" if name == "polars" else None)
    return Library(_LIBRARIES[name])


def library_of(frame: Any) -> _LibraryName:
    """The library that a frame belongs to."""
    for kind in type(frame).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in _LIBRARIES and kind.__name__ in ("DataFrame", "Table", "RecordBatch"):
            return _LIBRARIES[package]
    raise EvidenceError(
        f"expected a pandas or Polars DataFrame or a PyArrow Table, not {type(frame).__name__}"
    )


def renamed(frame: Any, names: list[Any]) -> Any:
    """A frame with new names for all its columns."""
    match library_of(frame):
        case "pandas":
            import pandas as pd

            return frame.set_axis(pd.Index(names, tupleize_cols=False), axis=1)
        case "polars":
            return frame.rename(dict(zip(frame.columns, names, strict=True)))
    return frame.rename_columns(names)


def _column(cells: NDArray[Any], library: str) -> Any:
    if cells.dtype != object:
        return np.array(cells)
    if {*map(type, cells)} in ({str}, {int}, {float}, {bool}):
        return cells.tolist()
    return cells if library == "pandas" else [*map(str, cells)]


def _categorical(labels: list[Any], codes: NDArray[Any], library: str) -> Any:
    """From codes, which Narwhals cannot do."""
    match library:
        case "pandas":
            import pandas as pd

            return pd.Categorical.from_codes(codes, pd.Index(labels, tupleize_cols=False))
        case "polars":
            import polars as pl

            return pl.Series(labels, dtype=pl.Enum(labels) if type(labels[0]) is str else None).gather(codes)
    import pyarrow as pa

    return pa.DictionaryArray.from_arrays(codes, labels)


def storable(name: Any, labels: Sequence[Any], library: str) -> list[Any]:
    """Labels as they are if a column can hold them, or else as text. A null would read as unobserved."""
    if library == "pandas":
        import pandas as pd

        stored = [str(label) if pd.isna(label) is True else label for label in labels]
    elif {*map(type, labels)} in ({str}, {int}, {float}, {bool}) and all(each == each for each in labels):
        stored = list(labels)
    else:
        stored = [*map(str, labels)]
    if len(set(stored)) < len(stored):
        raise ModelError(f"two labels of {name!r} are spelled alike, so a table could not tell them apart")
    return stored
