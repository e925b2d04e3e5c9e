"""A file's text, and errors that say where in it they are."""

import gzip
import math
import os
import zlib
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

from sepset.model.printing import printable
from sepset.runtime.errors import FormatError
from sepset.runtime.memory import format_bytes

PathLike: TypeAlias = str | os.PathLike[str]

MOST_BYTES = 1_000_000_000
MOST_ENTRIES = 100_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Source(NamedTuple):
    """Text with Unix line ends, and the name of the file that it came from."""

    name: str
    text: str

    def error(self, position: int, cause: str) -> FormatError:
        """An error at a position in the text."""
        line = self.text.count("\n", 0, min(position, len(self.text.rstrip()))) + 1
        return FormatError(f"{self.name}, line {line}: {cause}")


def extension(path: PathLike) -> str:
    """The extension that names a file's format, in lower case."""
    return Path(Path(_name_of(path)).name.lower().removesuffix(".gz")).suffix


def _name_of(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FormatError(f"expected the path of a file, not a {type(path).__name__}")
    return printable(os.fspath(path))


def read_source(path: PathLike) -> Source:
    """Read a text file, which is gzipped if its name says so."""
    import charset_normalizer

    name = _name_of(path)
    try:
        with gzip.open(path) if name.lower().endswith(".gz") else Path(path).open("rb") as file:
            pieces = list(islice(iter(partial(file.read, MOST_BYTES // 100), b""), 101))
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(pieces) > 100:
        raise FormatError(f"{name}: is larger than the limit of {format_bytes(MOST_BYTES)}")
    # Of the encodings that fit, UTF-8 wins however odd the text looks: other bytes rarely fit it by chance.
    fits = charset_normalizer.from_bytes(
        b"".join(pieces), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    decoded = min(fits, key=lambda fit: _ENCODINGS.index(fit.encoding), default=None)
    if decoded is None:
        raise FormatError(f"{name}: is not text in UTF-8, UTF-16 or Windows-1252")
    return Source(name, str(decoded).replace("\r\n", "\n").replace("\r", "\n"))
