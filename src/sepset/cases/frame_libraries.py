"""What differs between pandas, Polars, PyArrow and NumPy. Narwhals is imported on use."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from sepset.model.frames import Coded, library_of, renamed
from sepset.model.notation import is_null
from sepset.runtime.arrays import Floats

# Up to this many cells of a Polars series are quicker to read one by one than to gather.
_FEW_VALUES = 100


def columns_of(frame: Any) -> Iterable[tuple[Any, Any]]:
    """Each heading with its cells. Headings need not be distinct."""
    match library_of(frame):
        case "pandas":
            return list(frame.items())
        case "polars":
            return zip(frame.columns, frame, strict=True)
    return zip(frame.column_names, frame.columns, strict=True)


def index_of(given: Any) -> Any:
    """The index of a pandas frame or series, and otherwise None."""
    return given.index if hasattr(given, "iloc") else None


def series_of(cells: Any) -> Any:
    """A column as a Narwhals series, or None if it is not of a library or may hold any object."""
    match _library_of_column(cells):
        case "pandas" if cells.dtype != object:
            native = cells.rename(None)
        case "polars":
            native = cells.alias("")  # Polars would take a name like ^id$ for a pattern.
        case "pyarrow":
            import pyarrow as pa

            native = pa.chunked_array(cells)
        case _:
            return None
    import narwhals as nw

    return nw.from_native(native, series_only=True)


def encode(cells: Any) -> Coded:
    """A column's distinct values and each cell's position among them. Narwhals has no quick way to this."""
    match _library_of_column(cells):
        case "pandas":
            return _encode_pandas(cells)
        case "polars":
            return _encode_polars(cells)
        case "pyarrow":
            return _encode_arrow(cells)
    if not isinstance(cells, np.ndarray) or cells.dtype == object:
        return _encode_list(cells.tolist() if isinstance(cells, np.ndarray) else cells)
    values, codes = np.unique(np.ma.getdata(cells), return_inverse=True)
    codes[np.ma.getmaskarray(cells)] = -1
    return _keeping_precision(values.tolist(), values.dtype == np.float32), codes


def categories_of(cells: Any) -> list[Any] | None:
    """The labels that a categorical column declares, in order. Only an Enum of Polars has an order."""
    match _library_of_column(cells):
        case "pandas" if hasattr(cells.dtype, "categories"):
            return list(cells.dtype.categories.tolist())
        case "polars" if type(cells.dtype).__name__ == "Enum":
            return list(cells.dtype.categories)
        case "polars" if type(cells.dtype).__name__ == "Categorical":
            return sorted(encode(cells)[0])
        case "pyarrow" if hasattr(cells.type, "index_type"):
            return list(encode(cells)[0])
    return None


def with_results(
    frame: Any, carried: Sequence[tuple[int, Any]], results: Mapping[str, Floats | Coded]
) -> Any:
    """A frame of the `carried` columns, renamed, then `results`: labels, or numbers with NaN for empty."""
    import narwhals as nw

    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(frame, arrow.RecordBatch):
        table = with_results(arrow.table(frame), carried, results)  # Narwhals takes only tables.
        return arrow.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
    backend, index = library_of(frame), index_of(frame)
    given = nw.from_native(renamed(frame, [f"given {at}" for at in range(frame.shape[1])]), eager_only=True)
    parts = [given[:, [column for column, _ in carried]]] if carried else []
    # Narwhals needs names that are distinct, so the columns get theirs at the end.
    numbers = {str(at): own for at, own in enumerate(results.values()) if not isinstance(own, tuple)}
    parts.append(nw.from_dict(numbers, backend=backend))
    parts[-1] = parts[-1].select(nw.all().fill_nan(None)) if index is None else parts[-1]
    for at, own in enumerate(results.values()):
        if isinstance(own, tuple):  # A null takes the place after the last label.
            values, codes = own
            cells = [*values, None] if (codes < 0).any() else list(values)
            parts.append(
                nw.from_dict({str(at): cells}, backend=backend)[np.where(codes < 0, len(values), codes)]
            )
    joined = nw.concat(map(nw.maybe_reset_index, parts), how="horizontal")
    joined = joined[:, [*joined.columns[: len(carried)], *map(str, range(len(results)))]].to_native()
    joined = renamed(joined, [*(name for _, name in carried), *results])
    return joined if index is None else joined.set_axis(index)


def _library_of_column(cells: Any) -> str:
    if hasattr(cells, "iloc"):
        return "pandas"
    library = type(cells).__module__.partition(".")[0]
    return library if library in ("polars", "pyarrow") else ""


def _encode_pandas(cells: Any) -> Coded:
    codes, values = cells.factorize()
    if cells.dtype == object and not all(isinstance(value, str) for value in values):
        return _encode_list(cells)
    return _keeping_precision(values.tolist(), np.asarray(values).dtype == np.float32), codes.astype(np.int32)


def _encode_polars(cells: Any) -> Coded:
    import polars as pl

    cells = cells.alias("")  # Polars would take a name like ^id$ for a pattern.
    if cells.null_count() == len(cells):
        return [], np.full(len(cells), -1)
    if is_polars_text(cells):
        return encode_polars_texts([cells])[0]
    values = cells.unique(maintain_order=True).drop_nulls()
    codes = cells.replace_strict(values, range(len(values)), default=-1, return_dtype=pl.Int32)
    return _keeping_precision(values.to_list(), cells.dtype == pl.Float32), codes.to_numpy()


def is_polars_text(cells: Any) -> bool:
    """Whether a column is a Polars series of text or of categories."""
    return _library_of_column(cells) == "polars" and type(cells.dtype).__name__ in (
        "String",
        "Categorical",
        "Enum",
    )


def encode_polars_texts(columns: list[Any]) -> list[Coded]:
    """`encode` for several columns in one call to Polars, which has a fixed cost and uses all the cores."""
    import polars as pl

    frame = pl.DataFrame({str(at): cells for at, cells in enumerate(columns)})
    numbered = frame.select(
        (
            pl.col(name).cast(pl.String).cast(pl.Categorical(pl.Categories.random())).to_physical() + 1
        ).fill_null(0)
        for name in frame.columns
    )
    coded: list[Coded] = []
    for cells, ids in zip(frame, (own.to_numpy().astype(np.intp) for own in numbered), strict=True):
        firsts = np.full(ids.max(initial=0) + 1, -1)
        firsts[ids[::-1]] = np.arange(len(ids))[::-1]
        rows = np.sort(firsts[1:][firsts[1:] >= 0])
        positions = np.full(len(firsts), -1, np.int32)
        positions[ids[rows]] = np.arange(len(rows))
        values = (
            cells.gather(rows).to_list() if len(rows) > _FEW_VALUES else [*map(cells.item, rows.tolist())]
        )
        coded.append((values, positions[ids]))
    return coded


def _encode_arrow(cells: Any) -> Coded:
    import pyarrow as pa

    if cells.null_count == len(cells):
        return [], np.full(len(cells), -1)
    coded = cells.dictionary_encode()
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    values = _keeping_precision(coded.dictionary.to_pylist(), coded.dictionary.type == pa.float32())
    return values, coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()


def _encode_list(cells: Iterable[Any]) -> Coded:
    found: dict[tuple[type, Any], int] = {}  # With their types, since True and 1 would be one value.
    codes = np.array([found.setdefault((type(cell), cell), len(found)) for cell in cells], np.intp)
    is_kept = np.array([not is_null(cell) for _, cell in found], np.bool_)
    positions = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    return [cell for _, cell in compress(found, is_kept)], positions[codes]


def _keeping_precision(values: list[Any], is_single: bool) -> list[Any]:
    return list(np.array(values, np.float32)) if is_single else values
