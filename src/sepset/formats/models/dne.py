"""Netica's DNE files."""

import math
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import compress, pairwise

import numpy as np

from sepset.formats.models.braces import (
    C_COMMENTS,
    STRING,
    Block,
    Scanner,
    items_of,
    quoted_in_ascii,
    read_blocks,
)
from sepset.formats.models.diagrams import Network, build_diagram, drawing_of, payoffs, spelled_nodes
from sepset.formats.models.node_positions import complete_layout
from sepset.formats.models.originals import PROPERTY
from sepset.formats.models.validation import (
    CHANCE,
    DECISION,
    UTILITY,
    Family,
    FileNode,
    Notes,
    deterministic_table,
    full_table,
    numbers,
    pair_in,
    unsupported,
)
from sepset.formats.models.writing import (
    Dialect,
    bracketed,
    parents_first,
    spelled_notes,
    visible,
)
from sepset.formats.numbers import parse_weights
from sepset.formats.source import Source
from sepset.model.rounding import ROW_TOLERANCE
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import listing

_KINDS = {"nature": CHANCE, "decision": DECISION, "utility": UTILITY}
_EMPTY_ENTRY = re.compile(r"[(,]\s*,|,\s*\)")
_WORD = re.compile(rf'{STRING}|[^\s,()"]++')
# Any word of a table but the marks for an entry that is not yet filled in.
_ENTRY = re.compile(r"(?<![^\s,(])(?!@undef\b)[^\s,()*]")
_LONE_NUMBER = re.compile(r"\(\s*+[^\s,()]++\s*+\)")
_NUMBER_LIST = re.compile(r"\([\s(]*+[.\d]")
_OTHER_LISTS = ("levels", "belief", "numcases", "likelihood", "center")
_NUMBERED_STATE = re.compile(r"#([0-9]{1,9})")
_IMPOSSIBLE = "@imposs"
_ID = r"[A-Za-z][A-Za-z0-9_]{0,29}"
_DIALECT = Dialect("DNE", _ID, _ID, visible, lambda _: True)


def read_dne(source: Source, normalize: bool) -> Network:
    """Constants and childless assumptions, which are titles and parameters of equations, are passed over."""
    networks = read_blocks(Scanner(source, C_COMMENTS))
    if len(networks) != 1 or not networks[0].header.lower().startswith("bnet"):
        raise source.error(networks[-1].position if networks else 0, "expected one 'bnet' block")
    nodes, blocks, others = [], [], []
    parents = {name for block in networks[0].blocks for name in block.items("parents")}
    for block in networks[0].blocks:
        word, name = [*block.header.split(), "", ""][:2]
        kind = block.text("kind").lower() or "nature"
        if inner := next(filter(_has_table, block.blocks), None):
            raise inner.fault(f"a node lies within {block.header[:40]!r}; is a '}}' misplaced?")
        is_title = kind == "constant" or (kind == "assume" and name not in parents)
        if is_title or not (word.lower() in ("node", "param", "define") or _has_table(block)):
            continue
        if kind not in _KINDS or word.lower() != "node" or len(block.header.split()) != 2:
            others.append((f"{kind} {word}", name, block.fault))
        elif "delays" in block.spans or "persist" in block.spans:
            others.append(("temporal node", name, block.fault))
        elif not (labels := _labels(block)) and kind != UTILITY:
            others.append(("continuous node", name, block.fault))
        elif "equation" in block.spans and not _has_entries(block) and kind != DECISION:
            others.append(("equation node with no table", name, block.fault))
        elif not _has_entries(block) and (slips := _unknown_lists(block)):
            raise block.fault(f"{name!r} has no 'probs', only {listing(slips)}")
        elif _EMPTY_ENTRY.search(block.text("parents")):
            others.append(("node with a disconnected link", name, block.fault))
        else:
            saved = "" if kind == UTILITY else block.text("evidence")
            finding = _label(block, labels, saved) if saved.strip('"') else _allowed(block, name, labels)
            bounds = block.items("levels") if _is_continuous(block) else []
            nodes.append(
                FileNode(name, labels, block.fault, finding, _notes(block), bounds, kind=_KINDS[kind])
            )
            blocks.append(block)
    if others:
        raise unsupported(others)
    short = _with_short_rows(nodes, blocks)
    families = [
        Family(
            node.name,
            block.items("parents"),
            partial(_table, block, node, node.name in short) if _has_entries(block) else None,
            block.fault,
        )
        for node, block in zip(nodes, blocks, strict=True)
    ]
    return build_diagram(nodes, families, networks[0].fault, normalize, _notes(networks[0]))


def _notes(block: Block) -> Notes:
    originals = " ".join(inner.string(PROPERTY) for inner in block.blocks).strip()
    centres = (pair_in(inner.items("center")) for inner in block.blocks)
    return Notes(block.string("title"), block.string("comment"), originals, next(filter(None, centres), None))


def _allowed(node: Block, name: str, labels: list[str]) -> set[str] | None:
    """The labels that a saved likelihood allows, if it only rules states out. Any other gives a warning."""
    words = node.items("likelihood")
    weights, fault = parse_weights(words)
    if fault or (words and (len(words) != len(labels) or len({*weights.tolist()} - {0}) != 1)):
        cause = f"the likelihood ({', '.join(words[:20])}) saved on {name!r} is not part of the model"
        warnings.warn(str(node.fault(f"{cause}; pass it with likelihoods= to apply it")), stacklevel=2)
        return None
    return None if weights.all() else set(compress(labels, weights))


def _has_table(block: Block) -> bool:
    return "probs" in block.spans or "functable" in block.spans


def _has_entries(block: Block) -> bool:
    return any(_ENTRY.search(block.text(key)) for key in ("probs", "functable"))


def _unknown_lists(node: Block) -> list[str]:
    """The keys that could be a misspelt `probs`, which must not pass for a node with no numbers yet."""
    return [key for key in node.spans if key not in _OTHER_LISTS and _NUMBER_LIST.match(node.text(key))]


def _with_short_rows(nodes: list[FileNode], blocks: list[Block]) -> set[str]:
    """The nodes whose rows omit the last probability, as early files do for all nodes or for binary ones."""
    counts = {node.name: len(node.labels) for node in nodes}
    tables = {
        node.name: block
        for node, block in zip(nodes, blocks, strict=True)
        if _ENTRY.search(block.text("probs"))
    }
    short = {
        name
        for name, block in tables.items()
        if len(block.items("probs"))
        == (counts[name] - 1) * math.prod(counts.get(parent, 0) for parent in block.items("parents"))
    }
    if len(short) == len(tables):
        return short
    binary = {name for name in short if counts[name] == 2}
    return set() if all(_may_be_half_a_table(tables[name]) for name in binary) else binary


def _may_be_half_a_table(node: Block) -> bool:
    """Whether one number for each row of a two-state node could instead be half of its rows, in full."""
    values, fault = parse_weights(_probabilities(node))
    if len(_LONE_NUMBER.findall(node.text("probs"))) == len(values):
        return False
    sums = values[:-1:2] + values[1::2]
    return bool(fault or (values > 1).any() or (abs(sums - 1) <= ROW_TOLERANCE).all())


def _probabilities(node: Block) -> list[str]:
    return ["0" if word == _IMPOSSIBLE else word for word in node.items("probs")]


def _is_continuous(node: Block) -> bool:
    return node.text("discrete").upper() == "FALSE"


def _labels(node: Block) -> list[str]:
    """The names of the states, or else their titles, which are what Netica shows, or else their levels."""
    if states := node.items("states"):
        return states
    levels, titles, count = node.items("levels"), node.items("statetitles"), node.text("numstates")
    values = [f"{low} to {high}" for low, high in pairwise(levels)] if _is_continuous(node) else levels
    if len(titles) == len(values):
        titles = [title or value for title, value in zip(titles, values, strict=True)]
    if values and len(set(titles)) < len(titles):
        return values
    return (
        titles or values or list(map(str, range(int(count) if count.isdecimal() and len(count) < 6 else 0)))
    )


def _label(node: Block, labels: list[str], word: str) -> str:
    """A state may be given by its label, by `#` and its position, or by a value among the node's levels."""
    if word.startswith('"'):
        return "".join(items_of(word))
    if found := _NUMBERED_STATE.fullmatch(word):
        return labels[int(found[1])] if int(found[1]) < len(labels) else word
    if word in node.items("states"):
        return word
    try:  # A bare number is a value, even if some title spells it.
        value, levels = float(word), [float(level) for level in node.items("levels")]
        if not _is_continuous(node):
            (state,) = (state for state, level in enumerate(levels) if level == value)
            return labels[state]
        if levels[0] > levels[-1]:
            levels, labels = levels[::-1], labels[::-1]
        if (value, value) in (intervals := list(pairwise(levels))):
            return labels[intervals.index((value, value))]
        if levels == sorted(levels) and levels[0] <= value <= levels[-1]:
            return labels[min(bisect_right(levels, value), len(levels) - 1) - 1]
    except (ValueError, IndexError):
        pass
    return word


def _table(block: Block, node: FileNode, is_short: bool, variables: Variables, scope: list[int]) -> Floats:
    """A node's table. A row of `@imposs`, for parent states that cannot occur together, becomes zeros."""
    if node.kind == UTILITY:
        return payoffs([_level(block, word) for word in block.items("functable")], variables, scope)
    if not _ENTRY.search(block.text("probs")):
        words = _WORD.findall(block.text("functable"))
        label_of = {word: _label(block, node.labels, word) for word in set(words)} | {
            _IMPOSSIBLE: node.labels[0]
        }
        table = deterministic_table([label_of[word] for word in words], variables, scope)
    elif is_short:
        words = block.items("probs")
        given = numbers(_probabilities(block), len(words)).reshape(-1, len(node.labels) - 1)
        with np.errstate(over="ignore"):
            table = np.column_stack([given, np.maximum(0, 1 - given.sum(axis=1))])
    else:
        return full_table(_probabilities(block), variables, scope)
    table[(np.reshape(words, (len(table), -1)) == _IMPOSSIBLE).all(axis=1)] = 0
    return table


def _level(node: Block, word: str) -> str:
    """The number that a word of a utility's table stands for. A state stands for its level."""
    if not (word.startswith("#") or word[0].isalpha()) or _is_continuous(node):
        return word
    states, levels = node.items("states"), node.items("levels")
    found = _NUMBERED_STATE.fullmatch(word)
    state = int(found[1]) if found else states.index(word) if word in states else len(levels)
    return levels[state] if state < len(levels) else word


def write_dne(network: Network) -> Iterator[str]:
    """Parents come before their children, as Netica writes them."""
    model = drawing_of(network)
    families, positions = spelled_nodes(network, _DIALECT, holds_undefined=True), complete_layout(model)
    yield f"// ~->[DNET-1]->~\n\nbnet network {{\n{_fields(spelled_notes(model, _DIALECT))}"
    yield "  visual V1 {\n    defdispform = LABELBOX;\n    nodelabeling = TITLE;\n  };\n"
    for family in parents_first(families):
        is_utility, values = family.kind == UTILITY, family.table
        values = values if is_utility else np.where(values.any(axis=-1, keepdims=True), values, np.nan)
        table = bracketed(values, ",").replace("nan", _IMPOSSIBLE)
        kind = "NATURE" if family.kind == CHANCE else family.kind.upper()
        yield f"\nnode {family.name} {{\n  kind = {kind};\n"
        yield f"  discrete = {'FALSE' if family.bounds or is_utility else 'TRUE'};\n"
        yield "  chance = DETERMIN;\n" if is_utility else f"  states = ({', '.join(family.labels)});\n"
        if family.labels != (titles := list(map(str, network.variables.get(family.variable, family.labels)))):
            shown = (quoted_in_ascii(visible(title).replace("\n", " ")) for title in titles)
            yield f"  statetitles = ({', '.join(shown)});\n"
        if family.bounds:
            yield f"  levels = ({', '.join(map(str, family.bounds)).replace('inf', 'INFINITY')});\n"
        yield f"  parents = ({', '.join(family.parents)});\n"
        if family.kind != DECISION:
            yield f"  {'functable' if is_utility else 'probs'} = {table};\n"
        x, y = positions[family.variable]
        yield f"{_fields(family.notes)}  visual V1 {{\n    center = ({round(x)}, {round(y)});\n  }};\n}};\n"
    yield "};\n"


def _fields(notes: Notes) -> str:
    texts = {"title": notes.title, "comment": notes.comment}
    fields = "".join(f"  {key} = {quoted_in_ascii(text)};\n" for key, text in texts.items() if text)
    if notes.originals:
        fields += f"  user U1 {{\n    {PROPERTY} = {quoted_in_ascii(notes.originals)};\n  }};\n"
    return fields
