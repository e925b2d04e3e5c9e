"""Looking at a model and editing it, against enumeration."""

import pickle
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from oracle import SEEDS, Case, assert_answers, bayesian_cases, markov_cases

import sepset
from sepset import Factor, Model

ASIA = sepset.load("examples/asia.bif")
SMALL_CASES = st.one_of(bayesian_cases(), markov_cases())


def generic(case, random):
    """The same graph, with tables that have no independence beyond the graph's."""
    variables = {name: ["a", "b"] for name in case.names}
    tables = [random.uniform(0.05, 1, [2] * len(factor.scope)) ** 2 for factor in case.factors]
    if case.bayesian:
        tables = [table / table.sum(axis=-1, keepdims=True) for table in tables]
    factors = [Factor(factor.scope, table) for factor, table in zip(case.factors, tables, strict=True)]
    return Case(variables, factors, bayesian=case.bayesian)


def is_independent(case, first, second, observed):
    joint = case.joint([*first, *second, *observed]).reshape(2 ** len(first), 2 ** len(second), -1)
    joint /= joint.sum(axis=(0, 1))
    return abs(joint - joint.sum(axis=0) * joint.sum(axis=1)[:, None]).max() < 1e-13


@pytest.mark.slow
@given(SMALL_CASES, SEEDS)
def test_independence_agrees_with_enumeration(case, seed):
    random = np.random.default_rng(seed)
    case = generic(case, random)
    for _ in range(5):
        roles = random.integers(4, size=len(case.names))
        sets = [[name for name, own in zip(case.names, roles, strict=True) if own == at] for at in range(3)]
        assert case.model.independent(*sets) == is_independent(case, *sets)


@settings(max_examples=50)
@given(SMALL_CASES, SEEDS)
def test_the_blanket_is_what_a_variable_depends_on_given_all_else(case, seed):
    case = generic(case, np.random.default_rng(seed))
    name, *others = case.names
    expected = [one for one in others if not is_independent(case, [name], [one], set(others) - {one})]
    assert list(case.model.markov_blanket(name)) == expected


@pytest.mark.slow
@given(bayesian_cases(), SEEDS)
def test_an_intervention_agrees_with_the_truncated_product(case, seed):
    random = np.random.default_rng(seed)
    chosen = {name: str(random.choice(case.variables[name])) for name in case.names if random.random() < 0.4}
    kept = [factor for factor in case.factors if factor.scope[-1] not in chosen]
    evidence = {name: finding for name, finding in case.evidence.items() if name not in chosen}
    expected = Case(case.variables, kept, evidence | chosen, case.likelihoods)
    posterior = sepset.infer(case.model.do(chosen), evidence, case.likelihoods)
    if expected.log_z == -np.inf:
        assert posterior.log_z == -np.inf
    else:
        assert_answers(posterior, expected)


@settings(max_examples=50)
@given(markov_cases(), SEEDS)
def test_removing_and_adding_back_gives_the_same_answers(case, seed):
    random = np.random.default_rng(seed)
    gone = {name: labels for name, labels in case.variables.items() if random.random() < 0.4}
    smaller = case.model.remove(list(gone))
    assert [each.scope for each in smaller.factors] == [
        each.scope for each in case.factors if gone.keys().isdisjoint(each.scope)
    ]
    again = smaller.add(gone, [each for each in case.factors if not gone.keys().isdisjoint(each.scope)])
    assert sepset.infer(again, case.evidence, case.likelihoods).log_z == pytest.approx(case.log_z, abs=1e-9)


def test_looking_up_a_family():
    assert ASIA.table("cancer").to_dict()["yes", "yes"] == 0.1
    assert (ASIA.parents("smoker"), set(ASIA.children("smoker"))) == ((), {"cancer", "bronchitis"})
    assert ASIA.parents("either") == ASIA.table("either").scope[:-1]


def test_a_tuple_is_one_name_if_the_model_has_it():
    model = ASIA.rename({"cancer": ("lung", 1), "either": ("lung", 2)})
    assert model.independent(("lung", 1), "xray", given=("lung", 2))
    assert not model.independent(("asia", "smoker"), ("lung", 1))
    assert not model.independent("xray", "xray")
    assert model.independent("xray", ("lung", 2), given={"xray": "yes"})


def test_replacing_tables_may_turn_an_arc_and_leaves_the_old_model():
    model = Model.bayesian({"A": 2, "B": 2}, [Factor(["A"], [0.5, 0.5]), Factor(["A", "B"], np.eye(2))])
    turned = model.replace([Factor(["B"], [1, 3]), Factor(["B", "A"], [[1, 1], [4, 0]])], normalize=True)
    assert sepset.infer(turned)["A"][0] == pytest.approx(0.25 * 0.5 + 0.75)
    assert (turned.parents("A"), model.parents("A"), model.table("A")[0]) == (("B",), (), 0.5)


def test_replacing_one_edge_of_a_model_whose_edges_share_a_table():
    model = Model.pairwise(np.ones((3, 2)), [(0, 1), (1, 2)], [[2, 1], [1, 2]])
    changed = model.replace(Factor.from_log([2, 1], np.log([[1, 2], [3, 4]])))
    for a, b, c in product(range(2), repeat=3):
        weight = (1 + (a == b)) * (1 + 2 * c + b)
        assert changed.log_score({0: a, 1: b, 2: c}) == pytest.approx(np.log(weight))


def test_blank_factors_stay_blank_until_they_are_replaced():
    model = ASIA.add({"cough": 2}, Factor.blank(["bronchitis", "cough"])).remove("xray")
    assert [each.scope[-1] for each in model.factors if each.is_blank] == ["cough"]
    with pytest.raises(sepset.ModelError, match="no numbers"):
        sepset.infer(model)
    assert sepset.infer(model.replace(Factor(["cough"], [0.1, 0.9])))["cough"][1] == pytest.approx(0.9)


def test_names_and_labels_can_be_swapped():
    model = ASIA.rename({"xray": "smoker", "smoker": "xray"}, labels={"smoker": {"yes": "no", "no": "yes"}})
    assert sepset.infer(model, {"xray": "no"})["cancer"]["yes"] == pytest.approx(0.1)
    assert ASIA.rename({"xray": "scan"}, labels={"scan": {"no": 0}}).variables["scan"] == ("yes", 0)


def test_saved_findings_follow_edits(tmp_path):
    (tmp_path / "m.json").write_text(
        '{"version": 1, "kind": "bayesian", "variables": {"A": ["x", "y"]}, "evidence": {"A": "x"},'
        '"factors": [{"scope": ["A"], "table": [0.5, 0.5]}]}'
    )
    with pytest.warns(UserWarning, match="findings were saved"):
        model = sepset.load(tmp_path / "m.json")
    assert model.rename({"A": "B"}, {"A": {"x": "z"}}).saved_evidence == {"B": "z"}
    assert model.do({"A": "y"}).saved_evidence == model.remove("A").saved_evidence == {}


MARKOV = Model({"A": 2, "B": 2}, [Factor(["A"], [1, 2])] * 2)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda: ASIA.table("cancr"), "did you mean 'cancer'"),
        (lambda: ASIA.replace(Factor(["cancer", "smoker"], np.eye(2))), "cycle"),
        (lambda: ASIA.replace(Factor(["smoker"], [1, 3])), "sum to 4"),
        (lambda: ASIA.replace(Factor(["smoker"], [1, 0, 0])), r"needs \(2,\)"),
        (lambda: ASIA.replace([ASIA.table("xray")] * 2), "both replace"),
        (lambda: ASIA.replace([[0.5, 0.5]]), "must be a sepset.Factor, not (tuple|list)"),
        (lambda: ASIA.add({"xray": 2}), "already has a variable 'xray'"),
        (lambda: ASIA.add({"cough": 2}), "'cough' is the child .* of 0 tables"),
        (lambda: ASIA.remove("smoker"), "'smoker' is a parent of"),
        (lambda: ASIA.rename({"xray": "smoker"}), "two variables would be named 'smoker'"),
        (lambda: ASIA.rename(labels={"xray": {"yes": "no"}}), "label 'no' twice"),
        (lambda: ASIA.rename(labels={"xray": {"maybe": "x"}}), "no label 'maybe'"),
        (lambda: ASIA.rename(["xray"]), "must be a mapping"),
        (lambda: ASIA.do({"xray": {"yes", "no"}}), "one label"),
        (lambda: ASIA.annotate(positions={"xray": (1, np.nan)}), "two finite numbers"),
        (lambda: ASIA.annotate(titles={"xray": 3}), "must be text"),
        (lambda: MARKOV.parents("A"), "Markov network"),
        (lambda: MARKOV.do({"A": 0}), "Markov network"),
        (lambda: MARKOV.replace(Factor(["A"], [1, 1])), "2 factors over"),
        (lambda: MARKOV.replace(Factor(["B"], [1, 1])), "0 factors over"),
    ],
)
def test_a_bad_edit_is_refused_with_its_cause(edit, message):
    with pytest.raises(sepset.SepsetError, match=message):
        edit()


def calls_made(work):
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(calls)


def test_look_ups_and_edits_of_tables_take_no_step_for_each_variable():
    def calls_for(count):
        steps = [Factor([at, at + 1], np.eye(2)) for at in range(count - 1)]
        chain = Model.bayesian(dict.fromkeys(range(count), 2), [Factor([0], [0.5, 0.5]), *steps])
        size = len(pickle.dumps(chain))

        def work():
            assert chain.table(5).scope == (*chain.parents(5), *chain.children(4))
            assert chain.independent(1, 3, 2)
            assert chain.do({7: 1}).replace(steps[3]).parents(7) == ()

        calls = calls_made(work)
        assert len(pickle.dumps(chain)) == size
        return calls

    assert calls_for(3000) < 1.5 * calls_for(300)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_answers_as_frames(library):
    import narwhals as nw

    model = Model({"A": ["x", "y"], "value": 2}, [Factor(["A", "value"], [[1, 2], [3, 4]])])
    table = nw.from_native(model.factors[0].to_frame(library)).to_dict(as_series=False)
    assert table == {"A": [*"xxyy"], "value": [0, 1, 0, 1], "value_": [1, 2, 3, 4]}
    assert nw.from_native(sepset.infer(model).marginals().to_frame(library)).to_dict(as_series=False) == {
        "variable": ["A", "A", "value", "value"],
        "label": ["x", "y", 0, 1] if library == "pandas" else ["x", "y", "0", "1"],
        "probability": pytest.approx([0.3, 0.7, 0.4, 0.6]),
    }


def test_answers_have_a_likeliest_label_and_print_with_their_labels():
    model = Model({"A": ["<x>", "y"], "B": 3}, [Factor(["A", "B"], [[4, 0, 0], [0, 3, 3]])])
    marginals = sepset.infer(model).marginals()
    assert (marginals.likeliest(), model.factors[0].likeliest()) == ({"A": "y", "B": 0}, ("<x>", 0))
    assert repr(marginals) == "{'A': {'<x>': 0.4, 'y': 0.6},\n 'B': {0: 0.4, 1: 0.3, 2: 0.3}}"
    assert marginals.only([1]).to_frame()["probability"].tolist() == pytest.approx([0.4, 0.3, 0.3])
    assert "&lt;x&gt;" in marginals._repr_html_()
    assert "log score" in sepset.infer(model).max_marginals()._repr_html_()
