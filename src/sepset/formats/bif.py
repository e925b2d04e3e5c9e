"""The Interchange Format for Bayesian networks, as JavaBayes, bnlearn, aGrUM and pgmpy write it."""

import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from sepset.formats.braces import C_COMMENTS, Scanner
from sepset.formats.network import Family, Node, build_network, observed_label
from sepset.formats.numbers import parse_weights
from sepset.formats.source import Source
from sepset.formats.spelling import number_text, spelled_families
from sepset.model.bayesian import describe_row
from sepset.model.model import Model
from sepset.model.tables import table_shape
from sepset.model.variables import Label, Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, listing

_QUOTED = r'"[^"\n]*+"'
# A property's text is free, and may hold what looks like a comment, as in an address.
_NOT_COMMENTS = rf'{_QUOTED}|property\s[^;\n{{}}"]*+'
_BARE = re.compile(
    r"(?!(?:network|variable|probability|property|type|table|default)$)\w{1,200}", re.IGNORECASE | re.ASCII
)
_WORD = re.compile(r'"([^"\n]*+)"|([^\s,|"]++)')
# pgmpy leaves labels such as `very low` and `(0, 5]` unquoted.
_PHRASE = re.compile(r"(?:[(\[][^()\[\]]*+[)\]]|[^,])++")
_NAME = rf'(?:[^{{}};"\n]|{_QUOTED}){{0,1000}}+'
# A header cannot hold the start of another, which keeps the search through a damaged file quick.
_SCOPE = rf'\((?:(?!probability\s*+\()[^{{}};"]|{_QUOTED}){{0,10000}}+'
_BLOCK = re.compile(rf"\b(?:(network|variable)\b({_NAME})|probability\s*+({_SCOPE}))\s*+\{{", re.IGNORECASE)
_STRAY = re.compile(r"[{};]|^[ \t]*+(?:variable|probability)\b", re.MULTILINE)
_CLOSE = re.compile(r"[\s;]*+\}[\s;]*+")
# A property ends at its semicolon. Some lack one, and end where a line begins another statement.
_NEXT_STATEMENT = r"\s*+(?:\([^;\n]*\)\s*+[-+\d.]|(?:property|type|table|default)\b)"
_PROPERTY = re.compile(
    rf'[\s;]*+property\b((?:[^;{{}}"\n]++|{_QUOTED}|\{{[^{{}}\n]*+\}}|"|\n(?!{_NEXT_STATEMENT}))*+);?',
    re.IGNORECASE,
)
_TYPE = re.compile(
    rf'[\s;]*+type\s+discrete\s*\[\s*(\d{{1,9}})\s*\]\s*\{{((?:[^{{}}"]++|{_QUOTED})*+)\}}', re.IGNORECASE
)
_ENTRIES = re.compile(rf'[\s;]*+(?:\(|(table|default)\b)((?:[^;{{}}"]++|{_QUOTED})*+);', re.IGNORECASE)
_ROW_END = re.compile(r"\)\s*+[-+\d.][-+\d.eE,\s]*+\Z")
_FUNCTION = re.compile(r'\s*"?function\b', re.IGNORECASE)


def read_bif(source: Source, normalize: bool) -> Model:
    """Rows are placed by their labels, and a table with any row missing is refused."""
    parser = _Parser(source, C_COMMENTS, _NOT_COMMENTS)
    nodes, families = [], []
    while block := parser.next_block():
        if block[3]:
            families.append(parser.probability(block.start(), block[3].strip()))
        elif block[1].lower() == "variable":
            nodes.append(parser.variable(block.start(), block[2]))
        else:
            while not parser.accept(_CLOSE):
                parser.property_text("a property or '}'")
    return build_network(nodes, families, parser.fault(0), normalize)


def write_bif(model: Model) -> Iterator[str]:
    """With labelled rows, as bnlearn writes it. Names are quoted only where they must be."""
    families = spelled_families(model, "BIF", r'[^"]+', r'[^"]+')
    labels = {family.name: list(map(_quoted, family.labels)) for family in families}
    yield "network unknown {\n}\n"
    for name, states in labels.items():
        yield f"variable {_quoted(name)} {{\n"
        yield f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};\n}}\n"
    for name, states, parents, table in families:
        yield f"probability ( {_quoted(name)}{' | ' * bool(parents)}{', '.join(map(_quoted, parents))} ) {{\n"
        for given, row in zip(
            product(*map(labels.__getitem__, parents)), table.reshape(-1, len(states)), strict=True
        ):
            heading = f"({', '.join(given)})" if parents else "table"
            yield f"  {heading} {number_text(row, ', ')};\n"
        yield "}\n"


def _quoted(text: str) -> str:
    return text if _BARE.fullmatch(text) else f'"{text}"'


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


class _Parser(Scanner):
    """Reads one block after another."""

    def next_block(self) -> re.Match[str] | None:
        block = _BLOCK.search(self.text, self.at)
        # Free text may lie between blocks, but the remains of a block may not.
        if stray := _STRAY.search(self.text, self.at, block.start() if block else len(self.text)):
            raise self.source.error(stray.start(), f"{stray[0].strip()!r} is not part of a well-formed block")
        self.at = block.end() if block else len(self.text)
        return block

    def variable(self, position: int, header: str) -> Node:
        if len(names := _words(header)) != 1:
            raise self.source.error(position, f"a variable needs one name, not {header.strip()[:60]!r}")
        labels: list[str] = []
        properties = []
        while not self.accept(_CLOSE):
            if labels or not (found := self.accept(_TYPE)):
                properties.append(
                    self.property_text(f"a property or one 'type discrete [n] {{ ... }}' for {names[0]!r}")[1]
                )
            elif len(labels := _labels(found[2], int(found[1]))) != int(found[1]):
                raise self.source.error(
                    found.start(1),
                    f"{names[0]!r} needs {found[1]} different labels, and has {listing(labels) or 'none'}",
                )
        return Node(names[0], labels, self.fault(position), observed_label(properties, labels))

    def probability(self, position: int, header: str) -> Family:
        if not (names := _words(header[1:-1])) or header[-1] != ")":
            raise self.source.error(
                position, f"expected 'probability (child | parents)', not {header[:60]!r}"
            )
        statements = []
        while True:
            while found := _ENTRIES.match(self.text, self.at):
                statements.append(found)
                self.at = found.end()
            if self.accept(_CLOSE):
                return Family(
                    names[0], names[1:], partial(_table, self.source, statements), self.fault(position)
                )
            found = self.property_text(f"a row of {names[0]!r} that ends in ';', or '}}'")
            if _ROW_END.search(found[1]):
                raise self.source.error(found.start(1), "a property lacks its ';', and runs into a row")
            if _FUNCTION.match(found[1]):
                given = f"'property {found[1].strip()[:40]}' (such as noisy-MAX)"
                raise self.source.error(
                    found.start(1), f"{names[0]!r} is given by {given} and not by a full table"
                )

    def property_text(self, expected: str) -> re.Match[str]:
        if found := self.accept(_PROPERTY):
            return found
        raise self.unexpected(expected)


def _table(
    source: Source, given_statements: list[re.Match[str]], variables: Variables, scope: list[int]
) -> Floats:
    """A block's numbers, one row for each state of the parents. Labelled rows override a table or default."""
    *parents, child = scope
    *parent_states, states = table_shape(variables, scope)
    row_count = math.prod(parent_states)
    title = f"the table of {variables.names[child]!r}"
    parent_names = listing(variables.named(parents))
    lookups = [
        {label: state for state, label in enumerate(variables.labels[parent].values)} for parent in parents
    ]
    # Each statement by its row number or keyword, and all their numbers in the same order.
    statements: dict[int | str, re.Match[str]] = {}
    words: list[str] = []
    for statement in given_statements:
        keyword, body = statement.groups()
        labels, _, numbers = ("", "", body) if keyword else body.rpartition(")")
        key = keyword.lower() if keyword else _row_number(lookups, _labels(labels, len(parents)))
        if key == -1:
            cause = f"has a row ({labels.strip()[:80]}) that is not labels of ({parent_names})"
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
