"""Pictures are read back from their SVG, and compared with graphs and numbers worked out apart."""

import io
import itertools
import re
import subprocess
import sys
from xml.etree import ElementTree

import awkward
import networkx as nx
import numpy as np
import pygraphviz
import pytest
from hypothesis import given, settings, strategies as st
from oracle import CASES, Case, eliminate_vertex, grid, neighbours
from PIL import Image
from student import ORDER, STUDENT

import sepset
from sepset.views.pictures import KINDS
from sepset.views.timeline import timeline

SVG = "{http://www.w3.org/2000/svg}"


class Drawn:
    def __init__(self, picture):
        self.root = ElementTree.fromstring(picture.svg())
        groups = list(self.root.iter(f"{SVG}g"))
        self.nodes = {group.get("id"): group for group in groups if group.get("class") == "node"}
        self.edges = {group.get("id"): group for group in groups if group.get("class") == "edge"}
        self.caption = " ".join(text.text for text in groups[0].findall(f"{SVG}text"))

    def texts(self, key):
        return [text.text for text in self.nodes[key].iter(f"{SVG}text")]

    def links(self, dashed=False):
        return {
            tuple(self.texts(end)[0] for end in key.split("-"))
            for key, edge in self.edges.items()
            if ("stroke-dasharray" in edge.find(f"{SVG}path").attrib) == dashed
        }


def unordered(pairs):
    return set(map(frozenset, pairs))


@pytest.fixture
def asia():
    return sepset.load("examples/asia.bif")


def test_arrows_run_from_parent_to_child():
    tables = [([], "b"), (["b"], "a"), (["a", "b"], "c")]
    factors = [
        sepset.Factor([*parents, child], np.full([2] * (len(parents) + 1), 0.5)) for parents, child in tables
    ]
    drawn = Drawn(sepset.draw(sepset.Model.bayesian(dict.fromkeys("cab", 2), factors)))
    assert drawn.links() == {("b", "a"), ("a", "c"), ("b", "c")}
    assert all(edge.find(f"{SVG}polygon") is not None for edge in drawn.edges.values())


def test_a_factor_graph_joins_each_factor_to_its_scope():
    links = {(f"φ{at}", name) for at, factor in enumerate(STUDENT.factors, 1) for name in factor.scope}
    assert unordered(Drawn(sepset.draw(STUDENT, "factor-graph")).links()) == unordered(links)


@settings(max_examples=30)
@given(CASES, st.data())
def test_fill_in_is_what_eliminating_the_graph_adds(case, data):
    order, graph = data.draw(st.permutations(case.names)), neighbours(case.model)
    own = unordered((name, other) for name in graph for other in graph[name])
    filled = unordered(
        pair for name in order for pair in itertools.combinations(eliminate_vertex(graph, name), 2)
    )
    assert unordered(Drawn(sepset.draw(case.model, "undirected")).links()) == own
    drawn = Drawn(sepset.draw(sepset.eliminate(case.model, order)))
    assert (unordered(drawn.links()), unordered(drawn.links(dashed=True))) == (own, filled - own)
    assert dict(map(drawn.texts, drawn.nodes)) == {name: str(at) for at, name in enumerate(order, 1)}


@pytest.mark.parametrize("subject", [sepset.JunctionTree(STUDENT, ORDER), sepset.eliminate(STUDENT, ORDER)])
def test_the_student_tree_has_its_factors_separators_and_sizes(subject):
    drawn = Drawn(sepset.draw(subject, "junction-tree"))
    assert drawn.texts("c0") == ["Cluster 1", "C", ", D", "φ1, φ2", "4 entries"]
    assert drawn.texts("c4") == ["Cluster 5", "G", ", S, L, J", "φ6", "16 entries"]
    assert drawn.texts("s4") == ["S, L, J", "τ5: 8 entries"]
    receivers = {key for key in drawn.edges if key.startswith("s")}
    assert receivers == {"s0-c1", "s1-c2", "s2-c4", "s3-c4", "s4-c5", "s5-c6", "s6-c7"}


def test_bars_are_the_posterior_and_evidence_is_marked(asia):
    evidence, likelihoods = {"xray": "yes", "asia": {"yes", "no"}}, {"smoker": [0.2, 0.7]}
    case = Case(dict(asia.variables), list(asia.factors), evidence, likelihoods)
    drawn = Drawn(sepset.draw(sepset.infer(asia, evidence, likelihoods)))
    marks = {"xray": ["observed"], "asia": ["one of several"], "smoker": ["likelihood"]}
    for key, node in drawn.nodes.items():
        name = drawn.texts(key)[0]
        yes, no = case.joint([name])
        assert drawn.texts(key) == [name, *marks.get(name, []), "yes", f"{yes:.3f}", "no", f"{no:.3f}"]
        corners = re.findall(r"([\d.]+),", node.find(f"{SVG}polygon").get("points"))
        assert np.ptp(list(map(float, corners))) / 60 == pytest.approx(yes, abs=0.01)


def test_many_labels_give_way_to_the_likeliest():
    model = sepset.Model({"n": 100}, [sepset.Factor(["n"], np.arange(100))])
    texts = Drawn(sepset.draw(model, "posterior")).texts("v0")
    assert texts[1::2] == [*map(str, range(93, 100)), "(93 others)"]
    assert texts[-1] == f"{sum(range(93)) / 4950:.3f}"


def test_the_rows_of_a_grid_merge_into_a_chain():
    picture = sepset.draw(grid(4, 3), groups={f"row {row}": range(3 * row, 3 * row + 3) for row in range(4)})
    drawn = Drawn(picture)
    assert [drawn.texts(key) for key in sorted(drawn.nodes) if key[0] == "m"] == [
        [f"row {row}", "8 states"] for row in range(4)
    ]
    assert {link for link in drawn.links() if "row" in link[0]} == {
        (f"row {at}", f"row {at + 1}") for at in range(3)
    }
    graph = pygraphviz.AGraph(string=picture.dot)  # Its subgraphs live only as long as it does.
    boxes = graph.get_subgraph("cluster_groups").subgraphs()
    assert {frozenset(box.nodes()) for box in boxes} == {
        frozenset(f"v{3 * row + column}" for column in range(3)) for row in range(4)
    }


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text(kind, capfd):
    picture = sepset.draw(awkward.MODEL, kind)
    drawn = Drawn(picture)
    shown = {text for key in drawn.nodes for text in drawn.texts(key)}
    assert shown >= set(awkward.SHOWN.values())
    assert kind != "posterior" or shown >= {f"{text}!" for text in awkward.SHOWN.values()}
    assert {element.tag.removeprefix(SVG) for element in drawn.root.iter()} <= {
        "svg",
        "g",
        "text",
        "path",
        "polygon",
    }
    assert picture.png().startswith(b"\x89PNG")
    assert not capfd.readouterr().err


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_large_model_is_drawn_in_part_and_says_so(kind):
    model = grid(250, 4)
    drawn = Drawn(sepset.draw(sepset.JunctionTree(model, range(1000)), kind, around=[501], limit=30))
    shown = [key for key in drawn.nodes if key[0] in "vfc"]
    assert 15 < len(shown) <= 30
    assert re.search(rf"The {len(shown)} of [\d,]+ .* nearest 501\.", drawn.caption)
    assert "v501" in shown or "c501" in shown


def test_the_part_that_is_drawn_is_the_nearest():
    model = grid(30, 30)
    drawn = Drawn(sepset.draw(model, around=[465], limit=13))
    distances = nx.single_source_shortest_path_length(nx.Graph(neighbours(model)), 465, cutoff=2)
    dashed = {key: "stroke-dasharray" in node.find(f"{SVG}path").attrib for key, node in drawn.nodes.items()}
    assert dashed == {f"v{name}": distance == 2 for name, distance in distances.items()}


def test_each_extension_gives_its_format(asia, tmp_path):
    for name in ("a.svg", "a.PNG", "a.dot"):
        sepset.draw(asia).save(tmp_path / name)
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag == f"{SVG}svg"
    assert Image.open(io.BytesIO((tmp_path / "a.PNG").read_bytes())).format == "PNG"
    assert pygraphviz.AGraph(string=(tmp_path / "a.dot").read_text("utf-8")).number_of_edges() == 8


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: sepset.draw("asia.bif"), "not an object of type str"),
        (lambda: sepset.draw(STUDENT, "pie"), "kind must be one of"),
        (lambda: sepset.draw(STUDENT, "directed"), "only a Bayesian network"),
        (lambda: sepset.draw(STUDENT, "fill-in", groups={}), "only in the kind 'super-nodes'"),
        (lambda: sepset.draw(STUDENT, groups={"x": ["C"], "y": ["C"]}), "'C' is in two groups"),
        (lambda: sepset.draw(STUDENT, around=["Q"]), "around: there is no variable 'Q'"),
        (lambda: sepset.draw(sepset.eliminate(STUDENT, keep="J"), "junction-tree", around="J"), "no step"),
        (lambda: sepset.draw(STUDENT, limit=0), "limit must be"),
        (lambda: sepset.draw(sepset.infer(STUDENT), "fill-in"), "a posterior has no"),
        (lambda: sepset.draw(sepset.eliminate(STUDENT), "posterior"), "an elimination has no"),
        (lambda: sepset.draw(STUDENT).save("a.jpg"), "must end in one of"),
        (lambda: sepset.draw(STUDENT).save(None), "expected the path"),
        (lambda: sepset.draw(STUDENT).save("no/such/folder.svg"), "cannot be written"),
    ],
)
def test_bad_requests_name_their_cause(attempt, cause):
    with pytest.raises(sepset.SepsetError, match=cause):
        attempt()


def test_drawing_libraries_are_not_imported_until_used():
    later = {"pygraphviz", "jinja2", "sepset.views.graphviz"}
    code = "import sys, sepset; assert 'rich' not in sys.modules; "
    code += f"import sepset.cli.running; assert not {later} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_timeline_shortens_a_long_name_as_other_pictures_do():
    name = "left" + "-" * 60 + "right"
    drawn = timeline({name: (["a", "b"], np.array([[0.5, 0.5]]))}, []).dot
    assert "P(left--------------------…------------------right)" in drawn
