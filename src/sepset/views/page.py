"""An explanation as one page. It holds every scene, and its script shows one and marks the pictures."""

from html import escape
from importlib.util import find_spec

from sepset.model.printing import printable
from sepset.runtime.extras import require_extra
from sepset.views.cluster_pictures import cluster_tree, filled_graph
from sepset.views.graphviz import Dot, has_graphviz, render_svg
from sepset.views.scenes import Scene
from sepset.views.story import Story

_MOST_IN_A_SMALL_FRAME = 12


def page(story: Story, scenes: list[Scene]) -> str:
    """The HTML, with its style, script and pictures inline."""
    require_extra("jinja2", "plot")
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("sepset.views", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    graph = filled_graph(story.outline, story.graph, [])
    sideways = Dot([], {"id": "tree", "rankdir": "LR", "ranksep": 0.15, "nodesep": 0.15})
    tree = cluster_tree(story.outline, story.clusters, sideways)
    return templates.get_template("page.html").render(
        name=printable(story.posterior.model.title) if story.posterior.model.title else "",
        scenes=scenes,
        is_large=len(story.graph.part.nodes) > _MOST_IN_A_SMALL_FRAME,
        figures=[
            ("graph", "Graph, with fill-in dashed", story.graph.part, render_svg(str(graph))),
            ("clusters", "Junction tree", story.clusters, render_svg(str(tree))),
        ],
        lives=_lives(story),
        marks=[_marks(story, scene) for scene in scenes],
    )


def framed(story: Story, scenes: list[Scene]) -> str | None:
    """The page in a frame, for a notebook. None without the `plot` extra, so that the text is shown."""
    if not (has_graphviz() and find_spec("jinja2")):
        return None
    style = "width:100%;height:760px;border:1px solid #d5dae1"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page(story, scenes))}"></iframe>'


def _lives(story: Story) -> dict[str, tuple[int, int]]:
    """For each part of the pictures, the first and the last step at which it is there. The start is -1."""
    step_of, graph, end = story.outline.step_of, story.graph, len(story.outline.buckets)
    lives = {f"v{variable}": (-1, step_of[variable]) for variable in graph.part.nodes}
    for first, second in graph.part.edges:
        lives[f"v{first}-v{second}"] = (
            graph.added.get((first, second), -1),
            min(step_of[first], step_of[second]),
        )
    lives |= {f"c{index}": (index, end) for index in story.clusters.nodes}
    for sender, receiver in story.clusters.edges:
        lives[f"s{sender}"] = lives[f"c{sender}-s{sender}"] = sender, end
        lives[f"s{sender}-c{receiver}"] = receiver, end
    return lives


def _marks(story: Story, scene: Scene) -> dict[str, str]:
    """The role of each part of the pictures that a scene is about, as in its formulas."""
    if (index := scene.step) is None:
        return {}
    bucket = story.outline.buckets[index]
    marks = {f"v{variable}": "near" for variable in bucket.separator}
    marks |= {f"v{bucket.variable}": "current", f"c{index}": "current", f"s{index}": "result"}
    if scene.phase == "back":
        return marks | {f"c{bucket.receiver}": "input"}
    marks |= {f"s{sender}": "input" for sender in bucket.senders}
    return marks | {f"v{a}-v{b}": "new" for a, b in story.graph.added_at(index)}
