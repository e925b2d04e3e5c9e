"""GeNIe's XDSL: tables, deterministic nodes and noisy-MAX nodes."""

from collections.abc import Iterator
from functools import partial
from html import escape
from itertools import pairwise

import numpy as np

from sepset.formats.models.diagrams import Network, build_diagram, drawing_of, payoffs, spelled_nodes
from sepset.formats.models.markup import Element, read_xml
from sepset.formats.models.node_positions import BOX, complete_layout
from sepset.formats.models.noisy_max import as_noisy_max, noisy_max_text, read_noisy_max
from sepset.formats.models.originals import PROPERTY, decoded, encoded
from sepset.formats.models.validation import (
    CHANCE,
    DECISION,
    UNCLEAR_PARENT_ORDER,
    UTILITY,
    Family,
    FileNode,
    Notes,
    deterministic_table,
    full_table,
    pair_in,
    unsupported,
)
from sepset.formats.models.writing import (
    Dialect,
    SpelledFamily,
    number_text,
    parents_first,
    spelled_notes,
    visible,
)
from sepset.formats.models.xdsl_time import has_time, with_time
from sepset.formats.models.xdsl_weights import utility_weights
from sepset.formats.source import Source
from sepset.model.factor import Factor
from sepset.model.model import Model, annotations_of
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import Floats
from sepset.temporal.dynamic_model import DynamicModel

_CHANCE_KINDS = ("cpt", "deterministic", "noisymax")
_KINDS = (*_CHANCE_KINDS, DECISION, UTILITY, "mau")
_TAGS = {CHANCE: ("cpt", "probabilities"), DECISION: (DECISION, ""), UTILITY: (UTILITY, "utilities")}
_ID = r"[A-Za-z][A-Za-z0-9_]*"
_DIALECT = Dialect("XDSL", _ID, _ID, visible, held_gate=as_noisy_max)
_UNTITLED = "network"
# GeNIe's defaults, which it writes for every node.
_STYLE = (
    '  <interior color="e5f6f7" />\n  <outline color="000080" />\n'
    '  <font color="000000" name="Arial" size="8" />\n'
)


def read_xdsl(source: Source, normalize: bool, parent_order: str | None) -> Network | DynamicModel:
    """Nodes and states go by their ids. The names under <extensions> are their titles."""
    root = read_xml(source)
    if root.tag != "smile":
        raise root.fault(f"expected <smile>, not <{root.tag[:40]}>")
    elements, is_dynamic = root.one("nodes").children, has_time(root)
    others = [
        (f"{each.tag} node", each.attributes.get("id", ""), each.fault)
        for each in elements
        if each.tag not in (_CHANCE_KINDS if is_dynamic else _KINDS)
    ]
    if others:
        raise unsupported(others)
    root.allow_only("nodes", "dynamic", "extensions", "properties", "property", "cases", "observationcost")
    sums = {_id(each): each for each in elements if each.tag == "mau"}
    weights = utility_weights([_id(each) for each in elements if each.tag == UTILITY], sums)
    elements = [each for each in elements if each.tag != "mau"]
    writers = [each for extensions in root.all("extensions") for each in extensions.all("genie")]
    drawn = _drawn_nodes(writers)
    nodes = [_node(each, drawn.get(_id(each), Notes())) for each in elements]
    step = -1 if parent_order == "reversed" else 1
    families = [
        Family(
            _id(each),
            each.words("parents")[::step],
            None if _is_blank(each) else partial(_table, each, normalize),
            each.fault,
            each.tag == "noisymax",
        )
        for each in elements
    ]
    if parent_order is None and any(len(family.parents) > 1 for family in families):
        for writer in writers:
            if "agrum" in writer.attributes.get("app", "").lower():
                raise writer.fault(f"the 'app' of <genie> {UNCLEAR_PARENT_ORDER}")
    title = next((each.attributes.get("name", "") for each in writers), "")
    comment = next((_text(each, "comment") for each in writers), "")
    own = Notes(
        "" if title == _UNTITLED else title, comment, " ".join(map(_originals, root.all("properties")))
    )
    network = build_diagram(nodes, families, root.fault, normalize, own, weights)
    if not (is_dynamic and isinstance(network, Model)):
        return network
    if step < 0:
        raise root.fault("a file with temporal nodes is read only in the standard parent order")
    return with_time(root, network, normalize)


def _node(element: Element, notes: Notes) -> FileNode:
    """The node that an element declares. Interval states with no ids are named by their bounds."""
    states, bounds = element.all("state"), element.words("intervals")
    if len(bounds) > 1 and not any(state.attributes.get("id") for state in states):
        labels = [f"{low} to {high}" for low, high in pairwise(bounds)]
    else:
        labels = list(map(_id, states))
    notes = notes._replace(originals=_originals(element))
    kind = element.tag if element.tag in (DECISION, UTILITY) else CHANCE
    node = FileNode(_id(element), labels, element.fault, None, notes, bounds, kind=kind)
    declared = decoded(node.notes.originals).get("order", "").split()
    return node._replace(labels=declared, listed=labels) if sorted(declared) == sorted(labels) else node


def _drawn_nodes(windows: list[Element]) -> dict[str, Notes]:
    """Each node's title, comment and box, by id. The windows of submodels are placed side by side."""
    drawn: dict[str, Notes] = {}
    waiting, edge = list(windows), 0.0
    for window in waiting:
        waiting += window.all("submodel")
        offset = edge
        for node in window.all("node"):
            notes, words = Notes(_text(node, "name"), _text(node, "comment")), _text(node, "position").split()
            if (first := pair_in(words[:2])) and (last := pair_in(words[2:])):
                centre = offset + (first[0] + last[0]) / 2, (first[1] + last[1]) / 2
                notes = notes._replace(
                    position=centre, size=(abs(last[0] - first[0]), abs(last[1] - first[1]))
                )
                edge = max(edge, offset + last[0] + BOX[0] / 2)
            drawn[node.attributes.get("id", "")] = notes
    return drawn


def _text(element: Element, tag: str) -> str:
    return next((child.text for child in element.all(tag)), "")


def _originals(element: Element) -> str:
    return " ".join(each.text for each in element.all("property") if each.attributes.get("id") == PROPERTY)


def _id(element: Element) -> str:
    if not element.attributes.get("id"):
        raise element.fault(f"<{element.tag}> has no id")
    return element.attributes["id"]


def _is_blank(node: Element) -> bool:
    return node.tag == "cpt" and not any(table.text or table.children for table in node.all("probabilities"))


def _table(node: Element, normalize: bool, variables: Variables, scope: list[int]) -> Floats | Factor:
    if node.tag == "cpt":
        return full_table(node.words("probabilities"), variables, scope)
    if node.tag == UTILITY:
        return payoffs(node.words("utilities"), variables, scope)
    if node.tag == "deterministic":
        return deterministic_table(node.words("resultingstates"), variables, scope)
    return read_noisy_max(node, normalize, variables, scope)


def write_xdsl(network: Network) -> Iterator[str]:
    """Parents come before their children, as GeNIe requires."""
    families = parents_first(spelled_nodes(network, _DIALECT, has_weights=True))
    own = spelled_notes(model := drawing_of(network), _DIALECT)
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f'<smile version="1.0" id="{_UNTITLED}" numsamples="10000">\n'
    yield f"<properties>\n{_property(own)}</properties>\n" if own.originals else ""
    yield "<nodes>\n"
    for family in _strongest_first(families):
        tag, table = ("noisymax", "") if family.gate else _TAGS[family.kind]
        yield f'<{tag} id="{family.name}">\n'
        yield "".join(f'  <state id="{label}" />\n' for label in family.labels) if tag != UTILITY else ""
        yield f"  <parents>{' '.join(family.parents)}</parents>\n" if family.parents else ""
        yield f"  <{table}>{number_text(family.table)}</{table}>\n" if table else ""
        yield noisy_max_text(family.gate) if family.gate else ""
        yield f"{_property(family.notes)}</{tag}>\n"
    total, mau = _mau(network, families)
    yield mau
    title = escape(own.title or _UNTITLED).replace("\n", "&#10;")
    yield f'</nodes>\n<extensions>\n<genie version="1.0" app="sepset" name="{title}">\n'
    yield _comment(own)
    boxes = _boxes(model)
    for family in families:
        yield f'<node id="{family.name}">\n  <name>{escape(family.notes.title, False)}</name>\n{_STYLE}'
        yield f"  <position>{boxes[family.variable]}</position>\n{_comment(family.notes)}</node>\n"
    if mau:
        bottom = max(int(box.split()[3]) for box in boxes.values()) + BOX[1]
        yield f'<node id="{total}">\n  <name>Total</name>\n{_STYLE}'
        yield f"  <position>0 {bottom} {BOX[0]} {bottom + BOX[1]}</position>\n</node>\n"
    yield "</genie>\n</extensions>\n</smile>\n"


def _strongest_first(families: list[SpelledFamily]) -> Iterator[SpelledFamily]:
    """The families with each gate's child states strongest first, for GeNIe. A property keeps their order."""
    orders = {
        family.name: family.gate.outputs[::-1].tolist() if family.gate else list(range(len(family.labels)))
        for family in families
    }
    moved = {name for name, order in orders.items() if order != sorted(order)}
    for family in families:
        scope = {CHANCE: [*family.parents, family.name], DECISION: [], UTILITY: family.parents}[family.kind]
        if family.name in moved:
            originals = encoded(decoded(family.notes.originals) | {"order": " ".join(family.labels)})
            labels = [family.labels[state] for state in orders[family.name]]
            family = family._replace(labels=labels, notes=family.notes._replace(originals=originals))
        if moved.isdisjoint(scope):
            yield family
        elif family.gate:
            yield family._replace(gate=family.gate.reordered([orders[name] for name in scope]))
        else:
            yield family._replace(table=family.table[np.ix_(*map(orders.__getitem__, scope))])


def _mau(network: Network, families: list[SpelledFamily]) -> tuple[str, str]:
    """The id and the element of the node that adds the utilities, if one is needed."""
    utilities = () if isinstance(network, Model) else network.utilities
    if [each.weight for each in utilities] in ([], [1]):
        return "", ""
    ids, total = {family.variable: family.name for family in families}, "total"
    while total in map(str.lower, ids.values()):
        total += "_"
    parents = f"  <parents>{' '.join(ids[each.name] for each in utilities)}</parents>\n"
    weights = f"  <weights>{' '.join(repr(each.weight) for each in utilities)}</weights>\n"
    return total, f'<mau id="{total}">\n{parents}{weights}</mau>\n'


def _property(notes: Notes) -> str:
    return f'  <property id="{PROPERTY}">{notes.originals}</property>\n' if notes.originals else ""


def _comment(notes: Notes) -> str:
    return f"  <comment>{escape(notes.comment, False)}</comment>\n" if notes.comment else ""


def _boxes(model: Model) -> dict[Name, str]:
    """Each node's left, top, right and bottom. GeNIe's page starts at zero."""
    positions, sizes = complete_layout(model), annotations_of(model).sizes
    centres = np.array([*positions.values()], np.float64).reshape(-1, 2)
    extents = np.array([sizes.get(name, BOX) for name in positions], np.float64).reshape(-1, 2)
    corners = centres - extents / 2
    corners -= corners.min(axis=0, initial=0)
    boxes = np.hstack([corners, corners + extents]).round().astype(np.int64).tolist()
    return {name: " ".join(map(str, box)) for name, box in zip(positions, boxes, strict=True)}
