"""Titles, comments, positions and real names, through loading, editing and saving."""

import json
import re
from itertools import combinations
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings, strategies as st
from oracle import bayesian_cases

import sepset
from sepset import Factor

ASIA = sepset.load("examples/asia.bif")
SUFFIXES = [".json", ".xdsl", ".net", ".dne", ".bif", ".xml"]
GENIE = """<smile version="1.0" id="N"><nodes>
<cpt id="A"><state id="x"/><state id="y"/><probabilities>.3 .7</probabilities></cpt>
<cpt id="B"><state id="x"/><state id="y"/><parents>A</parents><probabilities>1 0 0 1</probabilities></cpt>
</nodes><extensions><genie version="1.0" app="GeNIe" name="Pumps"><comment>By R&amp;D</comment>
<node id="A"><name>Main pump</name><position>11 20 90 61</position><comment>Two
lines</comment></node>
<node id="B"><name>B</name><position>200 120 280 160</position></node>
</genie></extensions></smile>"""


def through(model, path):
    sepset.save(model, path)
    return sepset.load(path)


def notes_of(model):
    return model.title, model.comment, dict(model.titles), dict(model.comments)


def test_genies_titles_and_boxes_survive_edits_and_json(write, tmp_path):
    model = sepset.load(write("m.xdsl", GENIE))
    assert notes_of(model) == ("Pumps", "By R&D", {"A": "Main pump"}, {"A": "Two\nlines"})
    edited = model.rename({"A": "P"}).do({"B": "x"}).add({"C": ["u"]}, Factor(["C"], [1]))
    sepset.save(through(edited, tmp_path / "m.json"), tmp_path / "out.xdsl")
    nodes = ElementTree.parse(tmp_path / "out.xdsl").iterfind("extensions/genie/node")
    drawn = {node.get("id"): (node.findtext("name"), node.findtext("position")) for node in nodes}
    assert (drawn["P"], drawn["B"]) == (("Main pump", "11 20 90 61"), ("B", "200 120 280 160"))
    assert int(drawn["C"][1].split()[0]) > 280
    assert dict(model.remove("B").positions) == {"A": (50.5, 40.5)}


def test_the_nodes_of_a_submodel_are_set_beside_the_rest(write):
    text = re.sub(r'<node id="B">.*', r'<submodel id="S">\g<0></submodel>', GENIE)
    positions = sepset.load(write("m.xdsl", text.replace("200 120 280 160", "11 20 90 61"))).positions
    assert positions["B"][0] - positions["A"][0] > 79


def test_hugins_positions_are_kept_and_are_the_other_way_up(write, tmp_path):
    text = r"""net { HR_Desc = "a\nb"; } potential (A) { data = (1); } potential (B | A) { data = (1); }
    node A { label = "Top"; position = (5 300); states = ("x"); }
    node B { position = (7 9); states = ("x"); }"""
    model = sepset.load(write("m.net", text))
    assert notes_of(model) == ("", "a\nb", {"A": "Top"}, {})
    assert dict(model.positions) == {"A": (5, 9), "B": (7, 300)}
    sepset.save(model, tmp_path / "out.net")
    assert "position = (5 300)" in (tmp_path / "out.net").read_text()
    positions = through(model, tmp_path / "m.xdsl").positions
    assert positions["B"][1] - positions["A"][1] == 291


def test_neticas_comments_run_over_lines(write):
    text = 'bnet N { node A { states = (x); probs = (1); comment = "one \\\n\ttwo\\n\\"3\\"";'
    model = sepset.load(write("m.dne", text + "visual V1 { center = (4, 5); }; }; };"))
    assert (model.comments["A"], model.positions["A"]) == ('one two\n"3"', (4, 5))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=40)
@given(
    st.lists(st.text(st.sampled_from("an \n\r\t\"\\%;{}<&=/*é\x00雨'"), min_size=1), min_size=4, max_size=4)
)
def test_any_text_comes_back(tmp_path, suffix, texts):
    model = ASIA.annotate(
        title=texts[0], comment=texts[1], titles={"xray": texts[2]}, comments={"asia": texts[3]}
    )
    model = model.rename({"xray": "chest X-ray"})
    assert notes_of(through(model, tmp_path / f"m{suffix}")) == notes_of(model)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_positions_come_back(tmp_path, suffix):
    model = ASIA.annotate(
        positions={name: (100 + at, 90 * at + 50) for at, name in enumerate(ASIA.variables)}
    )
    assert through(model, tmp_path / f"m{suffix}").positions == model.positions


@settings(max_examples=40)
@given(bayesian_cases())
def test_a_layout_has_parents_above_children_and_no_overlap(tmp_path, case):
    positions = through(case.model, tmp_path / "m.xdsl").positions
    assert all(
        positions[one][1] < positions[name][1] for name in case.names for one in case.model.parents(name)
    )
    for (x, y), (other_x, other_y) in combinations(positions.values(), 2):
        assert abs(x - other_x) > 120 or abs(y - other_y) > 48


def test_a_wide_layer_is_folded(tmp_path):
    names = [f"v{at}" for at in range(400)]
    model = sepset.Model.bayesian({name: ["x"] for name in names}, [Factor([name], [1]) for name in names])
    positions = through(model, tmp_path / "m.net").positions
    assert len(set(positions.values())) == 400
    assert max(x for x, _ in positions.values()) < 5000


def test_generated_ids_show_the_real_name_and_yield_to_later_changes(tmp_path):
    path = tmp_path / "m.xdsl"
    sepset.save(ASIA.rename({"xray": "X-ray?"}, {"xray": {"yes": "<5"}}), path)
    text = path.read_text()
    assert ElementTree.parse(path).findtext("extensions/genie/node[@id='X_ray']/name") == "X-ray?"
    path.write_text(text.replace('id="X_ray"', 'id="scan"').replace('id="x5"', 'id="low"'))
    assert sepset.load(path).variables["scan"] == ("low", "no")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".xdsl", ".net", ".bif", ".bifxml"])
def test_peers_open_files_that_have_everything(tmp_path, suffix):
    import pyagrum
    from pgmpy import readwrite

    model = sepset.Model.bayesian(
        {'Age "now"': sepset.Intervals([0, 5, 1e999], ["low", "high"])}, [Factor(['Age "now"'], [0.25, 0.75])]
    )
    model = model.add({"B": ["u", "v"]}, Factor(['Age "now"', "B"], [[1, 0], [0, 1]]))
    model = model.annotate(
        title='A "net"', comment="x = 1;\ny", comments={"B": "50% {a}"}, positions={"B": (9, 9)}
    )
    sepset.save(model, path := str(tmp_path / f"m{suffix}"))
    assert pyagrum.getPosterior(pyagrum.loadBN(path), target="B").tolist() == pytest.approx([0.25, 0.75])
    reader = getattr(readwrite, {".bifxml": "XMLBIF"}.get(suffix, suffix[1:].upper()) + "Reader")
    assert len(reader(path).get_model().edges) == 1


def test_json_is_of_version_2_only_if_it_must_be(tmp_path):
    numbered = sepset.Model({(0, 1): 2}, [])
    for model, version in ((ASIA.annotate(comment="Old"), 1), (numbered.annotate(titles={(0, 1): "New"}), 2)):
        assert notes_of(through(model, tmp_path / "m.json")) == notes_of(model)
        assert json.loads((tmp_path / "m.json").read_text())["version"] == version


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ('"titles": {"B": "x"}', "no variable 'B'"),
        ('"positions": {"A": [1]}', "two finite"),
        ('"titles": [1]', "must map"),
    ],
)
def test_bad_annotations_in_json_are_named(write, part, message):
    with pytest.raises(sepset.FormatError, match=f"line 2: .*{message}"):
        sepset.load(write("m.json", f'{{"version": 2, "variables": {{"A": 2}}, "factors": [],\n{part}}}'))


def test_a_drawing_that_starts_at_the_top_edge_stays_on_hugins_page(tmp_path):
    model = ASIA.annotate(positions={name: (100, 90 * at) for at, name in enumerate(ASIA.variables)})
    sepset.save(model, path := tmp_path / "m.net")
    heights = [int(y) for y in re.findall(r"position = \(100 (-?\d+)\)", path.read_text())]
    assert heights == list(range(630, -1, -90))
