"""Decision networks to and from files, pyAgrum and pictures."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from decision_oracle import random_parts, rolled_back
from oil import network as oil

import sepset
from sepset import DecisionNetwork, Factor, Utility

SAMPLES = Path(__file__).with_name("samples")
SUFFIXES = [".xdsl", ".net", ".xml", ".dne", ".json"]


def changed(tmp_path, suffix, *changes):
    text = (SAMPLES / f"picnic{suffix}").read_text(encoding="utf-8")
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    (path := tmp_path / f"picnic{suffix}").write_text(text, encoding="utf-8")
    return sepset.load(path)


def test_an_intervention_may_not_lead_to_a_row_that_has_no_numbers(tmp_path):
    network = sepset.load(SAMPLES / "picnic.dne")
    rainy = network.do({"Weather": "rain"})
    assert rainy.solve().expected_utility == pytest.approx(2)
    for start in (network, rainy, network.annotate(title="Picnic")):
        with pytest.raises(sepset.ModelError, match=r"'Mood' has no numbers given Ask=no, Forecast=wet"):
            start.do({"Forecast": "wet"})
    with pytest.raises(sepset.ModelError, match="'Tip' has no numbers"):
        network.do({"Forecast": "wet", "Mood": "good"})
    for suffix in (".json", ".dne"):
        sepset.save(network, path := tmp_path / f"picnic{suffix}")
        with pytest.raises(sepset.ModelError, match="'Tip' has no numbers"):
            sepset.load(path).do({"Forecast": "wet", "Mood": "good"})
    with pytest.raises(sepset.FormatError, match="cannot leave values of 'Tip' undefined"):
        sepset.save(network, tmp_path / "picnic.xdsl")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_format_gives_the_picnic_its_value(suffix):
    """Asking costs 1, and gives 0.24 * 2 + 0.14 * 3 indoors and 0.06 * -8 + 0.56 * 10 outdoors."""
    strategy = sepset.load(SAMPLES / f"picnic{suffix}").solve()
    assert strategy.options("Ask") == pytest.approx({"yes": 5.02, "no": 4.6})
    assert strategy.policy["Place"][{"Ask": "yes", "Forecast": "wet"}] == "indoors"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*become text")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_random_networks_keep_their_value_through_a_file(tmp_path, suffix):
    rng = np.random.default_rng(len(suffix))
    for _ in range(30):
        network = DecisionNetwork(*(parts := random_parts(rng)))
        sepset.save(network, tmp_path / f"n{suffix}")
        loaded = sepset.load(tmp_path / f"n{suffix}")
        assert list(loaded.decisions) == list(network.decisions)
        assert loaded.solve().expected_utility == pytest.approx(rolled_back(*parts), abs=1e-10)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_names_titles_and_positions_survive(tmp_path, suffix):
    names = ["ciel gris", 'go "out"?', "coût €"]
    network = DecisionNetwork(
        {names[0]: ["<5", "5+"], names[1]: ["no way", "yes"]},
        [Factor(names[:1], [0.4, 0.6])],
        {names[1]: names[:1]},
        [Utility(names[:2], [[0, -1], [0, 2]], names[2], weight=2)],
    ).annotate(
        title="Day out",
        titles={name: name.upper() + "!" for name in names},
        comments={names[2]: "<b> & more"},
        positions={name: (100, 100 + 80 * at) for at, name in enumerate(names)},
    )
    sepset.save(network, tmp_path / f"n{suffix}")
    loaded = sepset.load(tmp_path / f"n{suffix}")
    for part in ("variables", "decisions", "title", "titles", "comments"):
        assert getattr(loaded, part) == getattr(network, part)
    assert np.diff([loaded.positions[name] for name in names], axis=0).tolist() == [[0, 80]] * 2
    assert loaded.utilities[0].weight == (2 if suffix in (".xdsl", ".json") else 1)
    assert loaded.solve().expected_utility == pytest.approx(2.4)
    assert list(loaded.solve().model.titles) == names[:2]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_utility_keeps_its_axes_over_a_gate_whose_states_are_written_in_another_order(tmp_path, suffix):
    network = DecisionNetwork(
        {name: ["no", "yes"] for name in ("flu", "fever", "treat")},
        [Factor(["flu"], [0.75, 0.25]), Factor.noisy_or("fever", {"flu": 0.8}, on="yes")],
        {"treat": ["fever"]},
        [Utility(["fever", "treat"], [[0, -1], [-20, -5]])],
    )
    sepset.save(network, tmp_path / f"n{suffix}")
    assert sepset.load(tmp_path / f"n{suffix}").solve().expected_utility == pytest.approx(-5 * 0.2)


def test_utilities_with_no_decisions_need_no_solving_for_probabilities():
    network = sepset.load(SAMPLES / "utility_only.xdsl")
    assert network.solve().expected_utility == pytest.approx(3)
    assert network.solve({"A": "y"}).expected_utility == 10
    assert (
        sepset.infer(network)["A"]["y"]
        == sepset.JunctionTree(network).infer()["A"]["y"]
        == pytest.approx(0.3)
    )


def test_an_open_order_is_refused_only_where_it_matters(tmp_path):
    unlinked = ("<parents>Forecast</parents>", "")
    assert changed(tmp_path, ".xdsl", *unlinked).solve().expected_utility == pytest.approx(4.6)
    peeking = ('<state id="no"/></decision>', '<state id="no"/><parents>Weather</parents></decision>')
    with pytest.raises(sepset.FormatError, match=r"line \d+: .*'Ask' and 'Place' is left open.*'Weather'"):
        changed(tmp_path, ".xdsl", *unlinked, *peeking)


def test_sorting_the_keys_of_a_json_file_keeps_the_order_of_decisions(tmp_path):
    network = DecisionNetwork(
        dict.fromkeys("xba", 2),
        [Factor(["x"], [0.5, 0.5])],
        {"b": ["x"], "a": []},
        [Utility(["x", "a"], np.eye(2))],
    )
    sepset.save(network, path := tmp_path / "n.json")
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document, sort_keys=True))
    assert sepset.load(path).solve().expected_utility == pytest.approx(1)
    path.write_text(json.dumps(document | {"decisions": dict(document["decisions"])}))
    with pytest.raises(sepset.FormatError, match="left open"):
        sepset.load(path)


def test_tables_in_per_cent_are_read(tmp_path):
    assert changed(tmp_path, ".xml", "0.3 0.7", "30 70").solve().expected_utility == pytest.approx(5.02)


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        (".xdsl", "<weights>2 1</weights>", "<expression>Fun*Fee</expression>", "'Half' .*by an expression"),
        (".xdsl", "<weights>2 1</weights>", "<weights>2</weights>", "1 weights where it needs 2"),
        (".xdsl", "<weights>2 1</weights>", "<weights>2 nan</weights>", "'nan', which is not a finite"),
        (".xdsl", "Fun Fee", "Fun Ask", "'Ask', which is not a utility"),
        (".xdsl", "Fun Fee", "Fun Total", "cycle"),
        (".xdsl", "2 -8 3 10", "2 -8 3", "'Fun' has 3 numbers where it needs 4"),
        (".xdsl", "<parents>Forecast", "<parents>Forcast", "'Forcast', which is not declared"),
        (".xdsl", "<parents>Forecast", "<parents>Fee", "the utility 'Fee' is a parent of 'Place'"),
        (".net", "potential (Ask)", "potential (Ask | Forecast)", "cycle"),
        (".net", "data = (-1 0);", "model_data = (1);", "expressions"),
        (".net", "potential (Place | Forecast) { }", "", "'Place' has no table"),
        (".xml", "<TABLE>-1 0</TABLE>", "", "the utility 'Fee' has no numbers"),
        (".xml", "0.3 0.7", "3 7", "normalize=True"),
        (".dne", "functable = (-1, 0);", 'equation = "Fee (Ask) = 1";', "equation node with no table 'Fee'"),
        (".dne", "(-1, 0)", "(-1, @undef)", r"'Fee' has no numbers for \(Ask=no\), which can arise"),
        (".dne", "(0.8, 0.2, 0)", "(@imposs, @imposs, @imposs)", "'Forecast' has no numbers given"),
        (".json", '"values": [-1', '"table": [-1', "utility 1 needs the keys"),
        (".json", '"decision"', '"bayesian"', 'needs "kind": "decision"'),
        (".json", '"Ask": [],', '"Ask": ["Forecast"],', "cycle"),
    ],
)
def test_what_cannot_be_solved_is_refused_by_name_and_line(tmp_path, suffix, old, new, message):
    with pytest.raises(sepset.FormatError, match=rf"line \d+: .*{message}"):
        changed(tmp_path, suffix, old, new)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_damaged_file_loads_or_is_refused(tmp_path, suffix):
    rng, words = random.Random(0), (SAMPLES / f"picnic{suffix}").read_text(encoding="utf-8").split(" ")
    refused = 0
    for _ in range(150):
        damaged, at = list(words), rng.randrange(len(words))
        damaged[at : at + rng.randrange(3)] = rng.sample(words, rng.randrange(2))
        (path := tmp_path / f"n{suffix}").write_text(" ".join(damaged), encoding="utf-8")
        try:
            sepset.load(path)
        except sepset.FormatError:
            refused += 1
    assert 0 < refused < 150


def test_a_format_with_no_decisions_is_not_written(tmp_path):
    with pytest.raises(sepset.FormatError, match="holds no decisions"):
        sepset.save(oil, tmp_path / "oil.bif")
    assert not list(tmp_path.iterdir())


def test_pyagrum_agrees_through_objects_and_through_files(tmp_path):
    diagrams = pytest.importorskip("pyagrum.influence_diagram")
    sepset.save(oil, tmp_path / "oil.bifxml")
    for diagram in (sepset.to_pyagrum(oil), diagrams.loadID(str(tmp_path / "oil.bifxml"))):
        engine = diagrams.ShaferShenoyLIMIDInference(diagram)
        engine.makeInference()
        assert engine.MEU()["mean"] == pytest.approx(22.5)
    rng = np.random.default_rng(0)
    for _ in range(30):
        diagram = sepset.to_pyagrum(DecisionNetwork(*(parts := random_parts(rng))))
        assert sepset.from_pyagrum(diagram).solve().expected_utility == pytest.approx(rolled_back(*parts))


def test_pictures_have_boxes_and_diamonds_and_notebooks_have_tables():
    pytest.importorskip("pygraphviz")
    lines = sepset.draw(oil).dot.splitlines()
    for name, shape in {"oil": "ellipse", "drill": "box", "payoff": "diamond"}.items():
        assert f'shape="{shape}"' in next(line for line in lines if f"<{name}>" in line)
    assert sum("->" in line for line in lines) == 6
    assert "<img" in oil._repr_html_()
    assert "cannot arise" not in oil.solve()._repr_html_()


def two_guesses(tmp_path, order):
    """`a` sees x and guesses it, and `b` guesses y. Nothing orders them, and z is x xor y."""
    guesses = [{"scope": scope, "values": [[1, 0], [0, 1]]} for scope in (["x", "a"], ["y", "b"])]
    xor = {"scope": ["x", "y", "z"], "table": [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]}
    document = {
        "version": 2,
        "kind": "decision",
        "variables": {name: ["no", "yes"] for name in "xyzab"},
        "factors": [*({"scope": [name], "table": [0.5, 0.5]} for name in "xy"), xor],
        "decisions": {name: ["x"] * (name == "a") for name in order},
        "utilities": guesses,
    }
    (path := tmp_path / "guesses.json").write_text(json.dumps(document))
    return sepset.load(path)


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_an_open_order_is_refused_when_a_question_makes_it_matter(tmp_path, order):
    network = two_guesses(tmp_path, order)
    assert network.solve().expected_utility == pytest.approx(1.5)
    assert network.value_of_information("y") == pytest.approx(0.5)
    with pytest.raises(sepset.ModelError, match=r"left open.*'b' could use 'y'"):
        network.value_of_information("y", before="a")
    copies = [network, network.do({"x": "no"}), pickle.loads(pickle.dumps(network))]
    for suffix in SUFFIXES:
        sepset.save(network, tmp_path / f"n{suffix}")
        copies.append(sepset.load(tmp_path / f"n{suffix}", recall=True))
    for each in copies:
        with pytest.raises(sepset.ModelError, match=r"left open.*'b' could use 'x'"):
            each.solve({"z": "no"})


def test_a_root_with_no_table_can_be_solved_for_once_it_is_observed(tmp_path):
    network = changed(tmp_path, ".xml", "<TABLE>0.3 0.7</TABLE>", "")
    whole = sepset.load(SAMPLES / "picnic.xml")
    for label in network.variables["Weather"]:
        found, expected = (each.solve({"Weather": label}).options("Ask") for each in (network, whole))
        assert found == pytest.approx(expected)
    with pytest.raises(sepset.ModelError, match=r"'Weather' has no probabilities.*as evidence"):
        network.solve()
