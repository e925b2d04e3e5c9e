"""XMLBIF 0.2 and 0.3, as JavaBayes, Weka, BNJ, AIspace, aGrUM and pgmpy write it."""

from collections.abc import Iterator
from functools import partial
from html import escape

from sepset.formats.models.diagrams import Network, build_diagram, drawing_of, payoffs, spelled_nodes
from sepset.formats.models.markup import Element, read_xml
from sepset.formats.models.validation import (
    CHANCE,
    DECISION,
    UTILITY,
    Family,
    FileNode,
    full_table,
    notes_in,
    observed_label,
    unsupported,
)
from sepset.formats.models.writing import (
    Dialect,
    number_text,
    properties_of,
    spelled_notes,
)
from sepset.formats.source import Source
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats

_KINDS = ("nature", "discrete", CHANCE, DECISION, UTILITY)
_TRIMMED = r"\S(?:.*\S)?"
_DIALECT = Dialect("XMLBIF", _TRIMMED, _TRIMMED)


def read_xmlbif(source: Source, normalize: bool, mission_time: float | None) -> Network:
    """The two versions have different tags, and lay their tables out differently. Open-PSA is `.xml` too."""
    root = read_xml(source)
    if root.tag in ("opsa-mef", "open-psa"):
        from sepset.formats.models.open_psa import read_open_psa

        return read_open_psa(root, mission_time)
    if mission_time is not None:
        raise root.fault("only Open-PSA files have a mission time")
    if root.tag not in ("bif", "network") or root.all("header"):
        hint = ", but UnBBayes' own schema" if root.tag == "bif" else ""
        raise root.fault(f"this is not Open-PSA, or XMLBIF 0.2 or 0.3{hint}")
    network = root if root.tag == "network" else root.one("network")
    network.allow_only("name", "property", "variable", "definition", "probability")
    nodes, others = [], []
    for variable in network.all("variable"):
        variable.allow_only("name", "type", "outcome", "value", "property", "obs")
        name, labels = variable.one("name").text, [label.text for label in variable.all("outcome", "value")]
        kinds = [
            kind.lower() for kind in (variable.attributes.get("type", "nature"), *variable.words("type"))
        ]
        others += [(f"{kind} node", name, variable.fault) for kind in kinds if kind not in _KINDS]
        kind = next((kind for kind in kinds if kind in (DECISION, UTILITY)), CHANCE)
        saved = (
            variable.one("obs").text if variable.all("obs") else observed_label(_properties(variable), labels)
        )
        nodes.append(
            FileNode(name, labels, variable.fault, saved, notes_in(_properties(variable)), kind=kind)
        )
    if others:
        raise unsupported(others)
    families, utilities = [], {node.name for node in nodes if node.kind == UTILITY}
    for definition in network.all("definition", "probability"):
        definition.allow_only("for", "given", "table", "property")
        if definition.tag == "probability" and root.attributes.get("version", "0.2") != "0.2":
            raise definition.fault(
                "<probability> is from version 0.2, so the order of its table is unclear in this file"
            )
        parents = [given.text for given in definition.all("given")]
        has_numbers = any(table.text or table.children for table in definition.all("table"))
        child = definition.one("for").text
        table = partial(_table, definition, child in utilities) if has_numbers else None
        families.append(Family(child, parents, table, definition.fault))
    # Well-formed XML is not cut short, so a variable with no definition is a root with no numbers yet.
    defined = {family.child for family in families}
    families += [Family(node.name, [], None, node.fault) for node in nodes if node.name not in defined]
    return build_diagram(
        nodes, families, network.fault, normalize, notes_in(_properties(network)), recall=False
    )


def _properties(element: Element) -> list[str]:
    return [each.text for each in element.all("property")]


def _table(definition: Element, is_utility: bool, variables: Variables, scope: list[int]) -> Floats:
    words = definition.one("table").text.replace(",", " ").split()
    table = (payoffs if is_utility else full_table)(words, variables, scope)
    return (
        table.reshape(variables.cardinalities[scope[-1]], -1).T if definition.tag == "probability" else table
    )


def write_xmlbif(network: Network) -> Iterator[str]:
    """Write XMLBIF 0.3."""
    families, model = spelled_nodes(network, _DIALECT), drawing_of(network)
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>network</NAME>\n'
    yield _lines("PROPERTY", properties_of(spelled_notes(model, _DIALECT)))
    for family in families:
        kind = "nature" if family.kind == CHANCE else family.kind
        yield f'<VARIABLE TYPE="{kind}">\n{_lines("NAME", [family.name])}'
        properties = properties_of(family.notes, model.positions.get(family.variable))
        yield f"{_lines('OUTCOME', family.labels)}{_lines('PROPERTY', properties)}</VARIABLE>\n"
    for family in families:
        yield f"<DEFINITION>\n{_lines('FOR', [family.name])}{_lines('GIVEN', family.parents)}"
        yield _lines("TABLE", [number_text(family.table)]) if family.kind != DECISION else ""
        yield "</DEFINITION>\n"
    yield "</NETWORK>\n</BIF>\n"


def _lines(tag: str, texts: list[str]) -> str:
    return "".join(f"  <{tag}>{escape(text, quote=False)}</{tag}>\n" for text in texts)
