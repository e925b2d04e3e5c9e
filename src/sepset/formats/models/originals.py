"""Names and text that a format cannot hold, kept in a node property that other programs ignore.

Each entry is keyed by what the file shows in its place. So an id or a title that someone has since changed
in an editor no longer matches, and their change stands.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote_plus, unquote_plus
from zlib import crc32

PROPERTY = "sepset"
_IN_PROPERTY = re.compile(rf'\s*"?\s*{PROPERTY}\s*=\s*"?([^"]*)')


def key_of(role: str, *shown: str) -> str:
    """The key for the original of a name, label, title or comment, or for the bounds of some labels."""
    return f"{role}.{crc32(repr(shown).encode('utf-8', 'surrogatepass')):08x}"


def encoded(originals: Mapping[str, str]) -> str:
    """Encode a mapping as `key:value` words, URL-quoted so that they are safe in every format."""
    return " ".join(f"{key}:{quote_plus(text)}" for key, text in originals.items())


def decoded(text: str) -> dict[str, str]:
    """The mapping that `encoded` turned into `text`."""
    return {key: unquote_plus(value) for key, _, value in (word.partition(":") for word in text.split())}


def in_properties(properties: Iterable[str]) -> str:
    """The encoded text, among the `key = value` properties of BIF or XMLBIF."""
    return " ".join(found[1] for found in map(_IN_PROPERTY.match, properties) if found)


def restored(originals: Mapping[str, str], role: str, shown: str) -> str:
    """The text that `shown` stands for."""
    return originals.get(key_of(role, shown), shown) if originals else shown


def differences(role: str, shown: Sequence[str], real: Sequence[str]) -> dict[str, str]:
    """The entries that `restored` needs."""
    return {key_of(role, one): other for one, other in zip(shown, real, strict=True) if one != other}
