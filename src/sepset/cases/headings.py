"""Match the headings of a table of cases to a model's variables."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from sepset.model.variables import Name, Variables
from sepset.runtime.errors import EvidenceError, UnknownNameError, listing
from sepset.runtime.properties import cached_property

ADVICE = "map a column with columns=, or carry it through with ignore="

# Names are close by similarity ratio, by a substring of this length, or by a common prefix of this length.
_CLOSE_RATIO, _SHORTEST_PART, _SHARED_START = 0.7, 3, 4
# Punctuation that only parts words or ends a heading. Any other, as in CD4+, t-1 or age<65, has a meaning.
_SPACING = re.compile(
    r"""
    [_\ufeff\u200b]
    | (?<=[^\W\d_]) \s* [-\u2010\u2011'\u2019] \s* (?=[^\W\d_])
    | (?<=[^\W\d_]{2}) (?<!lag) (?<!time) [-\u2010\u2011] (?=\d)   # As in IL-6.
    | (?<=[^\W\d_]) \.
    | \. (?=[^\W\d_])
    | [?:] \s* $
    | ^\#\s              # As NumPy writes a header.
    | ^'(?=[-+=@])       # As text that looks like a formula is saved.
    """,
    re.VERBOSE,
)
_NUMBER_AND_HYPHEN = re.compile(r"\b(\d+)[-\u2010\u2011](?=[^\W\d_]{2})")  # As in 5-HT, but not CD4-CD8.
_PLUS_BEFORE_DIGIT = re.compile(r"\+(?=\d)")
_BRACKETED_WORDS = re.compile(r"\(([\w\s]+)\)|\[([\w\s]+)\]")
_SPACE_NOT_BETWEEN_DIGITS = re.compile(r"(?<!\d) | (?!\d)")


@lru_cache(1 << 14, typed=True)
def folded(name: Hashable) -> str:
    """A name without the differences that cannot change its meaning.

    >>> folded("X-ray?"), folded("Age (years)"), folded("CD4-"), folded("q1_1")
    ('xray', 'ageyears', 'cd4-', 'q1 1')
    """
    text = _BRACKETED_WORDS.sub(r" \1\2 ", normalize("NFC", str(name)).casefold())
    text = _NUMBER_AND_HYPHEN.sub(r"\1 ", text)
    return _SPACE_NOT_BETWEEN_DIGITS.sub("", " ".join(_SPACING.sub(" ", text).split()))


def column_named(name: Any, names: Sequence[Any]) -> Any:
    """The one column that has a name, or failing that, has it after folding."""
    fits = [own for own in names if own == name] or [own for own in names if folded(own) == folded(name)]
    if len(fits) != 1:
        fault = "more than one" if fits else "no"
        raise EvidenceError(f"the table has {fault} column {name!r}; its columns are {listing(names)}")
    return fits[0]


def words_of(name: object) -> list[str]:
    """The words and numbers in a name, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())


def close_names(heading: Any, names: Mapping[str, int]) -> list[int]:
    """The variables that a heading may have been meant for. `names` has each one's words, run together."""
    own = "".join(words := words_of(heading))
    # A slip rarely changes both ends of a name, and comparing with thousands of names is slow.
    alike = get_close_matches(
        own, [name for name in names if name[:1] == own[:1] or name[-1:] == own[-1:]], cutoff=_CLOSE_RATIO
    )
    return [
        variable
        for name, variable in names.items()
        if name in alike
        or name in words
        or (min(len(name), len(own)) >= _SHORTEST_PART and (name in own or own in name))
        or (len(own) >= _SHARED_START and name.startswith(own[:_SHARED_START]))
    ]


class HeadingMatcher:
    """Finds the variable that a heading stands for. `columns` and `ignore` overrule the heading."""

    def __init__(
        self, variables: Variables, columns: Mapping[Any, Name] | None, ignore: Iterable[Any] | None
    ) -> None:
        self.variables = variables
        try:
            self.mapped = {column: variables.position(name) for column, name in (columns or {}).items()}
        except UnknownNameError as error:
            raise EvidenceError(f"in the mapping of columns, {error}") from None
        self.ignored = {ignore} if isinstance(ignore, str) else set(() if ignore is None else ignore)

    def candidates(self, heading: Any) -> list[int]:
        """The variables that fit a heading best."""
        if heading in self.ignored:
            return []
        if heading in self.mapped:
            return [self.mapped[heading]]
        if heading in self.variables:
            return [self.variables.position(heading)]
        by_text, by_folded = self._spellings
        name = folded(heading)
        return by_text.get(str(heading).strip()) or (by_folded.get(name, []) if name else [])

    def match(self, names: Sequence[Any], taken: Iterable[int]) -> dict[int, int]:
        """The variable of each column that has one, other than the columns `taken` for other roles."""
        if missing := [column for column in (*self.mapped, *self.ignored) if column not in names]:
            raise EvidenceError(f"the table has no column {missing[0]!r}; its columns are {listing(names)}")
        column_of: dict[int, int] = {}
        for column in sorted(set(range(len(names))).difference(taken)):
            name, fits = names[column], self.candidates(names[column])
            if len(fits) > 1:
                raise EvidenceError(
                    f"the column {name!r} could be any of {listing(self.variables.named(fits))}; {ADVICE}"
                )
            if fits and (earlier := column_of.setdefault(fits[0], column)) != column:
                raise EvidenceError(
                    f"the columns {names[earlier]!r} and {name!r} both stand for "
                    f"{self.variables.names[fits[0]]!r}; {ADVICE}"
                )
        return {column: variable for variable, column in column_of.items()}

    @cached_property
    def _spellings(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        by_text, by_folded = defaultdict(list), defaultdict(list)
        for position, name in enumerate(self.variables):
            by_text[str(name)].append(position)
            by_folded[folded(name)].append(position)
        # Beside day+1, the hyphen of day-1 is a sign, and day1 could be either.
        for text, positions in by_text.items():
            if _PLUS_BEFORE_DIGIT.search(text):
                by_folded.get(folded(_PLUS_BEFORE_DIGIT.sub(" ", text)), []).extend(positions)
        return by_text, by_folded
