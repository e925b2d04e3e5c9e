"""Microsoft's DSC format, as bnlearn writes it."""

import re
from functools import partial

from sepset.formats.models.braces import C_COMMENTS, Scanner
from sepset.formats.models.probability_blocks import QUOTED, labels_of, table_of, words_of
from sepset.formats.models.validation import Family, FileNode, build_network
from sepset.formats.source import Source
from sepset.model.model import Model
from sepset.runtime.errors import listing

_TITLE = re.compile(
    rf"\s*+belief\s++network\b[ \t]*+(?:{QUOTED}|[^\s{{]*+)(?:\s*+\{{\s*+\}})?", re.IGNORECASE
)
_BLOCK = re.compile(rf'[\s;]*+(node|probability|properties)\b((?:[^{{}};"]|{QUOTED})*+)\{{', re.IGNORECASE)
_CLOSE = re.compile(r"[\s;]*+\}")
_TYPE = re.compile(
    rf'[\s;]*+type\s*:\s*discrete\s*\[\s*(\d{{1,9}})\s*\]\s*=?\s*\{{((?:[^{{}}"]++|{QUOTED})*+)\}}',
    re.IGNORECASE,
)
# Such as `position : (207, 95);`. A function would change what the rows mean.
_ATTRIBUTE = re.compile(rf'[\s;]*+(?!function\b)[a-z_](?:[^{{}};"]++|{QUOTED})*+;', re.IGNORECASE)
_ROW = re.compile(r"[\s;]*+(?:\(|(default)\b|(?=[-+.\d]))([^;{}]*+);", re.IGNORECASE)


def read_dsc(source: Source, normalize: bool) -> Model:
    """A row's keys are the positions of its parents' states, even where the labels are numbers too."""
    scanner = Scanner(source, C_COMMENTS, QUOTED)
    scanner.accept(_TITLE)
    nodes, families = [], []
    while block := scanner.accept(_BLOCK):
        if block[1].lower() == "node":
            nodes.append(_node(scanner, block))
        elif block[1].lower() == "probability":
            families.append(_family(scanner, block))
        else:
            _skip_attributes(scanner)
        if not scanner.accept(_CLOSE):
            raise scanner.unexpected(f"the '}}' of {' '.join(block[0][:-1].split())[:60]!r}")
    if rest := scanner.text[scanner.at :].strip("; \t\n\x1a"):
        met = rest.partition("\n")[0][:60]
        raise source.error(
            scanner.text.find(met, scanner.at), f"expected a node or its probability, not {met!r}"
        )
    return build_network(nodes, families, scanner.fault(0), normalize)


def _skip_attributes(scanner: Scanner) -> None:
    while scanner.accept(_ATTRIBUTE):
        pass


def _name(text: str) -> str:
    return text.strip().strip('"')


def _node(scanner: Scanner, block: re.Match[str]) -> FileNode:
    name, fault = _name(block[2]), scanner.fault(block.start(1))
    _skip_attributes(scanner)
    if not (found := scanner.accept(_TYPE)):
        raise fault(f"{name[:60]!r} needs 'type : discrete [n] = {{ ... }}'")
    if len(labels := labels_of(found[2], int(found[1]))) != int(found[1]):
        raise fault(f"{name!r} needs {found[1]} different labels, and has {listing(labels) or 'none'}")
    _skip_attributes(scanner)
    return FileNode(name, labels, fault)


def _family(scanner: Scanner, block: re.Match[str]) -> Family:
    header, fault = block[2].strip(), scanner.fault(block.start(1))
    if header[:1] + header[-1:] != "()" or not words_of(header[1:-1]):
        raise fault(f"expected 'probability (child | parents)', not {header[:60]!r}")
    child, *parents = map(_name, re.split(r"[|,]", header[1:-1].rstrip("| ")))
    rows = list(iter(partial(scanner.accept, _ROW), None))
    table = partial(table_of, scanner.source, rows, by_position=True) if rows else None
    return Family(child, parents, table, fault)
