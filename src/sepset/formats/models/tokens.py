"""Files that are plain lists of numbers, with `#` comments."""

import re
from itertools import islice

from sepset.formats.source import MOST_ENTRIES, Source
from sepset.runtime.errors import FormatError

_COMMENT = re.compile(r"#.*")
_TOKEN = re.compile(r"\S+")


class Tokens:
    """The words of a file, read in order."""

    def __init__(self, source: Source) -> None:
        self.source = source._replace(text=_COMMENT.sub("", source.text))
        self.words = self.source.text.split()
        self.at = 0

    def position(self, index: int) -> int:
        found = next(islice(_TOKEN.finditer(self.source.text), index, None), None)
        return found.start() if found else len(self.source.text)

    def error(self, cause: str, index: int | None = None) -> FormatError:
        return self.source.error(self.position(self.at - 1 if index is None else index), cause)

    def take(self, count: int, what: str) -> list[str]:
        if self.at + count > len(self.words):
            raise self.error(f"the file ends before {what}", len(self.words))
        self.at += count
        return self.words[self.at - count : self.at]

    def integers(self, count: int, what: str, low: int = 0, high: int = MOST_ENTRIES) -> list[int]:
        numbers = []
        for index, word in enumerate(self.take(count, what), self.at - count):
            number = int(word) if word.isdecimal() and len(word) < 19 else -1
            if not low <= number <= high:
                raise self.error(
                    f"{what}: expected a whole number from {low} to {high:,}, not {word[:40]!r}", index
                )
            numbers.append(number)
        return numbers

    def integer(self, what: str, high: int = MOST_ENTRIES) -> int:
        return self.integers(1, what, high=high)[0]
