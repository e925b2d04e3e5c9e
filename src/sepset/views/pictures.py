"""`draw`: which picture suits what, and the picture as a file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sepset.decisions.information import skeleton_of
from sepset.decisions.network import DecisionNetwork
from sepset.inference.junction_tree import JunctionTree
from sepset.inference.posterior import Posterior, infer
from sepset.inference.settings import check_count
from sepset.inference.stepwise.elimination import Elimination
from sepset.model.model import Model, as_model, as_structure, scopes_of
from sepset.model.variables import Name
from sepset.planning.grouping import propose_groups
from sepset.runtime.errors import FormatError, ModelError, listing
from sepset.runtime.files import PathLike, replacing
from sepset.temporal.dynamic_model import DynamicModel
from sepset.views import cluster_pictures, network_pictures
from sepset.views.excerpts import Focus
from sepset.views.graphviz import Dot, render, render_svg, require_graphviz
from sepset.views.outline import Outline

if TYPE_CHECKING:
    from sepset.inference.tornado import Tornado
    from sepset.learning.differences import Comparison

MODEL_KINDS = ("directed", "undirected", "factor-graph", "super-nodes")
ORDER_KINDS = ("fill-in", "junction-tree")
KINDS = (*MODEL_KINDS, "posterior", *ORDER_KINDS)
MOST_NODES = 100
_EXTENSIONS = (".svg", ".png", ".dot", ".gv")

Subject = Model | DecisionNetwork | DynamicModel | Posterior | JunctionTree | Elimination
Groups = Mapping[Name, Iterable[Name]]


class Picture:
    """A drawing, which a notebook shows as it is. `dot` is its source, in Graphviz's language."""

    def __init__(self, dot: str) -> None:
        self.dot = dot

    def svg(self) -> str:
        """The picture as SVG."""
        return render_svg(self.dot)

    def png(self) -> bytes:
        """The picture as PNG, at 144 dots to the inch, or fewer if a side would pass 8,000 pixels."""
        return render(self.dot, "png", "-Gdpi=144 -Gsize=55,55")

    def save(self, path: PathLike) -> None:
        """Write a .svg, .png, or .dot or .gv file. A failure leaves any old file as it was."""
        extension = check_extension(path, _EXTENSIONS)
        if extension == ".png":
            content = self.png()
        else:
            content = (self.svg() if extension == ".svg" else self.dot).encode()
        with replacing(path) as draft:
            draft.write_bytes(content)

    def _repr_svg_(self) -> str:
        return self.svg()

    def __repr__(self) -> str:
        return "<Picture: see .save(path), .svg(), .png() and .dot>"


def check_extension(path: PathLike, known: tuple[str, ...] = _EXTENSIONS) -> str:
    """The extension of a file to be written, in lower case."""
    if not isinstance(path, str | os.PathLike):
        raise FormatError(f"expected the path of a file, not a {type(path).__name__}")
    if (extension := Path(path).suffix.lower()) not in known:
        raise FormatError(f"{path}: cannot be written: its name must end in one of {listing(known)}")
    return extension


def draw(
    subject: "Subject | Tornado | Comparison",
    kind: str | None = None,
    *,
    groups: Groups | None = None,
    strengths: Any = None,
    around: Iterable[Name] = (),
    limit: int = MOST_NODES,
) -> Picture:
    """Draw a model, a posterior, a junction tree, an elimination, a tornado or a comparison.

    This needs the `plot` extra.

    Parameters
    ----------
    subject
        By default a model is drawn as its graph, a posterior as bars, a tree as its clusters, and an
        elimination as its fill-in edges. Decisions are drawn as boxes, and utilities as diamonds. A dynamic
        model is drawn as one step, with its parents from earlier steps in grey.
    kind
        "directed", "undirected", "factor-graph", "super-nodes", "posterior", "fill-in" or "junction-tree".
    groups
        The super nodes to draw, as for `Model.merge`. By default, those of `propose_groups`.
    strengths
        A frame from `edge_strengths`, to be drawn as the widths of a Bayesian network's edges.
    around
        The variables to start from, if not all is drawn. By default, the largest cluster, the first evidence,
        or the variable in the most factors.
    limit
        The most nodes to draw, with three times as many edges. A caption says what was left out.

    Examples
    --------
    >>> draw(asia(xray="yes")).svg()[:4]
    '<svg'
    """
    require_graphviz()
    if not isinstance(subject, Subject):
        return _review(subject, kind is None and groups is None and strengths is None and not around, limit)
    is_directed = isinstance(subject, DecisionNetwork | DynamicModel) or (
        isinstance(subject, Model) and subject.is_bayesian
    )
    if is_directed and kind in (None, "directed") and groups is None:
        return _arcs(subject, strengths, around, limit)
    if strengths is not None:
        raise ModelError("strengths are drawn only on the directed graph of a Bayesian or dynamic network")
    if isinstance(subject, DecisionNetwork | DynamicModel):
        subject = as_model(subject)
    subject = as_structure(subject) if isinstance(subject, Model) else subject
    model = subject if isinstance(subject, Model) else subject.model
    kind = _usual_kind(subject, groups) if kind is None else kind
    if kind not in KINDS:
        raise ModelError(f"kind must be one of {listing(KINDS)}, not {kind!r}")
    if groups is not None and kind != "super-nodes":
        raise ModelError(f"groups are drawn only in the kind 'super-nodes', not in {kind!r}")
    if kind == "directed" and not model.is_bayesian:
        raise ModelError("only a Bayesian network has a directed graph; try 'undirected' or 'factor-graph'")
    return Picture(str(_drawing(subject, model, kind, groups, focus_on(model, around, limit))))


def _review(subject: Any, is_plain: bool, limit: int) -> Picture:
    from sepset.inference.tornado import Tornado
    from sepset.learning.differences import Comparison
    from sepset.views import reviews

    if not isinstance(subject, Tornado | Comparison):
        kinds = "a model, posterior, junction tree, elimination, tornado or comparison"
        raise ModelError(f"expected {kinds}, not an object of type {type(subject).__name__}")
    if not (is_plain and check_count(limit, "limit")):
        raise ModelError(
            "a tornado or a comparison has one picture, whose only option is a limit of at least 1"
        )
    if isinstance(subject, Comparison):
        return Picture(str(reviews.comparison_picture(subject, limit)))
    return Picture(str(reviews.tornado_picture(subject, subject[: min(limit, reviews.MOST_SWINGS)])))


def _arcs(network: Any, strengths: Any, around: Iterable[Name], limit: int) -> Picture:
    if isinstance(network, DynamicModel):
        nodes, looks = network_pictures.one_step(network)
    elif isinstance(network, DecisionNetwork):
        nodes, looks = skeleton_of(network), network_pictures.decision_looks(network)
    else:
        nodes, looks = as_structure(network), {}
    widths = {} if strengths is None else network_pictures.strength_looks(nodes, strengths)
    return Picture(str(network_pictures.network(nodes, focus_on(nodes, around, limit), True, looks, widths)))


def focus_on(model: Model, around: Iterable[Name], limit: int) -> Focus:
    """Check which part of a model is to be shown."""
    if check_count(limit, "limit") == 0:
        raise ModelError("limit must be at least 1")
    return Focus(scopes_of(model).variables.positions(around, "around"), limit)


def _usual_kind(subject: Subject, groups: Groups | None) -> str:
    if groups is not None:
        return "super-nodes"
    if isinstance(subject, Model):
        return "directed" if subject.is_bayesian else "undirected"
    if isinstance(subject, Posterior):
        return "posterior"
    return "junction-tree" if isinstance(subject, JunctionTree) else "fill-in"


def _drawing(
    subject: Model | Posterior | JunctionTree | Elimination,
    model: Model,
    kind: str,
    groups: Groups | None,
    focus: Focus,
) -> Dot:
    if kind in ORDER_KINDS:
        if isinstance(subject, Posterior):
            raise ModelError(f"a posterior has no {kind!r} picture; draw a junction tree or an elimination")
        outline = Outline(JunctionTree(model) if isinstance(subject, Model) else subject)
        return (cluster_pictures.fill_in if kind == "fill-in" else cluster_pictures.junction_tree)(
            outline, focus
        )
    if kind == "posterior":
        if isinstance(subject, Elimination):
            raise ModelError("an elimination has no 'posterior' picture; draw what sepset.infer returns")
        given = infer(subject) if isinstance(subject, Model) else subject
        return network_pictures.posterior_bars(
            given.infer() if isinstance(given, JunctionTree) else given, focus
        )
    if kind == "super-nodes":
        return network_pictures.super_nodes(model, propose_groups(model) if groups is None else groups, focus)
    if kind == "factor-graph":
        return network_pictures.factor_graph(model, focus)
    return network_pictures.network(model, focus, kind == "directed", {}, {})


def check_unobserved(model: Model, rest: Model, around: Iterable[Name]) -> tuple[Name, ...]:
    """Variables of `model` to centre on, which must be in the `rest` that evidence has left of it."""
    variables = scopes_of(model).variables
    names = variables.named(variables.positions(around, "around"))
    if observed := [name for name in names if name not in rest.variables]:
        raise ModelError(f"around: {observed[0]!r} is observed, so no step removes it")
    return names
