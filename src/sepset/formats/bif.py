"""The Interchange Format for Bayesian networks, as JavaBayes, bnlearn, aGrUM and pgmpy write it."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from sepset.formats.numbers import parse_weights
from sepset.formats.source import MOST_ENTRIES, Source
from sepset.model.bayesian import FamilyError, describe_row
from sepset.model.model import Model, assemble
from sepset.model.tables import Tables
from sepset.model.variables import Label, Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, listing

_QUOTED = r'"[^"\n]*+"'
# A property's text is free, and may hold what looks like a comment, as in an address.
_COMMENT = re.compile(rf'({_QUOTED}|property\s[^;\n{{}}"]*+)|//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)', re.IGNORECASE)
_WORD = re.compile(r'"([^"\n]*+)"|([^\s,|"]++)')
# pgmpy leaves labels such as `very low` and `(0, 5]` unquoted.
_PHRASE = re.compile(r"(?:[(\[][^()\[\]]*+[)\]]|[^,])++")
_NAME = rf'(?:[^{{}};"\n]|{_QUOTED}){{0,1000}}+'
_BLOCK = re.compile(
    rf'\b(?:(network|variable)\b({_NAME})|probability\s*+(\((?:[^{{}};"]|{_QUOTED}){{0,10000}}+))\s*+\{{',
    re.IGNORECASE,
)
_STRAY = re.compile(r"[{};]|^[ \t]*+(?:variable|probability)\b", re.MULTILINE)
_CLOSE = re.compile(r"[\s;]*+\}[\s;]*+")
# A property ends at its semicolon. Some lack one, and end where a line begins another statement.
_NEXT_STATEMENT = r"\s*+(?:\([^;\n]*\)\s*+[\d.]|(?:property|type|table|default)\b)"
_PROPERTY = re.compile(
    rf'[\s;]*+property\b((?:[^;{{}}"\n]++|{_QUOTED}|\{{[^{{}}\n]*+\}}|"|\n(?!{_NEXT_STATEMENT}))*+);?',
    re.IGNORECASE,
)
_TYPE = re.compile(
    rf'[\s;]*+type\s+discrete\s*\[\s*(\d{{1,9}})\s*\]\s*\{{((?:[^{{}}"]++|{_QUOTED})*+)\}}', re.IGNORECASE
)
_ENTRIES = re.compile(rf'[\s;]*+(?:\(|(table|default)\b)((?:[^;{{}}"]++|{_QUOTED})*+);', re.IGNORECASE)
_FUNCTION = re.compile(r'\s*"?function\b', re.IGNORECASE)


@dataclass
class _Family:
    """A probability block. Each statement is a match of `_ENTRIES`."""

    position: int
    child: str
    parents: list[str]
    statements: list[re.Match[str]] = field(default_factory=list)


def read_bif(source: Source) -> Model:
    """Rows are placed by their labels, and a table with any row missing is refused."""
    if "//" in source.text or "/*" in source.text:
        blanked = _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), source.text)
        source = Source(source.name, blanked)
    parser = _Parser(source)
    parser.read_blocks()
    if not parser.labels:
        raise source.error(0, "the file declares no variable")
    variables = Variables.declare(parser.labels)
    for name in variables:
        if name not in parser.families:
            raise source.error(
                parser.declared_at[name], f"{name!r} has no probability block; is the file cut short?"
            )
    scopes, tables, room = [], [], MOST_ENTRIES
    for family in parser.families.values():
        try:
            scope = variables.positions([*family.parents, family.child], f"the table of {family.child!r}")
        except ModelError as error:
            raise source.error(family.position, str(error)) from None
        room -= math.prod(len(variables.labels[variable].values) for variable in scope)
        if room < 0:
            raise source.error(
                family.position, f"the tables have more than the limit of {MOST_ENTRIES:,} entries"
            )
        scopes.append(scope)
        tables.append(_table(source, variables, scope, family))
    try:
        return assemble(variables, Tables.pack(scopes, tables, [False] * len(scopes)), bayesian=True)
    except FamilyError as error:
        raise source.error(parser.families[variables.names[error.child]].position, str(error)) from None


def _words(text: str) -> list[str]:
    if '"' in text:
        return [quoted or bare for quoted, bare in _WORD.findall(text)]
    return text.replace(",", " ").replace("|", " ").split()


def _labels(text: str, count: int) -> list[str]:
    """Words, unless only commas can give the expected count."""
    words = _words(text)
    if len(words) != count and len(phrases := [part.strip() for part in _PHRASE.findall(text)]) == count:
        return phrases
    return words


class _Parser:
    """Collects the blocks. Names are resolved afterwards, since a table may come before its variables."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.at = 0
        self.labels: dict[str, list[str]] = {}
        self.declared_at: dict[str, int] = {}
        self.families: dict[str, _Family] = {}

    def read_blocks(self) -> None:
        text = self.source.text
        while True:
            block = _BLOCK.search(text, self.at)
            # Free text may lie between blocks, but the remains of a block may not.
            if stray := _STRAY.search(text, self.at, block.start() if block else len(text)):
                raise self.source.error(
                    stray.start(), f"{stray[0].strip()!r} is not part of a well-formed block"
                )
            if not block:
                return
            self.at = block.end()
            if block[3]:
                self._probability(block.start(), block[3].strip())
            elif block[1].lower() == "variable":
                self._variable(block.start(), block[2])
            else:
                while not self._accept(_CLOSE):
                    self._property("a property or '}'")

    def _variable(self, position: int, header: str) -> None:
        names = _words(header)
        if len(names) != 1:
            raise self.source.error(position, f"a variable needs one name, not {header.strip()[:60]!r}")
        name = names[0]
        if self.declared_at.setdefault(name, position) != position:
            raise self.source.error(position, f"the variable {name!r} is declared twice")
        while not self._accept(_CLOSE):
            if name in self.labels or not (found := self._accept(_TYPE)):
                self._property(f"a property or one 'type discrete [n] {{ ... }}' for {name!r}")
                continue
            labels = self.labels[name] = _labels(found[2], int(found[1]))
            if not 0 < int(found[1]) == len(labels) == len(set(labels)):
                raise self.source.error(
                    found.start(1),
                    f"{name!r} needs {found[1]} different labels, and has {listing(labels) or 'none'}",
                )
        if name not in self.labels:
            raise self.source.error(position, f"the variable {name!r} has no 'type discrete' line")

    def _probability(self, position: int, header: str) -> None:
        names = _words(header[1:-1])
        if not names or header[0] + header[-1] != "()":
            raise self.source.error(
                position, f"expected 'probability (child | parents)', not {header[:60]!r}"
            )
        family = _Family(position, names[0], names[1:])
        if self.families.setdefault(family.child, family) is not family:
            raise self.source.error(position, f"{family.child!r} has two probability blocks")
        while True:
            while found := _ENTRIES.match(self.source.text, self.at):
                family.statements.append(found)
                self.at = found.end()
            if self._accept(_CLOSE):
                return
            found = self._property(f"a row of {family.child!r} that ends in ';', or '}}'")
            if _FUNCTION.match(found[1]):
                raise self.source.error(
                    found.start(1),
                    f"{family.child!r} is given by 'property {found[1].strip()[:40]}' (such as noisy-MAX) "
                    "and not by a full table",
                )

    def _property(self, expected: str) -> re.Match[str]:
        if found := self._accept(_PROPERTY):
            return found
        raise self._unexpected(expected)

    def _accept(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.source.text, self.at):
            self.at = found.end()
        return found

    def _unexpected(self, expected: str) -> Exception:
        rest = self.source.text[self.at :].lstrip("; \t\n")
        met = repr(rest.split("\n", 1)[0][:60]) if "}" in rest else "the end of the file"
        return self.source.error(len(self.source.text) - len(rest), f"expected {expected}, but met {met}")


def _table(source: Source, variables: Variables, scope: list[int], family: _Family) -> Floats:
    """A block's numbers, one row for each state of the parents. Labelled rows override a table or default."""
    *parents, child = scope
    states = len(variables.labels[child].values)
    row_count = math.prod(len(variables.labels[parent].values) for parent in parents)
    title = f"the table of {family.child!r}"
    lookups = [
        {label: state for state, label in enumerate(variables.labels[parent].values)} for parent in parents
    ]
    # Each statement by its row number or keyword, and all their numbers in the same order.
    statements: dict[int | str, re.Match[str]] = {}
    words: list[str] = []
    for statement in family.statements:
        keyword, body = statement.groups()
        labels, _, numbers = ("", "", body) if keyword else body.rpartition(")")
        key = keyword.lower() if keyword else _row_number(lookups, _labels(labels, len(parents)))
        if key == -1:
            cause = f"has a row ({labels.strip()[:80]}) that is not labels of ({listing(family.parents)})"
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
    keys = [each for key in statements for each in [key] * (row_count if key == "table" else 1)]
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
        raise source.error(
            family.position, f"{title} has no numbers{describe_row(variables, parents, missing)}"
        )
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
