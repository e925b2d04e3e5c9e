"""A tornado and a comparison of two models, as text, as JSON and as pictures."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

from sepset.inference.tornado import Swing, Tornado
from sepset.learning.differences import Comparison, edges_of, nodes_of
from sepset.learning.row_changes import is_undirected
from sepset.model.printing import joined, printable, short
from sepset.model.results import ResultList, entry_text
from sepset.views.graphviz import BLUE, GREY, LINE, ORANGE, PALE_ORANGE, Dot, aside, escaped, smaller
from sepset.views.json_documents import as_json, dump
from sepset.views.terminal import align, show_rows

MOST_SWINGS = 15
_BAR_POINTS = 260
_GREEN, _RED = "#22794a", "#bf2638"


def _entry(swing: Swing) -> str:
    own = str(swing.variable) if swing.label is None else f"{swing.variable}={swing.label}"
    return printable(own + (f" | {entry_text(swing.given.items())}" if swing.given else ""))


def show_tornado(tornado: Tornado, swings: Sequence[Swing]) -> str:
    """A row for each of some swings, and then the answer that they vary from."""
    share = f"{tornado.by * 100:g}%"
    headings = ["entry", "value", f"{share} lower", f"{share} higher", "threshold"]
    width = len(tornado._headings) - 2
    rows = [
        [_entry(each), *("-" if math.isnan(cell) else f"{cell:.6g}" for cell in each[3:])] for each in swings
    ]
    return (
        align([row[:width] for row in [headings, *rows]])
        + f"\n\n{printable(tornado.title)} = {tornado.answer:.6g}"
    )


def tornado_json(tornado: Tornado, swings: Sequence[Swing]) -> str:
    """An end at which the evidence is impossible is null, and so is a threshold that does not exist."""
    return dump(answer=tornado.answer, by=tornado.by, swings=_fields(swings, tornado._headings))


def _fields(rows: Sequence[Any], names: Sequence[str]) -> Any:
    return as_json([dict(zip(names, row, strict=False)) for row in rows])


def tornado_picture(tornado: Tornado, swings: Sequence[Swing]) -> Dot:
    """A bar to each side of the answer for each swing, coloured by the way that the entry moved."""
    answer = tornado.answer
    ends = [answer, *(end for each in swings for end in (each.low, each.high) if not math.isnan(end))]
    scale, rows = _BAR_POINTS / (max(ends) - min(ends) or 1), []
    room = (answer - min(ends)) * scale, (max(ends) - answer) * scale
    for each in swings:
        lengths = [((answer if math.isnan(end) else end) - answer) * scale for end in (each.low, each.high)]
        left, right = (
            _bar_parts([sign * length for length in lengths], own)
            for sign, own in zip((-1, 1), room, strict=True)
        )
        parts = *left[::-1], (1, GREY), *right
        least, most = (pick(answer, each.low, each.high) for pick in (min, max))
        cells = "".join(
            f'<td width="{round(width)}" height="14" fixedsize="true" bgcolor="{fill}"></td>'
            for width, fill in parts
            if round(width)
        )
        rows.append(
            f'<tr><td align="right">{smaller(escaped(_cut(_entry(each))))}</td>'
            f'<td align="right">{aside(f"{least:.4g}")}</td>'
            f'<td><table border="0" cellspacing="0" cellpadding="0"><tr>{cells}</tr></table></td>'
            f'<td align="left">{aside(f"{most:.4g}")}</td></tr>'
        )
    heading = f"<b>{escaped(_cut(tornado.title))} = {answer:.6g}</b>"
    share = f"{tornado.by * 100:g}%"
    legend = smaller(f"entry {share} lower", BLUE) + smaller(", ") + smaller(f"entry {share} higher", ORANGE)
    top = "".join(f'<tr><td colspan="4">{line}</td></tr>' for line in (heading, legend))
    dot = Dot(
        [f"The widest {len(swings):,} of {len(tornado):,} entries."] if len(swings) < len(tornado) else [], {}
    )
    dot.node(
        "tornado", f'<table border="0" cellspacing="3">{top}{"".join(rows)}</table>', shape="plain", style=""
    )
    return dot


def _bar_parts(lengths: list[float], room: float) -> list[tuple[float, str]]:
    """The widths and colours from the middle outwards. Both ends may be on one side."""
    (near, first), (far, second) = sorted(
        zip((max(0, length) for length in lengths), (BLUE, ORANGE), strict=True)
    )
    return [(near, first), (far - near, second), (room - far, "white")]


def _cut(text: str, most: int = 70) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def show_comparison(found: Comparison, count: int) -> str:
    """The variables and the edges that differ, and the `count` rows that moved most."""
    link = " - " if is_undirected(found.old) else " -> "
    lines = [
        [f"{kind} variable", printable(name)]
        for kind in ("added", "removed")
        for name in getattr(found, f"{kind}_variables")
    ]
    lines += [
        [kind, link.join(map(printable, edge))]
        for kind in ("added", "removed", "reversed")
        for edge in getattr(found, kind)
    ]
    parts = [
        align(lines) if lines else "The edges are the same.",
        f"Structural Hamming distance: {found.shd:,}",
    ]
    rows: ResultList[Any] = found.rows[:count]
    parts.append(f"\n{show_rows(rows, len(found.rows))}" if found.rows else "No row differs.")
    if found.not_compared:
        parts.append(f"Not compared, for their labels, size or lack of numbers: {joined(found.not_compared)}")
    return "\n".join(parts)


def comparison_json(found: Comparison, count: int) -> str:
    """A lag in an edge is text, such as "rain (t-1)"."""
    names = ("added", "removed", "reversed", "shd", "added_variables", "removed_variables", "not_compared")
    fields = {name: getattr(found, name) for name in names}
    return dump(**fields, rows=_fields(found.rows[:count], found._headings))


def comparison_picture(found: Comparison, limit: int) -> Dot:
    """Both graphs in one. If there are over `limit` nodes, those of the changes come first."""
    looks: dict[Any, dict[str, Any]] = {edge: {} for edge in edges_of(found.new)}
    looks |= {edge: {"color": _GREEN, "penwidth": 2.5} for edge in found.added}
    looks |= {edge: {"color": _RED, "penwidth": 2, "style": "dashed"} for edge in found.removed}
    looks |= {edge[::-1]: {"color": ORANGE, "penwidth": 2.5, "arrowhead": "empty"} for edge in found.reversed}
    moved = {row.variable: row.distance for row in reversed(found.rows) if row.variable is not None}
    changed = [
        *chain(*found.added, *found.removed, *found.reversed),
        *sorted(moved, key=moved.__getitem__, reverse=True),
    ]
    every = list(dict.fromkeys([*changed, *nodes_of(found.new), *nodes_of(found.old), *chain(*looks)]))
    keys = {name: f"v{at}" for at, name in enumerate(every[:limit])}
    caption = [
        "Green edges are added, dashed red ones removed, and orange ones reversed.",
        "An orange node shows how far its rows moved, at most.",
    ]
    caption += [f"{len(keys):,} of {len(every):,} variables are shown."] if len(keys) < len(every) else []
    dot = Dot(caption, {"ranksep": 0.4}, not is_undirected(found.old))
    for name, key in keys.items():
        label = escaped(short(name)) + (f"<br/>{aside(f'{moved[name]:.2g}')}" if name in moved else "")
        colour = (
            _GREEN if name in found.added_variables else _RED if name in found.removed_variables else LINE
        )
        dot.node(key, label, color=colour, fillcolor=PALE_ORANGE if name in moved else "white")
    for (tail, head), look in looks.items():
        if tail in keys and head in keys:
            dot.edge(keys[tail], keys[head], **look)
    return dot
