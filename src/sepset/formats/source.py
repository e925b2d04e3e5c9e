"""Files: their text, and errors that say where in it they are."""

import gzip
import math
import os
import zlib
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sepset.model.printing import printable
from sepset.runtime.errors import FormatError
from sepset.runtime.files import PathLike, cause_of
from sepset.runtime.memory import format_bytes

MOST_BYTES = 1_000_000_000
MOST_ENTRIES = 100_000_000
MOST_DEPTH = 100
_PIECE_BYTES = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Source(NamedTuple):
    """Text with Unix line ends, and the name and encoding of the file that it came from."""

    name: str
    text: str
    encoding: str

    def error(self, position: int, cause: str) -> FormatError:
        """An error at a position in the text."""
        return self.error_on(self.text.count("\n", 0, min(position, len(self.text.rstrip()))) + 1, cause)

    def error_on(self, line: int, cause: str) -> FormatError:
        """An error on a line."""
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
    name = _name_of(path)
    try:
        with gzip.open(path) if name.lower().endswith(".gz") else Path(path).open("rb") as file:
            pieces = list(islice(iter(partial(file.read, MOST_BYTES // 100), b""), 101))
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"{name}: cannot be read: {cause_of(error)}") from None
    if len(pieces) > 100:
        raise FormatError(f"{name}: is larger than the limit of {format_bytes(MOST_BYTES)}")
    decoded = _decoded(b"".join(pieces), name)
    return Source(name, str(decoded).replace("\r\n", "\n").replace("\r", "\n"), decoded.encoding)


def encoding_of(path: Path) -> str:
    """The encoding of a file too large to hold, from its first lines that are not plain ASCII."""
    with path.open("rb") as file:
        while (piece := file.read(_PIECE_BYTES)) and piece.isascii():
            pass
        piece += file.readline(_PIECE_BYTES)
        piece += file.read(file.peek(1)[:1] == b"\0")  # The other half of a UTF-16 line end.
    return str(_decoded(piece, _name_of(path)).encoding)


def _decoded(text: bytes, name: str) -> Any:
    import charset_normalizer

    # Of the encodings that fit, UTF-8 wins however odd the text looks: other bytes rarely fit it by chance.
    fits = charset_normalizer.from_bytes(
        text, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not fits:
        raise FormatError(f"{name}: is not text in UTF-8, UTF-16 or Windows-1252")
    return min(fits, key=lambda fit: _ENCODINGS.index(fit.encoding))
