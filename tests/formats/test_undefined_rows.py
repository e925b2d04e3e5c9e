"""Rows and roots that a file leaves without numbers."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sepset
from sepset import Factor, Lag

SAMPLES = Path(__file__).with_name("samples")
NO_NUMBERS = r"'Loss' has no numbers given Fault=yes, Act=run, which can arise"
CASES = pd.DataFrame({"Fault": "no", "Act": "run", "Loss": ["none", "big"]})


def plain():
    return sepset.load(SAMPLES / "imposs.dne").solve().model


def netica(tmp_path, nodes):
    (path := tmp_path / "n.dne").write_text(f"bnet n {{ {nodes} }};", encoding="utf-8")
    return sepset.load(path)


def test_answers_that_do_not_depend_on_a_row_are_given():
    assert sepset.load(SAMPLES / "imposs.dne").solve().expected_utility == pytest.approx(9.9 - 1)
    assert sepset.load(SAMPLES / "unreachable_zero_row.xml").solve().expected_utility == pytest.approx(5.5)
    assert sepset.infer(plain().do({"Act": "stop"}))["Loss"]["big"] == 0
    assert sepset.infer(plain()).sensitivity("Act", "run").probability == 1
    assert not plain().table("Loss").values[1].any()


@pytest.mark.parametrize(
    "same",
    [
        lambda model: model,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: sepset.Model.bayesian(model.variables, model.factors[::-1]),
        lambda model: model.add({"X": 2}, Factor(["X"], [0.5, 0.5])).remove("X"),
        lambda model: model.rename({"Act": "A"}).rename({"A": "Act"}),
        lambda model: sepset.fit(model, CASES),
    ],
)
def test_whatever_would_use_a_row_is_refused(same):
    model = same(plain())
    with pytest.raises(sepset.ModelError, match=NO_NUMBERS):
        model.do({"Fault": "yes"})
    with pytest.raises(sepset.ModelError, match=NO_NUMBERS):
        model.replace(Factor(["Fault"], [0.9, 0.1]))
    with pytest.raises(sepset.ModelError, match="rows that have no numbers, in the table of 'Loss'"):
        sepset.infer(model).sensitivity("Loss", "big")
    whole = model.replace(Factor(["Fault", "Loss"], [[1, 0], [0.3, 0.7]]))
    assert sepset.infer(whole.do({"Fault": "yes"}))["Loss"]["big"] == pytest.approx(0.7)


@pytest.mark.parametrize("suffix", [".json", ".dne", ".xml", ".net", ".xdsl", ".bif"])
def test_saving_keeps_a_row_undefined(tmp_path, suffix):
    for original in [plain(), *[sepset.load(SAMPLES / "imposs.dne")] * (suffix != ".bif")]:
        sepset.save(original, path := tmp_path / f"n{suffix}")
        assert suffix != ".dne" or path.read_text().count("@imposs") == 4
        with pytest.raises(sepset.ModelError, match=NO_NUMBERS):
            sepset.load(path).do({"Fault": "yes"})


def test_no_result_shows_numbers_in_such_a_row():
    model = plain()
    assert np.exp(model.log_entries) == pytest.approx(
        np.concatenate([each.values.ravel() for each in model.factors])
    )
    merged = model.merge({"all": ["Loss"]})
    assert not next(each for each in merged.factors if len(each.scope) == 3).values[1].any()


def test_a_fit_that_leads_to_such_a_row_is_refused():
    blanks = plain().replace(Factor.blank(name) for name in (["Fault", "Loss"], ["Fault"]))
    model = sepset.fit(blanks, CASES, prior=0, fixed=["Act"]).replace(plain().table("Loss"))
    with pytest.raises(sepset.ModelError, match=NO_NUMBERS):
        sepset.fit(model, pd.DataFrame({"Fault": ["yes"]}), update=True, fixed=["Loss", "Act"])


def test_an_undefined_utility_is_never_taken_for_zero(tmp_path):
    (path := tmp_path / "n.json").write_text(
        """{"version": 2, "variables": {"A": 2, "D": 2}, "factors": [{"scope": ["A"], "table": [1, 0]}],
        "decisions": [["D", []]], "utilities": [{"scope": ["A", "D"], "values": [[1, 2], [null, null]]}]}"""
    )
    read = sepset.load(path)
    rebuilt = sepset.DecisionNetwork(read.variables, read.factors, read.decisions, read.utilities)
    assert rebuilt.solve().expected_utility == 2
    with pytest.raises(sepset.ModelError, match=r"no numbers for \(A=1, D=0\)"):
        rebuilt.do({"A": 1})
    with pytest.raises(sepset.ModelError, match="undefined"):
        sepset.to_pyagrum(read)


def test_a_wide_network_with_one_such_row_loads(tmp_path):
    """A grid of 45 by 45 is far too wide for a query, but only the tables with zeros matter."""
    names = {(row, column): f"v{row}_{column}" for row in range(45) for column in range(45)}
    factors = []
    for (row, column), name in names.items():
        parents = [names[at] for at in ((row - 1, column), (row, column - 1)) if at in names]
        table = np.broadcast_to([1, 0] if name == "v44_44" else [0.3, 0.7], [2] * len(parents) + [2])
        factors.append({"scope": [*parents, name], "table": table.tolist()})
    factors.append({"scope": ["v44_44", "last"], "table": [[0.5, 0.5], [0, 0]]})
    variables = dict.fromkeys([*names.values(), "last"], 2)
    document = {"version": 2, "kind": "bayesian", "variables": variables, "factors": factors}
    (path := tmp_path / "n.json").write_text(json.dumps(document))
    assert sepset.load(path).table("last").values.tolist() == [[0.5, 0.5], [0, 0]]


def test_a_fitted_model_with_such_rows_is_saved(tmp_path):
    fitted = sepset.fit(plain(), CASES)
    sepset.save(fitted, tmp_path / "n.json")
    assert np.array_equal(sepset.load(tmp_path / "n.json").table("Loss").values, fitted.table("Loss").values)


@pytest.mark.parametrize(
    ("root", "table"),
    [
        ("({}, {})", "probs = ((1, 0), (@imposs, @imposs))"),
        ("({})", "probs = ((1), (@imposs))"),
        ("({}, {})", "functable = (c, @imposs)"),
    ],
)
def test_each_kind_of_netica_table_may_have_such_a_row(tmp_path, root, table):
    nodes = "node A {{ states = (a, b); probs = {}; }}; node B {{ states = (c, d); parents = (A); {}; }};"
    assert netica(tmp_path, nodes.format(root.format(1, 0), table)).table("B").values.tolist() == [
        [1, 0],
        [0, 0],
    ]
    with pytest.raises(sepset.FormatError, match="'B' has no numbers given A=b, which can arise"):
        netica(tmp_path, nodes.format(root.format(0.5, 0.5), table))


def test_a_row_that_arises_at_a_later_step_is_refused(tmp_path):
    model = netica(
        tmp_path,
        "node A { states = (a, b); probs = (1, 0); };"
        "node B { states = (c, d); parents = (A); probs = (1, 0, @imposs, @imposs); };",
    )
    with pytest.raises(sepset.ModelError, match="'B'"):
        sepset.DynamicModel(model.variables, [*model.factors, Factor([Lag("A"), "A"], [[0.5, 0.5]] * 2)])


def test_a_root_with_no_table_may_be_observed():
    model = sepset.load(SAMPLES / "root_without_table.dne")
    assert sepset.infer(model, {"rule": "open"})["harvest"]["high"] == pytest.approx(0.8)
    assert sepset.infer(model, {"rule": "open"}).impacts("harvest") == []
    for evidence in ({}, {"harvest": "high"}, {"rule": {"open", "closed"}}):
        with pytest.raises(sepset.ModelError, match="no numbers for factor 0"):
            sepset.infer(model, evidence)
