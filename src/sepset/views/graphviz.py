"""Writing DOT, and having Graphviz lay it out. Users' text enters DOT only through `escaped`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from html import escape
from importlib.util import find_spec
from typing import Any

from sepset.model.printing import printable
from sepset.runtime.extras import require_extra
from sepset.runtime.files import write_error
from sepset.runtime.threads import fork_safe_lock

INK, GREY, LINE = "#1f2933", "#5f6b7a", "#8793a1"
BLUE, PALE_BLUE, ORANGE, PALE_ORANGE, PALE_GREY = "#2f6fb3", "#e8f1fb", "#c8570b", "#fdebd7", "#eef0f3"

# These have the same widths, so an SVG that is laid out on one machine fits its text on another.
# Graphviz measures text in whole pixels, so sizes are multiples of 3 points.
_FONT = {"fontname": "Arial,Liberation Sans,Helvetica,sans-serif", "fontcolor": INK, "fontsize": 15}
# Graphviz has global state.
_LOCK = fork_safe_lock()


def escaped(text: str) -> str:
    r"""Text for a label. Graphviz expands \N and the like even there."""
    return escape(printable(text)).replace("\\", "\\\\")


def smaller(markup: str, colour: str = INK) -> str:
    """Part of a label, in smaller letters."""
    return f'<font point-size="12" color="{colour}">{markup}</font>'


def aside(*lines: str) -> str:
    """Lines of plain text, as the minor part of a label."""
    return smaller("<br/>".join(map(escaped, lines)), GREY)


def stacked(*rows: str) -> str:
    """Parts of a label, one above another."""
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'


class Dot:
    """A graph in the making. A `label` is markup, and no other attribute may hold users' text."""

    def __init__(self, caption: list[str], layout: dict[str, object], directed: bool = False) -> None:
        self._kind, self._link = ("digraph", "->") if directed else ("graph", "--")
        self._lines: list[str] = []
        label = stacked(" ", *map(aside, caption)) if caption else ""
        self._add("graph", _FONT | {"pad": 0.15, "nodesep": 0.25, "label": label} | layout)
        shape = {"shape": "box", "style": "rounded,filled", "width": 0.4, "height": 0.4, "margin": "0.1,0.04"}
        self._add("node", _FONT | shape | {"color": BLUE, "fillcolor": PALE_BLUE})
        self._add("edge", {"color": LINE, "arrowsize": 0.7})

    def node(self, key: str, label: str, is_cut: bool = False, **attributes: object) -> None:
        """Add a node. One that is cut off from some of its neighbours is dashed."""
        dashes = {"style": f"{attributes.get('style', 'rounded,filled')},dashed"} if is_cut else {}
        self._add(key, {"id": key, "label": label} | attributes | dashes)

    def include(self, key: str) -> None:
        """Put a node, which is added elsewhere, in the box that is being drawn."""
        self._lines.append(key)

    def edge(self, tail: str, head: str, **attributes: object) -> None:
        """Add an edge. In a layered layout, its tail comes first."""
        self._add(f"{tail} {self._link} {head}", {"id": f"{tail}-{head}"} | attributes)

    @contextmanager
    def box(self, key: str, label: str, **attributes: object) -> Iterator[None]:
        """Draw a box around the nodes that are added within."""
        self._lines.append(f"subgraph cluster_{key} {{")
        self._add("graph", {"label": label, "labelloc": "t"} | attributes)
        yield
        self._lines.append("}")

    def _add(self, subject: str, attributes: dict[str, Any]) -> None:
        parts = [
            f"{key}=<{value}>" if key == "label" and value else f'{key}="{value}"'
            for key, value in attributes.items()
        ]
        self._lines.append(f"{subject} [{', '.join(parts)}]")

    def __str__(self) -> str:
        return "\n  ".join([f"{self._kind} {{", *self._lines]) + "\n}\n"


def has_graphviz() -> bool:
    """Whether pictures can be drawn."""
    return find_spec("pygraphviz") is not None


def require_graphviz() -> None:
    """Refuse before any work is done, if no picture could come of it."""
    require_extra("pygraphviz", "plot")


def render(source: str, file_format: str, options: str = "") -> bytes:
    """Lay out DOT, by the engine that it names or else in layers."""
    require_graphviz()
    with _LOCK:
        try:
            graph = _graph_class()(string=source)
        except OSError as error:
            raise write_error("a temporary file for Graphviz", error) from None
        return bytes(graph.draw(format=file_format, prog="dot", args=options))


def render_svg(source: str) -> str:
    """One `svg` element, without the titles that would show our node keys as tooltips."""
    document = render(source, "svg").decode()
    element = re.sub(r"<title>.*?</title>\n|<!--.*?-->\n", "", document.partition("<svg")[2])
    # Otherwise a browser rounds the widths of small letters, and text outgrows its box.
    return f'<svg text-rendering="geometricPrecision"{element}'


@cache
def _graph_class() -> Any:
    from pygraphviz import AGraph

    # The wheel's fontconfig is older than most systems' font settings, and says so when it first reads them.
    with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        standard_error = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            AGraph(string="graph { a }").draw(format="svg", prog="dot")
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
    return AGraph
