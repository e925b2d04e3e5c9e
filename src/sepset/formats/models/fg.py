"""libDAI's factor graphs. Variables are named by their numbers, which may have gaps."""

import math
from collections.abc import Iterator

import numpy as np

from sepset.formats.models.tokens import Tokens
from sepset.formats.models.writing import numbered_factors
from sepset.formats.numbers import parse_weights
from sepset.formats.source import MOST_ENTRIES, Source
from sepset.model.model import Model, assemble
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError


def read_fg(source: Source) -> Model:
    """Tables are taken as written. The first variable changes fastest, and entries not listed are 0."""
    tokens, room = Tokens(source), MOST_ENTRIES
    cardinalities: dict[int, int] = {}
    scopes, tables = [], []
    for number in range(tokens.integer("the number of factors")):
        what = f"the variables of factor {number}"
        names = tokens.integers(tokens.integer(what, high=60), what, high=10**18 - 1)
        if len(set(names)) < len(names):
            raise tokens.error(f"factor {number} has a variable twice")
        shape = tokens.integers(len(names), f"the numbers of states in factor {number}", low=1)
        for name, count in zip(names, shape, strict=True):
            if cardinalities.setdefault(name, count) != count:
                raise tokens.error(
                    f"variable {name} has {count} states here, and {cardinalities[name]} before"
                )
        if (room := room - math.prod(shape)) < 0:
            raise tokens.error(f"the tables have more than the limit of {MOST_ENTRIES:,} entries")
        scopes.append(names)
        tables.append(_read_entries(tokens, number, math.prod(shape)).reshape(shape, order="F"))
    if tokens.at < len(tokens.words):
        raise tokens.error(f"more follows the {len(scopes)} factors that the file declares", tokens.at)
    try:
        variables = Variables.declare(dict(sorted(cardinalities.items())))
    except ModelError as error:
        raise tokens.error(str(error)) from None
    positions = [[variables.position(name) for name in names] for names in scopes]
    return assemble(variables, Tables.pack(positions, tables))


def _read_entries(tokens: Tokens, number: int, size: int) -> Floats:
    count = tokens.integer(f"the number of entries of factor {number}", high=size)
    words = tokens.take(2 * count, f"the end of factor {number}")
    first, table = tokens.at - len(words), np.zeros(size)
    values, fault = parse_weights(words[1::2])
    if fault:
        raise tokens.error(f"factor {number} {fault}", first + 2 * len(values) + 1)
    places: dict[int, None] = {}
    for at, word in enumerate(words[::2]):
        if not (word.isdecimal() and len(word) < 19 and int(word) < size) or int(word) in places:
            raise tokens.error(
                f"factor {number} has the index {word[:40]!r}, which is repeated or not below {size}",
                first + 2 * at,
            )
        places[int(word)] = None
    table[list(places)] = values
    return table


def write_fg(model: Model) -> Iterator[str]:
    """A variable that is in no factor gets one of ones, since there is no other way to declare it."""
    names = list(model.variables)
    keeps_names = all(type(name) is int and 0 <= name < 10**18 for name in names)
    factors = numbered_factors(model, "FG", names if keeps_names else range(len(names)))
    used = {number for scope, _ in factors for number in scope}
    for at, labels in enumerate(model.variables.values()):
        if (number := names[at] if keeps_names else at) not in used:
            factors.append(([number], np.ones(len(labels))))
    yield f"{len(factors)}\n"
    for scope, table in factors:
        entries = [f"{at} {value!r}\n" for at, value in enumerate(table.ravel(order="F").tolist()) if value]
        yield f"\n{len(scope)}\n{' '.join(map(str, scope))}\n"
        yield f"{' '.join(map(str, table.shape))}\n{len(entries)}\n"
        yield "".join(entries)
