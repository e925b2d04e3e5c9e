"""The format of the UAI inference competitions: models, and evidence in its three forms.

Evidence of 2008 is a count, and then a `variable state` pair on each line. That of 2010 is a count of
samples, and then a line `count variable state ...` for each. That of 2014 is one such line alone.
"""

import math
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal

import numpy as np

from sepset.formats.models.tokens import Tokens
from sepset.formats.models.validation import UNCLEAR_PARENT_ORDER
from sepset.formats.models.writing import number_text, numbered_factors
from sepset.formats.numbers import parse_weights
from sepset.formats.source import Source
from sepset.model.model import Model, assemble, scopes_of
from sepset.model.tables import Tables
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError

# aGrUM ends each scope's line with the child's name as a comment.
_NAMED_SCOPE = re.compile(r"^[ \t]*\d+(?:[ \t]+\d+)+[ \t]*#", re.MULTILINE)
_ADVICE = (
    "Convert the model with from_pgmpy or from_pyagrum instead, or take the tables as written with "
    "parent_order='standard'"
)


def read_uai(source: Source, parent_order: str | None) -> Model:
    """Tables are taken as written, since a BAYES file does not promise that its rows sum to 1."""
    tokens = Tokens(source)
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
    tables = _read_tables(
        tokens, [math.prod(cardinalities[variable] for variable in scope) for scope in scopes]
    )
    if kind == "BAYES" and parent_order is None:
        _refuse_unclear_parent_order(source, scopes, cardinalities)
        _refuse_child_slowest(source, scopes, cardinalities, tables)
    if kind == "MARKOV" and parent_order != "standard":
        _refuse_unclear_axes(source, scopes)
    if kind == "BAYES" and parent_order == "reversed":
        scopes = [scope[-2::-1] + scope[-1:] for scope in scopes]
    if tokens.at < len(tokens.words):
        _refuse_spare_entries(tokens, tables)
        warnings.warn(str(tokens.error("ignored what follows the last table", tokens.at)), stacklevel=3)
    return assemble(variables, Tables.pack(scopes, tables))


def _read_scope(tokens: Tokens, number: int, variable_count: int) -> list[int]:
    what = f"the scope of factor {number}"
    scope = tokens.integers(tokens.integer(what), what, high=variable_count - 1)
    if len(set(scope)) < len(scope):
        raise tokens.error(f"{what} has a variable twice")
    return scope


def _read_tables(tokens: Tokens, sizes: list[int]) -> list[Floats]:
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


def _refuse_spare_entries(tokens: Tokens, tables: list[Floats]) -> None:
    """Numbers that run on from the last table mean that an entry is doubled, and the later ones shifted."""
    text, size = tokens.source.text, tables[-1].size if tables else 1
    first, last, spare = map(tokens.position, (tokens.at - size, tokens.at - 1, tokens.at))
    line = text[spare:].partition("\n")[0].split()
    line_ends = text.count("\n", last, spare)
    # Solvers append evidence and queries, each a count and then that many variables or pairs.
    is_list = all(map(str.isdecimal, line)) and line[0] in (str(len(line) - 1), f"{(len(line) - 1) / 2:g}")
    is_next_row = line_ends == 1 and "\n" in text[first:last] and not is_list
    if (line_ends == 0 or is_next_row) and not parse_weights(line[:1])[1]:
        raise tokens.error(
            f"more numbers follow the {size:,} of the last table, so a table has an entry too many", tokens.at
        )


def _refuse_unclear_parent_order(source: Source, scopes: list[list[int]], cardinalities: list[int]) -> None:
    has_several_parents = any(sum(cardinalities[parent] > 1 for parent in scope[:-1]) > 1 for scope in scopes)
    if has_several_parents and "#" in source.text:
        named = list(_NAMED_SCOPE.finditer(source.text))
        if len(named) >= len(scopes):
            raise source.error(named[0].start(), f"a comment after every scope {UNCLEAR_PARENT_ORDER}")


def _refuse_child_slowest(
    source: Source, scopes: list[list[int]], cardinalities: list[int], tables: list[Floats]
) -> None:
    @np.errstate(over="ignore")
    def has_distributions(order: Literal["C", "F"]) -> bool:
        return all(
            scope
            and np.allclose(table.reshape(-1, cardinalities[scope[-1]], order=order).sum(1), 1, atol=1e-3)
            for scope, table in zip(scopes, tables, strict=True)
        )

    if has_distributions("F") and not has_distributions("C"):
        raise source.error(
            0, f"the rows sum to 1 only with the child changing slowest, as pgmpy writes them. {_ADVICE}"
        )


def _refuse_unclear_axes(source: Source, scopes: list[list[int]]) -> None:
    if (mark := source.text.find("# nbr Factors")) >= 0 and any(len(scope) > 1 for scope in scopes):
        raise source.error(
            mark, f"aGrUM wrote this file, and its MARKOV scopes do not give its tables' axes. {_ADVICE}"
        )


def read_uai_evidence(source: Source, model: Model) -> dict[Name, Label]:
    """A count and that many pairs of variable and state, perhaps after a count of samples."""
    variables, _ = scopes_of(model)
    tokens = Tokens(source)
    count = tokens.integer("the number of findings")
    lines = [line.split() for line in tokens.source.text.split("\n") if line.strip()]
    if all(len(line) == 2 for line in lines):
        raise tokens.error("the file has pairs of variable and state, but no count of them before the first")
    is_sample = [line[0] == str(len(line) // 2) and len(line) % 2 == 1 for line in lines[1:]]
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
        if count > 0 or (len(tokens.words) - tokens.at) % 2:
            raise leftover
        warnings.warn(f"{leftover}, and was ignored", stacklevel=3)
    return {
        variables.names[variable]: variables.labels[variable].values[state]
        for variable, state in states.items()
    }


def read_uai_query(source: Source, model: Model) -> list[Name]:
    """A count, and that many variables."""
    variables, tokens = scopes_of(model).variables, Tokens(source)
    positions = tokens.integers(
        tokens.integer("the number of variables"), "the variables", high=len(variables) - 1
    )
    if tokens.at < len(tokens.words) or len(set(positions)) < len(positions):
        raise tokens.error(f"expected just {len(positions)} different variables")
    return list(variables.named(positions))


def write_uai(model: Model) -> Iterator[str]:
    """In the standard order, with the last variable of each scope changing fastest."""
    factors = numbered_factors(model, "UAI", range(len(model.variables)))
    counts = " ".join(str(len(labels)) for labels in model.variables.values())
    yield f"{'BAYES' if model.is_bayesian else 'MARKOV'}\n{len(model.variables)}\n{counts}\n{len(factors)}\n"
    for scope, _ in factors:
        yield " ".join(map(str, [len(scope), *scope])) + "\n"
    for _, table in factors:
        yield f"\n{table.size}\n{number_text(table)}\n"
