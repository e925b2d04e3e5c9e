"""Files: their text, and errors that say where in it they are."""

import os
import re
import warnings
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE, BOM_UTF32_LE
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from sepset.model.printing import printable
from sepset.runtime.errors import FormatError
from sepset.runtime.files import PathLike, cause_of
from sepset.runtime.memory import format_bytes

MOST_BYTES = 1_000_000_000
MOST_ENTRIES = 100_000_000
MOST_DEPTH = 100
_PIECE_BYTES = 1 << 20
# A file that declares UTF-8 and is not has been saved again, so that declaration says nothing.
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["'](?!utf)([\w.-]{1,40})""", re.IGNORECASE)


class Source(NamedTuple):
    """Text with Unix line ends, and the name of the file that it came from."""

    name: str
    text: str

    def error(self, position: int, cause: str) -> FormatError:
        """An error at a position in the text."""
        return self.error_on(self.text.count("\n", 0, min(position, len(self.text.rstrip()))) + 1, cause)

    def error_on(self, line: int, cause: str) -> FormatError:
        return FormatError(f"{self.name}, line {line}: {cause}")


def extension(path: PathLike) -> str:
    """The extension that names a file's format, in lower case."""
    return Path(Path(_name_of(path)).name.lower().removesuffix(".gz")).suffix


def _name_of(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FormatError(f"expected the path of a file, not a {type(path).__name__}")
    return printable(os.fspath(path))


def opener(name: str) -> Callable[..., IO[Any]]:
    """The function that opens a file of this name. `gzip` is imported only if it is needed."""
    return import_module("gzip").open if name.lower().endswith(".gz") else open


def read_source(path: PathLike, encoding: str | None = None) -> Source:
    """Read a text file, which is gzipped if its name says so."""
    name = _name_of(path)
    try:
        with opener(name)(path, "rb") as file:
            pieces = list(islice(iter(partial(file.read, MOST_BYTES // 100), b""), 101))
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"{name}: cannot be read: {cause_of(error)}") from None
    if len(pieces) > 100:
        raise FormatError(f"{name}: is larger than the limit of {format_bytes(MOST_BYTES)}")
    data = b"".join(pieces)
    encoding = _detected(data, name) if encoding is None else _checked(encoding, name)
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise not_text(name, encoding) from None
    return Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def encoding_of(path: Path, encoding: str | None = None) -> str:
    """The encoding of a file too large to hold: as given, or from its first lines that are not ASCII."""
    with path.open("rb") as file:
        while not encoding and (piece := file.read(_PIECE_BYTES)):
            if not piece.isascii():
                return _detected(piece + file.readline(), _name_of(path))
    return "utf_8" if encoding is None else _checked(encoding, _name_of(path))


def not_text(name: object, encoding: object) -> FormatError:
    """The error for bytes that do not fit their encoding."""
    return FormatError(f"{name}: is not text in {encoding}; name its encoding with encoding=")


def _detected(data: bytes, name: str) -> str:
    """What a byte-order mark says, else UTF-8 if it is valid, else what XML declares, else Windows-1252."""
    if data.startswith((BOM_UTF32_LE, BOM_UTF32_BE)):  # The first begins as UTF-16's does.
        return "utf_32"
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return "utf_16"
    with suppress(UnicodeError):
        if not data.isascii():
            data.decode()
        return "utf_8"
    if declared := _XML_ENCODING.match(data):
        # As on the web, what is declared as Latin-1 is Windows-1252, which has letters for its control codes.
        return _checked(re.sub(r"(?i)^(iso-8859-1|latin-?1)$", "cp1252", declared[1].decode()), name)
    advice = "if letters look wrong, name its encoding with encoding="
    warnings.warn(f"{name}: is not UTF-8, so Windows-1252 was assumed; {advice}", stacklevel=4)
    return "cp1252"


def _checked(encoding: str, name: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise FormatError(
            f"{name}: {encoding!r} is not the name of an encoding, such as 'utf-8', 'cp1250' or 'gbk'; "
            "give one with encoding="
        ) from None
    return encoding
