"""What other programs mean by their files, and what they will make of ours."""

import json
import re
from bisect import bisect_right
from itertools import product, starmap
from pathlib import Path

import numpy as np
import pytest

import sepset
from sepset import Factor, Intervals, Model

SAMPLES = Path(__file__).with_name("samples")
FORGETS = r"lacks the arcs into 'D2' from 'X'.*recall=True"


def saved(tmp_path, labels, suffix=".dne", **annotations):
    count = len(Model({"A": labels}, []).variables["A"])
    model = Model.bayesian({"A": labels}, [Factor(["A"], [1 / count] * count)]).annotate(**annotations)
    sepset.save(model, path := tmp_path / f"n{suffix}")
    again = sepset.load(path)
    assert (again.variables["A"], again.titles) == (model.variables["A"], model.titles)
    return again, path.read_text(encoding="ascii")


def test_the_comment_that_pyagrum_misspells_is_passed_over():
    assert sepset.infer(sepset.load(SAMPLES / "bad_comment.bifxml"))["wet"]["yes"] == pytest.approx(0.42)
    best = 0.569244 * 36.4426 - 0.430756 * 0.0882513
    assert sepset.load(SAMPLES / "bad_comment_decision.bifxml").solve().expected_utility == pytest.approx(
        best
    )


def test_a_discrete_utility_is_worth_its_levels(tmp_path):
    assert sepset.load(SAMPLES / "discrete_utility.dne").solve().expected_utility == pytest.approx(22)
    text = (SAMPLES / "discrete_utility.dne").read_text().replace("levels", "states = (a, b, c); levels")
    (path := tmp_path / "n.dne").write_text(text.replace("#2", "c"))
    assert sepset.load(path).solve().expected_utility == pytest.approx(22)
    path.write_text(text.replace("#2", "#3"))
    with pytest.raises(sepset.FormatError, match="'#3'"):
        sepset.load(path)


def test_a_saved_likelihood_is_kept_or_reported(tmp_path):
    text = "bnet n {{ node A {{ states = (a, b, c); probs = (0.2, 0.3, 0.5); likelihood = {}; }}; }};"
    (path := tmp_path / "n.dne").write_text(text.format("(0, 1, 1)"))
    with pytest.warns(UserWarning, match="findings were saved on 'A'"):
        assert sepset.load(path).saved_evidence == {"A": {"b", "c"}}
    path.write_text(text.format("(0, 0.5, 1)"))
    with pytest.warns(UserWarning, match=r"likelihood \(0, 0.5, 1\) saved on 'A'"):
        assert not sepset.load(path).saved_evidence


@pytest.mark.parametrize("suffix", [".dne", ".net"])
@pytest.mark.parametrize("bounds", [[0, 18, 65, 120], [-1, 0, 0.1, float("inf")]])
def test_right_closed_intervals_give_the_same_states_elsewhere(tmp_path, suffix, bounds):
    model, text = saved(tmp_path, Intervals(bounds, closed="right"), suffix)
    words = re.search(r"(?:levels|state_values) = \((.*)\)", text)[1].replace(",", " ").split()
    for number in bounds[:-1]:
        state = bisect_right(list(map(float, words)), number) - 1
        assert sepset.infer(model, {"A": number})["A"].values[state] == 1


def test_netica_sees_the_labels_and_titles(tmp_path):
    assert 'statetitles = ("-1", "1");' in saved(tmp_path, ["-1", "1"])[1]
    assert "statetitles" not in saved(tmp_path, ["low", "high"])[1]
    _, text = saved(tmp_path, ["大", 'é"\\'], titles={"A": "Größe \U0001f600"})
    assert r'title = "\FF\FEG\00r\00\F6\00\DF\00e\00\20\00\3D\D8\00\DE";' in text


def test_recall_is_not_assumed_where_it_changes_the_answer(tmp_path):
    network = sepset.load(path := SAMPLES / "limited_memory.bifxml")
    for ask in (network.solve, network.annotate(title="T").solve, network.do({"D1": "0"}).solve):
        with pytest.raises(sepset.ModelError, match=FORGETS):
            ask()
    for suffix in (".json", ".xml", ".net"):
        sepset.save(network, saved := tmp_path / f"n{suffix}")
        with pytest.raises(sepset.ModelError, match=FORGETS):
            sepset.load(saved).solve()
        assert sepset.load(saved, recall=True).solve().expected_utility == 100
    for suffix in (".dne", ".xdsl"):
        with pytest.raises(sepset.ModelError, match=FORGETS):
            sepset.save(network, tmp_path / f"n{suffix}")
    assert network.solve({"X": "1"}).expected_utility == 100
    assert network.do({"X": "1"}).solve().expected_utility == 100
    assert sepset.load(path, recall=True).solve().expected_utility == 100


def forgetful(tmp_path, sees, payoffs):
    """X is a fair coin. The utility is over X, D1 and D2."""
    document = {
        "version": 2,
        "variables": {"X": 2, "D1": 2, "D2": 2},
        "factors": [{"scope": ["X"], "table": [0.5, 0.5]}],
        "recall": False,
        "decisions": [["D1", sees[0]], ["D2", sees[1]]],
        "utilities": [{"scope": ["X", "D1", "D2"], "values": payoffs.tolist()}],
    }
    (path := tmp_path / "n.json").write_text(json.dumps(document))
    return sepset.load(path)


@pytest.mark.parametrize("sees", [([], []), ([], ["X"]), (["X"], ["X"]), (["X"], []), (["X"], ["D1"])])
def test_without_recall_the_value_is_that_of_the_best_policy_that_forgets(tmp_path, sees):
    random, solved = np.random.default_rng(0), 0
    for payoffs in random.integers(3, size=(30, 2, 2, 2)):

        def value(first, second, payoffs=payoffs):
            total = 0
            for x in (0, 1):
                d1 = first[x * len(sees[0])]
                total += payoffs[x, d1, second[sum({"X": x, "D1": d1}[name] for name in sees[1])]] / 2
            return total

        try:
            strategy = forgetful(tmp_path, sees, payoffs).solve()
        except sepset.ModelError:
            assert "X" in sees[0] and "X" not in sees[1]  # noqa: PT018
            continue
        rules, solved = list(product((0, 1), repeat=2)), solved + 1
        assert strategy.expected_utility == pytest.approx(max(starmap(value, product(rules, rules))))
        assert "X" in sees[1] or "X" not in strategy.policy["D2"].observations
        chances = sepset.infer(strategy.model).joint(["X", "D1", "D2"]).values
        assert (chances * payoffs).sum() == pytest.approx(strategy.expected_utility)
    assert solved >= 3


def test_without_recall_the_order_is_free_and_no_option_is_valued_with_memory(tmp_path):
    def network(decisions, utilities):
        variables = {name: ["0", "1"] for name in ["X", *decisions]}
        document = {"version": 2, "variables": variables, "factors": [{"scope": ["X"], "table": [0.5, 0.5]}]}
        document |= {"recall": False, "decisions": decisions}
        document["utilities"] = [{"scope": scope, "values": values} for scope, values in utilities]
        (path := tmp_path / "n.json").write_text(json.dumps(document))
        return sepset.load(path)

    apart = network(
        {"D1": ["X"], "D2": []}, [(["X", "D1"], [[4, 0], [0, 2]]), (["X", "D2"], [[3, 0], [0, 1]])]
    )
    sepset.save(apart, tmp_path / "n.net")
    assert sepset.load(tmp_path / "n.net").solve().expected_utility == 4.5
    guess = [[[12, 10], [12, 0]], [[12, 0], [12, 10]]]
    relay = network(
        {"D1": ["X"], "D2": ["D1"], "D3": ["D2"]}, [(["D1"], [0, -1000]), (["X", "D2", "D3"], guess)]
    )
    assert relay.solve().expected_utility == 12
    with pytest.raises(sepset.ModelError, match="relies on memory"):
        relay.solve().options("D3")


def test_nor_is_it_for_pyagrums_own_objects():
    diagram = pytest.importorskip("pyagrum.influence_diagram").loadID(str(SAMPLES / "limited_memory.bifxml"))
    with pytest.raises(sepset.ModelError, match=FORGETS):
        sepset.from_pyagrum(diagram).solve()
    assert sepset.from_pyagrum(diagram, recall=True).solve().expected_utility == 100
