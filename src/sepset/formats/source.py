"""Files: their text, and errors that say where in it they are."""

import codecs
import gzip
import math
import os
import re
import warnings
import zlib
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sepset.model.printing import printable
from sepset.runtime.errors import FormatError
from sepset.runtime.files import PathLike, cause_of
from sepset.runtime.memory import format_bytes

MOST_BYTES = 1_000_000_000
MOST_ENTRIES = 100_000_000
MOST_DEPTH = 100
_PIECE_BYTES = 1 << 20
_UNICODE = ["utf_8", "utf_16"]
_BEYOND_LATIN = re.compile(r"[^\x00-\xff]")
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
        """An error on a line."""
        return FormatError(f"{self.name}, line {line}: {cause}")


def extension(path: PathLike) -> str:
    """The extension that names a file's format, in lower case."""
    return Path(Path(_name_of(path)).name.lower().removesuffix(".gz")).suffix


def _name_of(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FormatError(f"expected the path of a file, not a {type(path).__name__}")
    return printable(os.fspath(path))


def read_source(path: PathLike, encoding: str | None = None) -> Source:
    """Read a text file, which is gzipped if its name says so."""
    name = _name_of(path)
    try:
        with gzip.open(path) if name.lower().endswith(".gz") else Path(path).open("rb") as file:
            pieces = list(islice(iter(partial(file.read, MOST_BYTES // 100), b""), 101))
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"{name}: cannot be read: {cause_of(error)}") from None
    if len(pieces) > 100:
        raise FormatError(f"{name}: is larger than the limit of {format_bytes(MOST_BYTES)}")
    text, _ = _decode(b"".join(pieces), name, encoding)
    return Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def encoding_of(path: Path, encoding: str | None = None) -> str:
    """The encoding of a file too large to hold: from its first lines that are not ASCII."""
    with path.open("rb") as file:
        while (piece := file.read(_PIECE_BYTES)) and piece.isascii() and b"\0" not in piece:
            pass
        piece += file.readline(_PIECE_BYTES)
        piece += file.read(
            len(piece) % 2 and file.peek(1)[:1] == b"\0"
        )  # The other half of a UTF-16 line end.
    return _decode(piece, _name_of(path), encoding)[1]


def _codec(encoding: str, name: str) -> str:
    """Python's own name for an encoding of text."""
    try:
        "".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise FormatError(
            f"{name}: {encoding!r} is not the name of an encoding, such as 'utf-8', 'cp1250' or 'gbk'"
        ) from None
    return codecs.lookup(encoding).name


def _decode(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """The text, and the encoding that gave it: Unicode, or else as given, as declared, or Windows-1252."""
    from charset_normalizer import from_bytes
    from charset_normalizer.utils import iana_name

    declared = _XML_ENCODING.match(data)
    stated = encoding if encoding is not None else declared and declared[1].decode()
    # As on the web, what is declared as Latin-1 is Windows-1252, which has letters for its control codes.
    legacy = iana_name(declared[1].decode() if declared else "latin_1", strict=False)
    candidates = _UNICODE + ["cp1252" if legacy == "latin_1" else legacy] * (encoding is None)
    fits = from_bytes(data, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False)
    # Of the encodings that fit, UTF-8 wins however odd the text looks: other bytes rarely fit it by chance.
    readings = [
        (str(fit), fit.encoding) for fit in sorted(fits, key=lambda fit: candidates.index(fit.encoding))[:1]
    ]
    given = encoding is not None and _codec(encoding, name)
    # Most bytes fit UTF-16, but any model or table that is in it has zeros.
    if given and (b"\0" in data or b"\0" not in ",".encode(given)):
        with suppress(UnicodeError):
            readings.insert(0, (data.decode(given), given))
    advice = "name its encoding with encoding="
    if not readings:
        raise FormatError(f"{name}: is not text in UTF-8, UTF-16 or {stated or 'Windows-1252'}; {advice}")
    # Unicode read in another encoding comes out longer, or in GBK loses its Latin letters. A short GBK text
    # that fits UTF-8 by chance does neither.
    text, chosen = min(
        readings, key=lambda reading: (len(reading[0]), _BEYOND_LATIN.search(reading[0]) is not None)
    )
    if not stated and chosen not in _UNICODE:
        warnings.warn(
            f"{name}: is not UTF-8, so Windows-1252 was assumed; if letters look wrong, {advice}",
            stacklevel=4,
        )
    return text, chosen
