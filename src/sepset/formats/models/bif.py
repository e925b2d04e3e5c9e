"""The Interchange Format for Bayesian networks, as JavaBayes, bnlearn, aGrUM and pgmpy write it."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import product

from sepset.formats.models.braces import C_COMMENTS, Scanner
from sepset.formats.models.probability_blocks import QUOTED, labels_of, table_of, words_of
from sepset.formats.models.validation import Family, FileNode, build_network, notes_in, observed_label
from sepset.formats.models.writing import (
    Dialect,
    number_text,
    properties_of,
    spelled_families,
    spelled_notes,
)
from sepset.formats.source import Source
from sepset.model.model import Model
from sepset.runtime.errors import listing

# A property's text is free, and may hold what looks like a comment, as in an address.
_NOT_COMMENTS = rf'{QUOTED}|property\s[^;\n{{}}"]*+'
_BARE = re.compile(
    r"(?!(?:network|variable|probability|property|type|table|default)$)\w{1,200}", re.IGNORECASE | re.ASCII
)
_NAME = rf'(?:[^{{}};"\n]|{QUOTED}){{0,1000}}+'
# A header cannot hold the start of another, which keeps the search through a damaged file quick.
_SCOPE = rf'\((?:(?!probability\s*+\()[^{{}};"]|{QUOTED}){{0,10000}}+'
_BLOCK = re.compile(rf"\b(?:(network|variable)\b({_NAME})|probability\s*+({_SCOPE}))\s*+\{{", re.IGNORECASE)
_SCOPE_PART = re.compile(rf"(?:{QUOTED}|[^,|])++")
_STRAY = re.compile(r"[{};]|^[ \t]*+(?:variable|probability)\b", re.MULTILINE)
_CLOSE = re.compile(r"[\s;]*+\}[\s;]*+")
# A property ends at its semicolon. Some lack one, and end where a line begins another statement.
_NEXT_STATEMENT = r"\s*+(?:\([^;\n]*\)\s*+[-+\d.]|(?:property|type|table|default)\b)"
_PROPERTY = re.compile(
    rf'[\s;]*+property\b((?:[^;{{}}"\n]++|{QUOTED}|\{{[^{{}}\n]*+\}}|"|\n(?!{_NEXT_STATEMENT}))*+);?',
    re.IGNORECASE,
)
_TYPE = re.compile(
    rf'[\s;]*+type\s+discrete\s*\[\s*(\d{{1,9}})\s*\]\s*(?:=\s*)?\{{((?:[^{{}}"]++|{QUOTED})*+)\}}',
    re.IGNORECASE,
)
_ENTRIES = re.compile(rf'[\s;]*+(?:\(|(table|default)\b)((?:[^;{{}}"]++|{QUOTED})*+);', re.IGNORECASE)
_ROW_END = re.compile(r"\)\s*+[-+\d.][-+\d.eE,\s]*+\Z")
_FUNCTION = re.compile(r'\s*"?function\b', re.IGNORECASE)
_DIALECT = Dialect("BIF", r'[^"]+', r'[^"]+')


def read_bif(source: Source, normalize: bool) -> Model:
    """Rows are placed by their labels, and a table with any row missing is refused."""
    parser = _Parser(source)
    nodes, families, scopes, properties = [], [], [], []
    while block := parser.next_block():
        if header := (block[3] or "").strip():
            families.append(parser.probability(block.start(), header))
            scopes.append(header[1:-1])
        elif block[1].lower() == "variable":
            nodes.append(parser.variable(block.start(), block[2]))
        else:
            while not parser.accept(_CLOSE):
                properties.append(parser.property_text("a property or '}'")[1])
    if parser.spaced_names:
        families = list(map(partial(_with_spaced_names, parser.spaced_names), families, scopes))
    return build_network(nodes, families, parser.fault(0), normalize, notes_in(properties))


def _with_spaced_names(spaced: set[str], family: Family, scope: str) -> Family:
    """Split a family's `scope` again, keeping whole the declared names with spaces that pgmpy leaves bare."""
    parts = map(str.strip, _SCOPE_PART.findall(scope))
    child, *parents = [name for part in parts for name in ([part] if part in spaced else words_of(part))]
    return family._replace(child=child, parents=parents)


def write_bif(model: Model) -> Iterator[str]:
    """Write BIF with labelled rows, as bnlearn does. Names are quoted only where they must be."""
    families = spelled_families(model, _DIALECT)
    labels = {family.name: list(map(_quoted, family.labels)) for family in families}
    yield f"network unknown {{\n{_lines(properties_of(spelled_notes(model, _DIALECT)))}}}\n"
    for family in families:
        yield f"variable {_quoted(family.name)} {{\n"
        yield f"  type discrete [ {len(family.labels)} ] {{ {', '.join(labels[family.name])} }};\n"
        yield _lines(properties_of(family.notes, model.positions.get(family.variable))) + "}\n"
    for _, name, states, parents, table, *_ in families:
        condition = f" | {', '.join(map(_quoted, parents))}" if parents else ""
        yield f"probability ( {_quoted(name)}{condition} ) {{\n"
        for given, row in zip(
            product(*map(labels.__getitem__, parents)), table.reshape(-1, len(states)), strict=True
        ):
            heading = f"({', '.join(given)})" if parents else "table"
            yield f"  {heading} {number_text(row, ', ')};\n"
        yield "}\n"


def _lines(properties: list[str]) -> str:
    return "".join(f"  property {text} ;\n" for text in properties)


def _quoted(text: str) -> str:
    return text if _BARE.fullmatch(text) else f'"{text}"'


class _Parser(Scanner):
    """Reads one block after another."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, C_COMMENTS, _NOT_COMMENTS)
        self.spaced_names: set[str] = set()

    def next_block(self) -> re.Match[str] | None:
        block = _BLOCK.search(self.text, self.at)
        # Free text may lie between blocks, but the remains of a block may not.
        if stray := _STRAY.search(self.text, self.at, block.start() if block else len(self.text)):
            raise self.source.error(stray.start(), f"{stray[0].strip()!r} is not part of a well-formed block")
        self.at = block.end() if block else len(self.text)
        return block

    def variable(self, position: int, header: str) -> FileNode:
        if len(names := words_of(header)) > 1 and names == header.split():
            names = [header.strip()]
            self.spaced_names.update(names)
        if len(names) != 1:
            raise self.source.error(position, f"a variable needs one name, not {header.strip()[:60]!r}")
        labels: list[str] = []
        properties = []
        while not self.accept(_CLOSE):
            if labels or not (found := self.accept(_TYPE)):
                properties.append(
                    self.property_text(f"a property or one 'type discrete [n] {{ ... }}' for {names[0]!r}")[1]
                )
            elif len(labels := labels_of(found[2], int(found[1]))) != int(found[1]):
                raise self.source.error(
                    found.start(1),
                    f"{names[0]!r} needs {found[1]} different labels, and has {listing(labels) or 'none'}",
                )
        finding = observed_label(properties, labels)
        return FileNode(names[0], labels, self.fault(position), finding, notes_in(properties))

    def probability(self, position: int, header: str) -> Family:
        if not (names := words_of(header[1:-1])) or header[-1] != ")":
            raise self.source.error(
                position, f"expected 'probability (child | parents)', not {header[:60]!r}"
            )
        statements = []
        while True:
            while found := _ENTRIES.match(self.text, self.at):
                statements.append(found)
                self.at = found.end()
            if self.accept(_CLOSE):
                table = partial(table_of, self.source, statements) if statements else None
                return Family(names[0], names[1:], table, self.fault(position))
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
