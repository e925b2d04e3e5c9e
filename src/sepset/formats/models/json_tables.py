"""The tables of a JSON file straight to flat arrays, without a Python list for each row.

Nothing here describes a fault. Whatever is unusual is a `ValueError`, and is then read factor by factor.
"""

import math
import re
from functools import cache
from itertools import chain, count, pairwise, repeat
from typing import Any

import jiter
import numpy as np

from sepset.formats.models.json_values import values_of
from sepset.model.array_checks import first_invalid
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, Ints, starts_of

# A table that is the last key of its factor. Patterns that begin with fixed text are quickest to find.
_TABLE = re.compile(r'table"(?:(?<="table")|(?<="log_table"))[ \t\n]*:([^}]*)')
_KEYS = ({"scope", "table"}, {"scope", "log_table"})
_NUMBERS_AS_ZEROS = bytes.maketrans(b"123456789.eE+-nul", b"0" * 17)
_NO_BRACKETS = bytes.maketrans(b"[];", b"  ,")
_TABLES_AT_ONCE, _MOST_AXES = 500, 32


def split_tables(text: str) -> tuple[str, list[str]]:
    """The text with null in place of each table, and the text of each table."""
    pieces = _TABLE.split(text)
    return 'table":null'.join(pieces[::2]), pieces[1::2]


def flat_tables(variables: Variables, entries: list[Any], texts: list[str]) -> Tables:
    """The factors of a file whose tables were split from it."""
    _require(len(entries) == len(texts) and set(map(type, entries)) == {dict})
    _require(all(set(keys) - {"comment"} in _KEYS for keys in set(map(tuple, entries))))
    named, is_log = [entry["scope"] for entry in entries], np.array(["log_table" in each for each in entries])
    _require(set(map(type, named)) == {list})
    scopes = _positions(variables, list(chain.from_iterable(named)))
    arities = np.fromiter(map(len, named), np.int64)
    members = np.sort(np.repeat(np.arange(len(named)) * len(variables), arities) + scopes)
    _require(arities.max() <= _MOST_AXES and (members[1:] != members[:-1]).all())

    scope_starts, lengths = starts_of(arities), tuple(variables.cardinalities[scopes].tolist())
    shapes = [lengths[start:end] for start, end in pairwise(scope_starts.tolist())]
    counts = list(map(math.prod, shapes))
    _require(sum(counts) <= sum(map(len, texts)))
    sizes, nestings = np.array(counts, np.int64), list(map(cache(_nested_zeros), shapes))
    blocks = [slice(start, start + _TABLES_AT_ONCE) for start in range(0, len(texts), _TABLES_AT_ONCE)]
    values = np.concatenate([_numbers(texts[block], nestings[block]) for block in blocks])
    in_logs = np.repeat(is_log, sizes)
    _require(max(first_invalid(values[in_logs], True), first_invalid(values[~in_logs], False)) < 0)
    return Tables(scope_starts, scopes, starts_of(sizes)[:-1], sizes, is_log, values)


def _positions(variables: Variables, names: list[Any]) -> Ints:
    if set(map(type, names)) != {str}:
        return np.fromiter(map(variables.position, values_of(names)), np.int64)
    found = np.fromiter(map(dict(zip(variables, count())).get, names, repeat(-1)), np.int64)
    _require(found.min() >= 0)
    return found


def _nested_zeros(shape: tuple[int, ...]) -> bytes:
    return b"[%b]" % b",".join([_nested_zeros(shape[1:])] * shape[0]) if shape else b"0"


def _numbers(texts: list[str], nestings: list[bytes]) -> Floats:
    """The entries of some tables. With 0 for each number, a table's text shows whether its shape is right."""
    text = ";".join(texts).encode()
    marks = np.frombuffer(text.translate(_NUMBERS_AS_ZEROS, b" \t\n"), np.uint8)
    is_kept = marks != ord("0")
    is_kept[1:] |= marks[1:] != marks[:-1]
    is_kept[:1] = True
    _require(marks[is_kept].tobytes() == b";".join(nestings))
    listed = b"[%b]" % text.translate(_NO_BRACKETS)
    # The standard library takes several times as long over numbers with all their digits.
    numbers = jiter.from_json(listed.replace(b"null", b"-Infinity") if b"n" in listed else listed)
    return np.fromiter(numbers, np.float64, len(numbers))


def _require(is_usual: object) -> None:
    if not is_usual:
        raise ValueError("these factors must be read one by one")
