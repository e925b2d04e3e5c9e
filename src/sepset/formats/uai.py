"""The format of the UAI inference competitions: models, and evidence in its three forms."""

import math
import re
import warnings
from bisect import bisect_right
from itertools import islice

import numpy as np

from sepset.formats.numbers import parse_weights
from sepset.formats.source import MOST_ENTRIES, Source
from sepset.model.model import Model, arrays_of, assemble
from sepset.model.tables import Tables
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import FormatError, ModelError

_COMMENT = re.compile(r"#.*")
_TOKEN = re.compile(r"\S+")
# aGrUM ends each scope's line with the child's name as a comment.
_NAMED_SCOPE = re.compile(r"^[ \t]*\d+(?:[ \t]+\d+)+[ \t]*#", re.MULTILINE)


class _Tokens:
    """The words of a file, read in order."""

    def __init__(self, source: Source) -> None:
        self.source = Source(source.name, _COMMENT.sub("", source.text))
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

    def integer(self, what: str, low: int = 0, high: int = MOST_ENTRIES) -> int:
        return self.integers(1, what, low, high)[0]


def read_uai(source: Source, parents: str | None) -> Model:
    """Tables are taken as written, since a BAYES file does not promise that its rows sum to 1."""
    if parents not in (None, "standard", "reversed"):
        raise FormatError(f"uai_parents must be 'standard' or 'reversed', not {parents!r}")
    tokens = _Tokens(source)
    kind = tokens.take(1, "the word MARKOV or BAYES")[0].upper()
    if kind not in ("MARKOV", "BAYES"):
        raise tokens.error(f"expected MARKOV or BAYES, not {tokens.words[0][:40]!r}")
    cardinalities = tokens.integers(tokens.integer("the number of variables"), "the numbers of states", low=1)
    try:
        variables = Variables.numbered(np.array(cardinalities, np.int64))
    except ModelError as error:
        raise tokens.error(str(error)) from None
    scopes = [
        _read_scope(tokens, number, len(variables))
        for number in range(tokens.integer("the number of factors"))
    ]
    if kind == "BAYES" and parents is None:
        _refuse_unclear_parent_order(source, scopes, cardinalities)
    tables = _read_tables(
        tokens, [math.prod(cardinalities[variable] for variable in scope) for scope in scopes]
    )
    if kind == "BAYES" and parents == "reversed":
        scopes = [scope[-2::-1] + scope[-1:] for scope in scopes]
    if tokens.at < len(tokens.words):
        warnings.warn(str(tokens.error("ignored what follows the last table", tokens.at)), stacklevel=3)
    return assemble(variables, Tables.pack(scopes, tables, [False] * len(scopes)))


def _read_scope(tokens: _Tokens, number: int, variable_count: int) -> list[int]:
    what = f"the scope of factor {number}"
    scope = tokens.integers(tokens.integer(what), what, high=variable_count - 1)
    if len(set(scope)) < len(scope):
        raise tokens.error(f"{what} has a variable twice")
    return scope


def _read_tables(tokens: _Tokens, sizes: list[int]) -> list[Floats]:
    starts = []
    for number, size in enumerate(sizes):
        what = f"the table of factor {number}"
        if (declared := tokens.integer(what)) != size:
            raise tokens.error(f"{what} is said to have {declared:,} entries, but its scope gives {size:,}")
        starts.append(tokens.at)
        tokens.take(size, f"the end of {what}")
    first = starts[0] if starts else tokens.at
    values, fault = parse_weights(tokens.words[first : tokens.at])
    if fault:
        number = bisect_right(starts, first + len(values)) - 1
        raise tokens.error(f"the table of factor {number} {fault}", first + len(values))
    return [values[start - first :][:size] for start, size in zip(starts, sizes, strict=True)]


def _refuse_unclear_parent_order(source: Source, scopes: list[list[int]], cardinalities: list[int]) -> None:
    has_several_parents = any(sum(cardinalities[parent] > 1 for parent in scope[:-1]) > 1 for scope in scopes)
    if has_several_parents and "#" in source.text:
        named = list(_NAMED_SCOPE.finditer(source.text))
        if len(named) >= len(scopes):
            raise source.error(
                named[0].start(),
                "a comment after every scope suggests that aGrUM wrote this file, and aGrUM lays out "
                "parents in the reverse of the standard order. Choose with uai_parents='reversed' or "
                "'standard' (--uai-parents on the command line)",
            )


def read_uai_evidence(source: Source, model: Model) -> dict[Name, Label]:
    """A count and that many pairs of variable and state, perhaps after a count of samples."""
    variables, _ = arrays_of(model)
    tokens = _Tokens(source)
    count = tokens.integer("the number of findings")
    later_lines = [line.split() for line in tokens.source.text.strip().split("\n")[1:] if line.strip()]
    is_sample = [line[0] == str(len(line) // 2) and len(line) % 2 == 1 for line in later_lines]
    if count > 1 and len(is_sample) == count and all(is_sample):
        raise tokens.error(f"the file holds {count} samples of evidence, and only one can be used at a time")
    if count == 1 and len(tokens.words) % 2 == 0 and tokens.words[1] == str(len(tokens.words) // 2 - 1):
        count = tokens.integer("the number of findings")
    states: dict[int, int] = {}
    for number in range(1, count + 1):
        variable = tokens.integer(f"the variable of finding {number} of {count}", high=len(variables) - 1)
        state = tokens.integer(
            f"the state of variable {variable}", high=int(variables.cardinalities[variable]) - 1
        )
        if states.setdefault(variable, state) != state:
            raise tokens.error(
                f"variable {variable} is given both state {states[variable]} and state {state}"
            )
    if tokens.at < len(tokens.words):
        # Setting the count to 0 is how people switch a file off. Any other short count would lose findings.
        leftover = tokens.error(f"more follows the {count} findings that the file declares", tokens.at)
        if count > 0:
            raise leftover
        warnings.warn(f"{leftover}, and was ignored", stacklevel=3)
    return {
        variables.names[variable]: variables.labels[variable].values[state]
        for variable, state in states.items()
    }
