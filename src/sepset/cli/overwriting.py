"""No command writes over a file that it reads, or works for an output that it cannot write."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from sepset.runtime.errors import FormatError
from sepset.runtime.files import writable_status, write_error

# Every other argument that is a path names an input.
_OUTPUTS = ("output", "plot")
_CONTENTS = {"model": "given tables", "cases": "cases"}


def refuse_unsafe_outputs(command: Callable[..., Any]) -> Callable[..., Any]:
    """A command that first refuses an output that cannot be written, or is an input under any name."""

    @wraps(command)
    def run(**arguments: Any) -> Any:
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
        return command(**arguments)

    return run


def _require_writable(path: Path) -> None:
    try:
        # Unless it is a pipe or a device, a draft is written beside it.
        if writable_status(path) is None or path.is_file():
            TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise write_error(path, error) from None
