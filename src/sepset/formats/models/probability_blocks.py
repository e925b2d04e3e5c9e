"""What BIF and DSC share: lists of names, and `probability (child | parents)` blocks of keyed rows."""

import math
import re

import numpy as np

from sepset.formats.numbers import parse_weights
from sepset.formats.source import Source
from sepset.model.bayesian import describe_row
from sepset.model.tables import table_shape
from sepset.model.variables import Label, Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, listing

QUOTED = r'"[^"\n]*+"'
_WORD = re.compile(r'"([^"\n]*+)"|([^\s,|"]++)')
# pgmpy leaves labels such as `very low` and `(0, 5]` unquoted.
_PHRASE = re.compile(r"(?:[(\[][^()\[\]]*+[)\]]|[^,])++")


def words_of(text: str) -> list[str]:
    """Names, quoted or bare. Commas and bars only separate them."""
    if '"' in text:
        return [quoted or bare for quoted, bare in _WORD.findall(text)]
    return text.replace(",", " ").replace("|", " ").split()


def labels_of(text: str, count: int) -> list[str]:
    """Split a list of labels into words, or at commas alone if only that gives `count` labels."""
    words = words_of(text)
    if len(words) != count and len(phrases := [part.strip() for part in _PHRASE.findall(text)]) == count:
        return phrases
    return words


def table_of(
    source: Source,
    given_statements: list[re.Match[str]],
    variables: Variables,
    scope: list[int],
    *,
    by_position: bool = False,
) -> Floats:
    """A block's numbers, one row for each state of the parents. Keyed rows override a table or default.

    A statement's groups are its keyword, if it has one, and the rest: `keys) numbers`, or only numbers.
    The keys are the parents' labels or, with `by_position`, their positions, and then a colon follows.
    """
    *parents, child = scope
    *parent_states, states = table_shape(variables, scope)
    row_count = math.prod(parent_states)
    title = f"the table of {variables.names[child]!r}"
    parent_names = listing(variables.named(parents))
    lookups = [
        {
            str(state) if by_position else label: state
            for state, label in enumerate(variables.labels[parent].values)
        }
        for parent in parents
    ]
    # Each statement by its row number or keyword, and all their numbers in the same order.
    statements: dict[int | str, re.Match[str]] = {}
    words: list[str] = []
    for statement in given_statements:
        keyword, body = statement.groups()
        if by_position:
            body = body.replace(":", " ", 1)
        labels, _, numbers = ("", "", body) if keyword else body.rpartition(")")
        key = keyword.lower() if keyword else _row_number(lookups, labels_of(labels, len(parents)))
        if key == -1:
            keys_are = "positions of states" if by_position else "labels"
            cause = f"has a row ({labels.strip()[:80]}) that is not {keys_are} of ({parent_names})"
        elif statements.setdefault(key, statement) is not statement:
            cause = f"has {keyword or f'the row ({labels.strip()})'} twice"
        elif len(given := numbers.replace(",", " ").split()) != (
            needed := states * row_count if key == "table" else states
        ):
            cause = f"has {len(given):,} numbers where it needs {needed:,}"
        else:
            words += given
            continue
        raise source.error(statement.start(2), f"{title} {cause}")

    values, fault = parse_weights(words)
    keys = list(statements)
    if "table" in statements:
        keys = [each for key in keys for each in [key] * (row_count if key == "table" else 1)]
    if fault:
        raise source.error(statements[keys[len(values) // states]].start(2), f"{title} {fault}")
    rows = values.reshape(-1, states)
    if "table" in statements:
        table = rows[keys.index("table") :][:row_count].reshape(states, row_count).T.copy()
    elif "default" in statements:
        table = np.tile(rows[keys.index("default")], (row_count, 1))
    elif len(statements) == row_count:
        table = np.empty_like(rows)
    else:
        missing = next(row for row in range(row_count) if row not in statements)
        raise ModelError(f"has no numbers{describe_row(variables, parents, missing)}")
    labelled = {key: at for at, key in enumerate(keys) if not isinstance(key, str)}
    table[list(labelled)] = rows[list(labelled.values())]
    return table


def _row_number(lookups: list[dict[Label, int]], labels: list[str]) -> int:
    row = 0
    try:
        for lookup, label in zip(lookups, labels, strict=True):
            row = row * len(lookup) + lookup[label]
    except (KeyError, ValueError):
        return -1
    return row
