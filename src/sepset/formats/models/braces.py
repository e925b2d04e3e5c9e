"""What the brace languages share: comments, strings, words, and nested blocks of `key = value;`."""

import re
from functools import partial
from typing import NamedTuple

from sepset.formats.models.validation import Fault
from sepset.formats.source import MOST_DEPTH, Source
from sepset.runtime.errors import FormatError

C_COMMENTS = r"//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
# A string that has escapes and may run over lines.
STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'

_HEAD = re.compile(rf'[\s;]*+((?:[^={{}};"]++|{STRING})*+)([={{}}])')
# aGrUM leaves intervals such as `[0.5;1.5[` unquoted.
_VALUE = re.compile(rf'((?:[^{{}};"\[]++|\[(?:[-+.\deE]++;[-+.\deE]++[\[\]])?|{STRING})*+)([;{{])')
_STRING_OR_KEY = re.compile(rf"{STRING}|\b(\w++)\s*+=(?!=)")
_ITEM = re.compile(rf'({STRING})|([^\s,()"]++)')
_ESCAPE = re.compile(r'\\(["\\])')
_TEXT_ESCAPE = re.compile(r'\\(?:(["\\n])|\n[ \t]*)')
_ESCAPED = {"n": "\n"}
# Netica writes text beyond ASCII as UTF-16, with an escape for each byte that does not print.
_UTF_16 = r'"\FF\FE'
_BYTE_ESCAPE = re.compile(r"\\(?:\n[ \t]*|([0-9A-F]{2})|(.))")
_CONTROLS = dict(zip("abtnvfr", "\a\b\t\n\v\f\r", strict=True))
# Other keys may be repeated, since nothing depends on them.
_TABLE_KEYS = ("states", "parents", "data", "probs", "functable", "kind", "levels", "evidence")


class Scanner:
    """A place in a text whose comments are blanked out, so that every position is still the file's."""

    def __init__(self, source: Source, comments: str, protected: str = STRING) -> None:
        self.source, self.text, self.at = source, source.text, 0
        if re.search(comments, source.text):
            pattern = re.compile(f"({protected})|{comments}", re.IGNORECASE)
            self.text = pattern.sub(lambda found: found[1] or " " * len(found[0]), source.text)

    def accept(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match `pattern` at the current position, and advance past any match."""
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def fault(self, position: int) -> Fault:
        """Makes errors at a position."""
        return partial(self.source.error, position)

    def unexpected(self, expected: str) -> FormatError:
        """The error for finding something other than `expected` at the current position."""
        rest = self.text[self.at :].lstrip("; \t\n")
        met = repr(rest.split("\n", 1)[0][:60]) if "}" in rest else "the end of the file"
        return self.source.error(len(self.text) - len(rest), f"expected {expected}, but met {met}")


class Block(NamedTuple):
    """`header { ... }`. Keys are in lower case, and a value is its span in the scanner's text."""

    header: str
    scanner: Scanner
    position: int
    spans: dict[str, tuple[int, int]]
    blocks: list["Block"]

    def fault(self, cause: str) -> FormatError:
        """An error at the header."""
        return self.scanner.source.error(self.position, cause)

    def text(self, key: str) -> str:
        """The text of a key's value, or "" if the key is absent."""
        return self.scanner.text[slice(*self.spans.get(key, (0, 0)))].strip()

    def items(self, key: str) -> list[str]:
        """The words and strings of a value, however they are bracketed."""
        return items_of(self.text(key))

    def string(self, key: str) -> str:
        """A value that is free text. A backslash at the end of a line joins it to the next."""
        if not (text := self.text(key)).startswith('"'):
            return text
        if text.startswith(_UTF_16):
            return "".join(items_of(text))
        parts = (string[1:-1] for string, _ in _ITEM.findall(text))
        return _TEXT_ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1] or ""), "".join(parts))


def quoted(text: str) -> str:
    """Quote and escape `text`, so that `Block.string` reads it back."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def quoted_in_ascii(text: str) -> str:
    """Text in quotes, with Netica's escapes for characters that are not ASCII."""
    if text.isascii():
        return quoted(text)
    letters = map(chr, text.encode("utf-16-le"))
    escaped = (each if each.isascii() and each.isalnum() else f"\\{ord(each):02X}" for each in letters)
    return f'{_UTF_16}{"".join(escaped)}"'


def items_of(text: str) -> list[str]:
    """Words and strings, without the brackets and commas between them."""
    if '"' in text:
        return [bare or _unquoted(string) for string, bare in _ITEM.findall(text)]
    return text.replace("(", " ").replace(")", " ").replace(",", " ").split()


def _unquoted(string: str) -> str:
    if not string.startswith(_UTF_16):
        return _ESCAPE.sub(r"\1", string[1:-1])
    text = _BYTE_ESCAPE.sub(
        lambda found: chr(int(found[1], 16)) if found[1] else _CONTROLS.get(found[2], found[2] or ""),
        string[1:-1],
    )
    return text.encode("latin-1", "replace").decode("utf-16", "replace")


def _is_table_key(word: str) -> bool:
    return word.lower() in _TABLE_KEYS


def read_blocks(scanner: Scanner) -> list[Block]:
    """The outermost blocks of a file."""
    open_blocks = [Block("", scanner, 0, {}, [])]
    while found := scanner.accept(_HEAD):
        head, mark, block = found[1].strip(), found[2], open_blocks[-1]
        if mark == "=":
            if len(head.split()) != 1 or len(open_blocks) == 1:
                raise scanner.source.error(found.start(1), f"cannot read {head[:60]!r}")
            if not (value := scanner.accept(_VALUE)):
                raise scanner.unexpected(f"a value for {head[:40]!r} that ends in ';'")
            if "=" in value[1] and any(map(_is_table_key, _STRING_OR_KEY.findall(value[1]))):
                raise scanner.source.error(found.start(1), f"the value of {head[:40]!r} lacks its ';'")
            if value[2] == "{":  # A block as a value, such as a font, bears on nothing.
                open_blocks.append(Block(head, scanner, found.start(1), {}, []))
            elif block.spans.setdefault(head.lower(), value.span(1)) != value.span(1) and _is_table_key(head):
                raise scanner.source.error(found.start(1), f"{head!r} is given twice")
        elif mark == "{":
            open_blocks.append(Block(head, scanner, found.start(1), {}, []))
            block.blocks.append(open_blocks[-1])
        elif head or len(open_blocks) == 1:
            raise scanner.source.error(found.start(1), f"cannot read {(head or mark)[:60]!r}")
        else:
            open_blocks.pop()
        if len(open_blocks) > MOST_DEPTH:
            raise scanner.source.error(
                scanner.at, f"blocks are nested more than the limit of {MOST_DEPTH} deep"
            )
    if len(open_blocks) > 1 or scanner.text[scanner.at :].strip("; \t\n\x1a"):
        raise scanner.unexpected("'key = value;', a block, or '}'")
    return open_blocks[0].blocks
