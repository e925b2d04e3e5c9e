"""No command writes over a file that it reads, or works for an output that it cannot write."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from sepset.formats import save
from sepset.formats.source import extension
from sepset.model.model import Model, as_structure
from sepset.runtime.errors import FormatError
from sepset.runtime.files import writable_status, write_error
from sepset.temporal.dynamic_model import DynamicModel

# Every other argument that is a path names an input.
_OUTPUTS = ("output", "plot")
_CONTENTS = {"model": "given tables", "cases": "cases"}


def refuse_unsafe_outputs(arguments: Mapping[str, Any]) -> None:
    """Refuse an output that cannot be written, or is an input under any name."""
    paths = [
        (name, Path(path))
        for name, value in arguments.items()
        for path in (value if isinstance(value, list) else [value])
        if isinstance(path, Path) or (name == "order" and path)
        if os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for a long order.
    ]
    cases, written = arguments.get("cases"), arguments.get("output")
    if cases and written and cases.is_dir() and written.resolve().is_relative_to(cases.resolve()):
        raise FormatError(f"{written}: is in the input folder, and would become a part of that table")
    for output in (path for name, path in paths if name in _OUTPUTS):
        for name, path in paths:
            if name not in _OUTPUTS and output.samefile(path):
                contents = _CONTENTS.get(name, "contents")
                raise FormatError(f"{output}: is the input too, and its {contents} would be lost")
    for output in filter(None, map(arguments.get, _OUTPUTS)):
        _require_writable(Path(output))


def _require_writable(path: Path) -> None:
    try:
        # Unless it is a pipe or a device, a draft is written beside it.
        if writable_status(path) is None or path.is_file():
            TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise write_error(path, error) from None


def rehearse_saving(model: Model | DynamicModel, output: Path) -> None:
    """Try saving the model to a temporary file, so that a bad output fails before a long fit."""
    if extension(output) == ".gr":
        raise FormatError(f"{output}: a PACE graph holds no tables, so the fit would be lost")
    try:
        with TemporaryDirectory(dir=output.parent) as folder, warnings.catch_warnings(action="ignore"):
            save(as_structure(model) if isinstance(model, Model) else model, Path(folder, output.name))
    except OSError as error:
        raise write_error(output, error) from None
    except FormatError as error:
        raise FormatError(str(error).replace(str(Path(folder, output.name)), str(output))) from None
