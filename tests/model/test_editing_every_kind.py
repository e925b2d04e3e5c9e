"""Decision networks and dynamic models are inspected and edited as a `Model` is."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import sepset
from sepset import DecisionNetwork, DynamicModel, Factor, Lag, Model, ModelError, Utility
from sepset.decisions.information import has_open_order, known_without_recall
from sepset.decisions.network import from_arcs

LABELS = {"a": ["yes", "no"], "b": sepset.Intervals([0, 1, 5], labels=["low", "high"])}
TABLES = [Factor(["a"], [0.3, 0.7]), Factor(["a", "b"], [[0.8, 0.2], [0.1, 0.9]])]
LATER = Factor([Lag("a"), "a"], [[0.7, 0.3], [0.4, 0.6]])
GAIN = Utility(["a", "d"], [[5, 0], [-3, 0]], name="gain", weight=2)
DYNAMIC = DynamicModel(LABELS, [*TABLES, LATER])
NETWORK = DecisionNetwork(LABELS | {"d": ["go", "stay"]}, TABLES, {"d": ["b"]}, [GAIN])
every_kind = pytest.mark.parametrize("model", [Model.bayesian(LABELS, TABLES), DYNAMIC, NETWORK], ids=repr)


@every_kind
def test_every_kind_is_inspected_and_edited_alike(model):
    model = model.annotate(title="T", comments={"b": "note"})
    assert (model.parents("b"), model.children("a")[0], model.table("b")["no", "low"]) == (("a",), "b", 0.1)
    edited = model.replace(Factor(["b"], [1, 3]), normalize=True)
    assert (edited.parents("b"), edited.table("b")["high"], model.parents("b")) == ((), 0.75, ("a",))
    assert (type(edited), edited.title, edited.comments) == (type(model), "T", {"b": "note"})
    swapped = model.rename({"a": "b", "b": "a"}, labels={"a": {"no": "never"}, "b": {"low": "small"}})
    assert (swapped.table("a")["never", "small"], swapped.comments) == (0.1, {"a": "note"})


@every_kind
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.table("c"), "'c'"),
        (lambda model: model.children("c"), "'c'"),
        (lambda model: model.rename({"c": "e"}), "'c'"),
        (lambda model: model.rename({"a": "b"}), "two variables would be named 'b'"),
        (lambda model: model.replace([TABLES[1], TABLES[1]]), "factors 0 and 1 would both replace"),
        (lambda model: model.replace(Factor(["b"], [1, 3])), "sum"),
        (lambda model: model.replace(Factor(["b", "a"], np.eye(2))), "cycle"),
        (lambda model: model.replace(Factor(["a", "b"], np.eye(3))), "factor 0, .* has shape"),
        (lambda model: model.replace(3), "factor 0"),
    ],
)
def test_every_kind_refuses_alike(model, edit, message):
    with pytest.raises(ModelError, match=message):
        edit(model)


def test_decisions_and_utilities_are_nodes():
    assert [*map(NETWORK.parents, ["d", "gain"])] == [("b",), ("a", "d")]
    assert [*map(NETWORK.children, ["a", "b", "d", "gain"])] == [("b", "gain"), ("d",), ("gain",), ()]
    assert NETWORK.table("gain")["no", "go"] == -3
    for refused in (lambda: NETWORK.table("d"), lambda: NETWORK.replace(Factor(["d"], [1, 0]))):
        with pytest.raises(ModelError, match="'d' is a decision"):
            refused()
    with pytest.raises(ModelError, match="cannot be known before 'd'"):
        NETWORK.replace(Factor(["d", "b"], np.eye(2)))


def test_a_utility_is_replaced_by_its_name_or_its_scope():
    assert NETWORK.replace(Utility(["d"], [1, 4], name="gain")).solve().expected_utility == pytest.approx(4)
    edited = NETWORK.replace([Utility(["d", "a"], [[10, 0], [0, 0]]), Factor(["a"], [0.5, 0.5])])
    assert (edited.solve().expected_utility, edited.parents("gain")) == (pytest.approx(5), ("d", "a"))
    with pytest.raises(ModelError, match="0 utilities named 'loss'"):
        NETWORK.replace(Utility(["d"], [1, 4], name="loss"))


def test_decisions_options_and_utilities_are_renamed():
    edited = NETWORK.annotate(titles={"gain": "G"}).rename({"gain": "u", "d": "e"}, {"d": {"go": "run"}})
    assert (edited.titles, edited.decisions, edited.table("u")["yes", "run"]) == (
        {"u": "G"},
        {"e": ("b",)},
        5,
    )
    assert edited.solve().expected_utility == pytest.approx(2 * (0.24 * 5 - 0.07 * 3))


def test_an_open_order_and_a_lack_of_recall_survive():
    network = from_arcs(LABELS | {"d": 2, "e": 2}, TABLES, {"d": ["b"], "e": []}, [GAIN], recall=False)
    edited = pickle.loads(pickle.dumps(network.replace(TABLES[0]).rename({"b": "c"})))
    assert has_open_order(edited)
    assert known_without_recall(edited) == {"d": ["c"], "e": []}


def test_undefined_rows_and_payoffs_survive():
    network = pickle.loads((Path(__file__).parent / "released/undefined-0.2.0.pickle").read_bytes())[
        "network"
    ]
    edited = network.replace(network.table("U")).rename({"B": "child", "U": "gain"})
    for setting, table in (({"A": "b"}, "'child'"), ({"C": "f"}, "'gain'")):
        with pytest.raises(ModelError, match=f"{table} has no numbers"):
            pickle.loads(pickle.dumps(edited)).do(setting)


def test_a_table_replaces_that_with_its_longest_lag():
    def chances(model):
        return model.infer({"b": [None] * 3}).filtered("a")[:, 0]

    assert chances(DYNAMIC.replace(Factor(["a"], [1, 0]))) == pytest.approx([1, 0.7, 0.61])
    assert chances(DYNAMIC.replace(Factor([Lag("a"), "a"], np.eye(2)))) == pytest.approx([0.3] * 3)
    longer = DYNAMIC.replace(Factor([Lag("a", 2), "a"], np.eye(2)))
    assert chances(longer) == pytest.approx([0.3, 0.49, 0.3])
    assert [longer.parents("a", step=step) for step in range(3)] == [(), (Lag("a"),), (Lag("a", 2),)]
    assert (longer.children(Lag("a", 2)), longer.children(Lag("a"))) == (("a",), ())
    gappy = DynamicModel(LABELS, [*TABLES, longer.table("a")])
    assert gappy.replace(LATER).parents("a") == (Lag("a"),)


def test_lags_static_variables_and_intervals_follow_a_renaming():
    model = DynamicModel(LABELS | {"s": 2}, [*TABLES, LATER, Factor(["s"], [0.5, 0.5])], static=["s"])
    edited = model.rename({"a": "x", "s": "t"}, {"a": {"yes": "on"}, "b": {"low": "small"}})
    assert (edited.static, edited.parents("x"), edited.table("x")["no", "on"]) == (("t",), (Lag("x"),), 0.4)
    assert edited.infer({"b": [0.5]}).filtered("x")[0, 0] == pytest.approx(0.24 / 0.31)
    with pytest.raises(ModelError, match="static"):
        edited.replace(Factor(["x", "t"], np.eye(2)))
