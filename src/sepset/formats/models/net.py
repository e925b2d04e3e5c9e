"""Hugin's NET language, as Hugin, SamIam, GeNIe, bnlearn and aGrUM write it."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from statistics import mode

import numpy as np

from sepset.formats.models.braces import Block, Scanner, items_of, quoted, read_blocks
from sepset.formats.models.diagrams import Network, build_diagram, drawing_of, payoffs, spelled_nodes
from sepset.formats.models.node_positions import BOX, complete_layout, flipped
from sepset.formats.models.originals import PROPERTY
from sepset.formats.models.validation import (
    CHANCE,
    DECISION,
    UTILITY,
    Family,
    FileNode,
    Notes,
    full_table,
    pair_in,
    unsupported,
)
from sepset.formats.models.writing import Dialect, bracketed, spelled_notes, visible
from sepset.formats.source import Source
from sepset.model.annotations import Pair
from sepset.model.model import annotations_of
from sepset.model.tables import table_shape
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError, listing

_POTENTIAL = re.compile(r"potential\s*\(([^|()]*)\|?([^|()]*)\)", re.IGNORECASE)
_KINDS = {
    **dict.fromkeys(("node", "discrete node"), CHANCE),
    **dict.fromkeys(("decision", "discrete decision"), DECISION),
    "utility": UTILITY,
}
_NOT_NUMBERS = {"model_nodes", "experience", "fading"}
_ROW_COMMENT = re.compile(r"%(.*=.*)")
_KEYWORDS = "net|class|instance|node|potential|discrete|continuous|decision|utility|function|temporal"
# Not every reader of NET knows an escaped quotation mark, and Hugin's intervals must rise.
_DIALECT = Dialect(
    "NET",
    rf"(?!(?:{_KEYWORDS})$)[A-Za-z_][A-Za-z0-9_]*",
    r'[^"\\]+',
    lambda text: visible(text).replace('"', "'"),
    lambda intervals: intervals.bounds[0] < intervals.bounds[-1],
)


def read_net(source: Source, normalize: bool) -> Network:
    """A single class is read like a plain network, if it uses nothing that only classes have."""
    blocks = read_blocks(Scanner(source, "%.*"))
    whole = next((block for block in blocks if block.header.lower() == "net"), None)
    if len(blocks) == 1 and blocks[0].header.lower().startswith("class"):
        whole, blocks = blocks[0], blocks[0].blocks
    size = pair_in(whole.items("node_size")) if whole else None
    nodes, families, others = [], [], []
    utilities = {
        words[1]
        for block in blocks
        if len(words := items_of(block.header)) == 2 and words[0].lower() == UTILITY
    }
    for block in blocks:
        *kinds, name = items_of(block.header) or [""]
        kind = " ".join(kinds).lower()
        if found := _POTENTIAL.fullmatch(block.header):
            children = items_of(found[1])
            if len(children) != 1:
                raise block.fault(f"a potential needs one child, not {found[1].strip()[:60]!r}")
            is_blank = "data" in block.spans and not block.text("data").strip("() \t\n")
            table = None if is_blank else partial(_table, block, children[0] in utilities)
            families.append(Family(children[0], items_of(found[2]), table, block.fault))
        elif kind in _KINDS:
            bounds = block.items("state_values") if block.text("subtype").lower() == "interval" else []
            nodes.append(
                FileNode(
                    name, _labels(block), block.fault, None, _notes(block, size), bounds, kind=_KINDS[kind]
                )
            )
        elif kinds or name.lower() != "net":
            others.append((kind or "block", name, block.fault))
    if others:
        raise unsupported(others)
    # Among tables, a potential with no data is uniform. With no table at all, the file is a structure.
    if all(_is_empty(block) for block in blocks if _POTENTIAL.fullmatch(block.header)):
        families = [family._replace(table=None) for family in families]
    # In NET, y grows upwards.
    positions = flipped({node.name: node.notes.position for node in nodes if node.notes.position})
    nodes = [node._replace(notes=node.notes._replace(position=positions.get(node.name))) for node in nodes]
    return build_diagram(
        nodes,
        families,
        partial(source.error, 0),
        normalize,
        _notes(whole) if whole else Notes(),
        recall=False,
    )


def _notes(block: Block, size: Pair | None = None) -> Notes:
    texts = block.string("label"), block.string("hr_desc"), block.string(PROPERTY)
    position = pair_in(block.items("position"))
    return Notes(*texts, position, size) if position else Notes(*texts)


def _labels(node: Block) -> list[str]:
    """A node of numbers, intervals or booleans may leave its labels empty."""
    labels, values = node.items("states"), node.items("state_values")
    if any(labels):
        return labels
    if node.text("subtype").lower() == "interval":
        return [f"{low} - {high}" for low, high in pairwise(values)]
    return ["false", "true"] if node.text("subtype").lower() == "boolean" else values or labels


def _is_empty(potential: Block) -> bool:
    return potential.spans.keys() <= _NOT_NUMBERS


def _table(potential: Block, is_utility: bool, variables: Variables, scope: list[int]) -> Floats:
    shape = table_shape(variables, scope)
    if "data" not in potential.spans:
        if "model_data" in potential.spans:
            raise ModelError("is given by expressions (model_data) and not by numbers")
        if unknown := sorted(potential.spans.keys() - _NOT_NUMBERS):
            raise ModelError(f"has no 'data', only {listing(unknown)}")
        return np.full(shape, 0.0 if is_utility else 1 / shape[-1])
    table = (payoffs if is_utility else full_table)(potential.items("data"), variables, scope)
    if _has_first_parent_fastest(
        potential, [name for name in variables.named(scope[:-1]) if len(variables[name]) > 1]
    ):
        return table.reshape(shape[-2::-1] + shape[-1:]).transpose(
            [*range(len(shape) - 2, -1, -1), len(shape) - 1]
        )
    return table


def _has_first_parent_fastest(potential: Block, parents: list[str]) -> bool:
    """Whether row comments show the first parent changing fastest, as some versions of aGrUM write."""
    comments = _ROW_COMMENT.finditer(potential.scanner.source.text, *potential.spans["data"])
    rows = [dict(re.findall(r"([^\s=]+)=(\S*)", found[1])) for found in islice(comments, 2)]
    if len(parents) < 2 or len(rows) < 2 or not all(set(parents) <= set(row) for row in rows):
        return False
    return [parent for parent in parents if rows[0][parent] != rows[1][parent]] == parents[:1]


def write_net(network: Network) -> Iterator[str]:
    """Tables are bracketed by axis, as Hugin requires."""
    model = drawing_of(network)
    families, own = spelled_nodes(network, _DIALECT), spelled_notes(model, _DIALECT)
    positions = flipped(complete_layout(model))
    width, height = mode(annotations_of(model).sizes.values() or [BOX])
    yield f"net\n{{\n  node_size = ({round(width)} {round(height)});\n{_attributes(own)}}}\n"
    for family in families:
        x, y = positions[family.variable]
        kind = "node" if family.kind == CHANCE else family.kind
        yield f"\n{kind} {family.name}\n{{\n{_attributes(family.notes)}"
        yield f"  position = ({round(x)} {round(y)});\n"
        if kind != UTILITY:
            yield f"  states = ({' '.join(map(quoted, family.labels))});\n"
        if family.bounds:
            values = " ".join(map(str, family.bounds)).replace("inf", "infinity")
            yield f"  subtype = interval;\n  state_values = ({values});\n"
        yield "}\n"
    for family in families:
        given = f" | {' '.join(family.parents)}" if family.parents else ""
        data = f"  data = {bracketed(family.table)};\n" if family.kind != DECISION else ""
        yield f"\npotential ({family.name}{given})\n{{\n{data}}}\n"


def _attributes(notes: Notes) -> str:
    texts = {"label": notes.title, "HR_Desc": notes.comment, PROPERTY: notes.originals}
    return "".join(f"  {key} = {quoted(text)};\n" for key, text in texts.items() if text)
