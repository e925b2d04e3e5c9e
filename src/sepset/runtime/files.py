"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from sepset.runtime.errors import FormatError

PathLike: TypeAlias = str | os.PathLike[str]


def cause_of(error: Exception) -> object:
    """An error's own words, without the number and the path that the system adds."""
    return getattr(error, "strerror", None) or error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a path to write in a folder of its own. Only a whole file then takes the place of `path`."""
    from tempfile import TemporaryDirectory

    target = Path(path).resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".sepset-") as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise FormatError(f"{path}: cannot be written: {cause_of(error)}") from None
