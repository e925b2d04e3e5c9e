"""Netica's DNE files."""

import math
import re
from bisect import bisect_right
from functools import partial
from itertools import pairwise

import numpy as np

from sepset.formats.braces import C_COMMENTS, Block, Scanner, read_blocks
from sepset.formats.network import (
    Family,
    Node,
    build_network,
    deterministic_table,
    numbers,
    unsupported,
)
from sepset.formats.source import Source
from sepset.model.model import Model
from sepset.model.tables import table_shape
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats

_EMPTY_ENTRY = re.compile(r"[(,]\s*,|,\s*\)")
_NUMBERED_STATE = re.compile(r"#([0-9]{1,9})")


def read_dne(source: Source, normalize: bool) -> Model:
    """Constants, which are titles and parameters of equations, are passed over."""
    networks = read_blocks(Scanner(source, C_COMMENTS))
    if len(networks) != 1 or not networks[0].header.lower().startswith("bnet"):
        raise source.error(networks[-1].position if networks else 0, "expected one 'bnet' block")
    nodes, blocks, others = [], [], []
    for block in networks[0].blocks:
        word, name = [*block.header.split(), "", ""][:2]
        kind = block.text("kind").lower() or "nature"
        if inner := next(filter(_has_table, block.blocks), None):
            raise inner.fault(f"a node lies within {block.header[:40]!r}; is a '}}' misplaced?")
        if kind == "constant" or not (word.lower() in ("node", "param", "define") or _has_table(block)):
            continue
        if kind != "nature" or word.lower() != "node" or len(block.header.split()) != 2:
            others.append((f"{kind} {word}", name, block.fault))
        elif "delays" in block.spans or "persist" in block.spans:
            others.append(("temporal node", name, block.fault))
        elif not (labels := _labels(block)):
            others.append(("continuous node", name, block.fault))
        elif not _has_table(block):
            others.append(
                (f"{'equation ' * ('equation' in block.spans)}node with no table", name, block.fault)
            )
        elif _EMPTY_ENTRY.search(block.text("parents")):
            others.append(("node with a disconnected link", name, block.fault))
        else:
            finding = _label(block, labels, saved) if (saved := block.text("evidence").strip('"')) else None
            nodes.append(Node(name, labels, block.fault, finding))
            blocks.append(block)
    if others:
        raise unsupported(others)
    is_short = _has_short_rows(nodes, blocks)
    families = [
        Family(node.name, block.items("parents"), partial(_table, block, node.labels, is_short), block.fault)
        for node, block in zip(nodes, blocks, strict=True)
    ]
    return build_network(nodes, families, networks[0].fault, normalize)


def _has_table(block: Block) -> bool:
    return "probs" in block.spans or "functable" in block.spans


def _has_short_rows(nodes: list[Node], blocks: list[Block]) -> bool:
    """The earliest files leave out the last probability of every row. One short table is damage."""
    counts = {node.name: len(node.labels) for node in nodes}
    return all(
        len(block.items("probs"))
        == (counts[node.name] - 1) * math.prod(counts.get(parent, 0) for parent in block.items("parents"))
        for node, block in zip(nodes, blocks, strict=True)
        if "probs" in block.spans
    )


def _is_continuous(node: Block) -> bool:
    return node.text("discrete").upper() == "FALSE"


def _labels(node: Block) -> list[str]:
    levels = node.items("levels")
    named = [f"{low} to {high}" for low, high in pairwise(levels)] if _is_continuous(node) else levels
    count = node.text("numstates")
    numbered = map(str, range(int(count) if count.isdecimal() and len(count) < 6 else 0))
    return node.items("states") or named or node.items("statetitles") or list(numbered)


def _label(node: Block, labels: list[str], word: str) -> str:
    """A state may be given by its label, by `#` and its position, or by a value among the node's levels."""
    if found := _NUMBERED_STATE.fullmatch(word):
        return labels[int(found[1])] if int(found[1]) < len(labels) else word
    if word in labels:
        return word
    try:
        value, levels = float(word), [float(level) for level in node.items("levels")]
        if not _is_continuous(node):
            return labels[levels.index(value)]
        if (value, value) in (intervals := list(pairwise(levels))):
            return labels[intervals.index((value, value))]
        if levels == sorted(levels) and levels[0] <= value <= levels[-1]:
            return labels[min(bisect_right(levels, value), len(levels) - 1) - 1]
    except (ValueError, IndexError):
        pass
    return word


def _table(node: Block, labels: list[str], is_short: bool, variables: Variables, scope: list[int]) -> Floats:
    if "probs" not in node.spans:
        words = node.items("functable")
        label_of = {word: _label(node, labels, word) for word in set(words)}
        return deterministic_table([label_of[word] for word in words], variables, scope)
    words = ["0" if word == "@imposs" else word for word in node.items("probs")]
    rows = math.prod(table_shape(variables, scope)) // len(labels)
    if not is_short:
        return numbers(words, rows * len(labels))
    given = numbers(words, len(words)).reshape(rows, len(labels) - 1)
    with np.errstate(over="ignore"):
        return np.column_stack([given, np.maximum(0, 1 - given.sum(axis=1))])
