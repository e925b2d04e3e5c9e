"""A number, in evidence or in a cell, picks its interval."""

import json
import math
import pickle
import sys
from bisect import bisect_right
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given, strategies as st

import sepset
from sepset import Factor, Intervals, Model
from sepset.cli.app import Application

BOUNDS = [0, 18, 65, 2000]
AGES = Intervals(BOUNDS, labels=["child", "adult", "old"])


def revealing(labels):
    """A model in which `state` is the position of the label of `age`."""
    count = len(labels)
    factors = [Factor(["age"], np.full(count, 1 / count)), Factor(["age", "state"], np.eye(count))]
    return Model.bayesian({"age": labels, "state": count}, factors)


def picked(labels, finding):
    return sepset.infer(revealing(labels), {"age": finding})["state"].likeliest()


def scored(labels, frame):
    """Each row's state, None if it is unobserved, or else its status."""
    result = sepset.JunctionTree(revealing(labels)).score(frame, ["state"])
    rows = result.to_dict("records") if isinstance(result, pd.DataFrame) else pl.DataFrame(result).to_dicts()
    return [
        next((at for at in range(len(labels)) if row[f"P(state={at})"] > 0.99), None)
        if row["status"] == "ok"
        else row["status"]
        for row in rows
    ]


def run(*arguments):
    return CliRunner().invoke(Application(), list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("finding", "state"),
    [
        (0, 0),
        (17.99, 0),
        (18, 1),
        (np.int8(65), 2),
        (2000, 2),
        (Decimal("42.5"), 1),
        ("old", 2),
        ("42", 1),
        ({1, 2.5}, 0),
    ],
)
def test_a_number_or_a_label_is_evidence(finding, state):
    assert picked(AGES, finding) == state


@pytest.mark.parametrize("finding", [-1, 2000.5, math.inf, 10**400, True, "42 years", {5, -5}])
def test_what_is_in_no_interval_is_refused_by_name(finding):
    with pytest.raises(sepset.EvidenceError, match="'age'"):
        picked(AGES, finding)


@pytest.mark.slow
@given(
    st.lists(st.integers(-4, 4), min_size=2, unique=True),
    st.sampled_from(["left", "right", "both", "neither"]),
)
def test_intervals_of_pandas_hold_what_pandas_says(bounds, closed):
    labels = list(pd.IntervalIndex.from_breaks(sorted(bounds), closed))[::-1]
    numbers = np.arange(-5, 5, 0.5)
    for number, found in zip(numbers, scored(labels, pd.DataFrame({"age": numbers})), strict=True):
        holders = [at for at, label in enumerate(labels) if number in label]
        assert found == holders[0] if len(holders) == 1 else ("ambiguous" if holders else "outside") in found


@pytest.mark.parametrize("labels", [[1, 2], ["1", "2"]])
def test_a_number_that_is_another_states_label_is_refused(labels):
    intervals = Intervals([0, 10, 20], labels)
    assert picked(intervals, 1) == 0
    with pytest.raises(sepset.EvidenceError, match="2 is ambiguous for 'age'"):
        picked(intervals, 2)
    for cells in ([1, 15, 2], ["1", "15", "2"]):
        *states, status = scored(intervals, pl.DataFrame({"age": cells}))
        assert (states, "2 is ambiguous for 'age'" in status) == ([0, 1], True)
    assert picked(Intervals([100, 200, 300], labels), labels[1]) == 1


@pytest.mark.parametrize(
    "arguments",
    [([1],), ([2, 1],), ([1, 1],), ([0, math.nan],), ("01",), ([0, 1], ["a", "b"]), ([0, 1], "a")],
)
def test_bad_intervals_are_refused(arguments):
    with pytest.raises(sepset.ModelError, match=r"bounds|labels"):
        Intervals(*arguments)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"age": [3.0, None, 18, -1]}),
        pd.DataFrame({"age": pd.array([3, None, 18, -1], "Int64")}),
        pd.DataFrame({"age": pd.array([3, None, 18, -1], "double[pyarrow]")}),
        pd.DataFrame({"age": pd.Categorical([3, None, 18, -1])}),
        pd.DataFrame({"age": [Decimal(3), "NA", " Adult", -1]}),
        pl.DataFrame({"age": [3, None, 18, -1]}),
        pl.DataFrame({"age": [" 3,5", "?", "1.8e1", "-1"]}),
        pa.table({"age": [3, None, 18, -1]}),
        pa.record_batch({"age": [3, math.nan, 18, -1]}),
    ],
)
def test_cells_of_any_type_are_binned(frame):
    assert scored(AGES, frame) == [0, None, 1, "-1 is outside every interval of 'age', which span [0, 2000]"]


def test_single_precision_on_a_bound_is_on_the_bound():
    intervals = Intervals([0, 0.7, 1])
    assert (
        scored(intervals, pl.DataFrame({"age": np.float32([0.7])}))
        == [picked(intervals, np.float32(0.7))]
        == [1]
    )


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["1,250", "30"], "thousands"),
        (["1.250", "30"], "thousands"),
        (["1.125", "30,5"], "thousands"),
        (["1.250", "30,5"], 2),
        (["1,250", "30,5"], 0),
        (["1.250", "30.5"], 0),
        (["30.125", "30"], 1),
        (["1,250.5"], 2),
        (["1.250,5"], 2),
        (["1 250"], 2),
        (["1.250", "1.300,5"], 2),
        (["1,250", "1,300.5"], 2),
    ],
)
def test_a_mark_that_may_be_for_thousands_is_never_guessed(cells, first):
    found = scored(AGES, pl.DataFrame({"age": cells}))[0]
    assert first in found if isinstance(first, str) else found == first


@pytest.mark.parametrize("kind", [pl.Float64, pl.String])
def test_distinct_numbers_are_binned_with_no_call_for_each(kind):
    numbers = np.random.default_rng(0).uniform(0, 100, 20_000)
    tree, frame = sepset.JunctionTree(revealing(AGES)), pl.DataFrame({"age": numbers}).cast(kind)
    calls = []
    sys.setprofile(lambda frame, *_: "cases" in frame.f_code.co_filename and calls.append(None))
    try:
        result = tree.score(frame, ["state"])
    finally:
        sys.setprofile(None)
    assert result[:, :3].to_numpy().argmax(axis=1).tolist() == [
        bisect_right(BOUNDS, at) - 1 for at in numbers
    ]
    assert len(calls) < 1000


def test_fit_counts_numbers_and_keeps_the_intervals():
    model = Model.bayesian({"age": AGES}, [Factor.blank(["age"])]).annotate(title="Ages")
    fitted = sepset.fit(model, pd.DataFrame({"age": [1, 20, 30.5, 70]}), prior=0)
    assert fitted.table("age").values == pytest.approx([0.25, 0.5, 0.25])
    assert (fitted.variables["age"].bounds, fitted.title) == (tuple(BOUNDS), "Ages")
    with pytest.raises(sepset.EvidenceError, match="-3 is outside every interval of 'age'"):
        sepset.fit(model, pd.DataFrame({"age": [1, -3]}))


def test_a_misnamed_column_of_numbers_is_not_passed_over():
    tree = sepset.JunctionTree(revealing(AGES).add({"other": 2}, Factor(["other"], [0.5, 0.5])))
    with pytest.raises(sepset.EvidenceError, match="'age_years' is no variable, but it looks like 'age'"):
        tree.score(pd.DataFrame({"other": 0, "age_years": np.arange(99.0)}), ["state"])


@pytest.mark.parametrize(
    "change",
    [
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: Model.bayesian(dict(model.variables), model.factors),
        lambda model: model.rename(labels={"age": {model.variables["age"][0]: "young"}}),
        lambda model: model.merge({}),
    ],
)
@pytest.mark.parametrize(("labels", "state"), [(AGES, 1), (pd.cut([], BOUNDS).categories, 0)])
def test_intervals_survive_copies_and_edits(change, labels, state):
    assert sepset.infer(change(revealing(labels)), {"age": 18})["state"].likeliest() == state


@pytest.mark.filterwarnings("ignore:.*become text")
@pytest.mark.parametrize("suffix", [".json", ".net", ".xdsl", ".dne", ".bif", ".xml"])
@pytest.mark.parametrize(
    ("labels", "states"),
    [
        (AGES, [0, 1, 2]),
        (Intervals([-math.inf, 1e-7, 18, math.inf], closed="right"), [1, 1, 2]),
        (pd.cut([], BOUNDS).categories, [0, 0, 1]),
    ],
)
def test_bounds_come_back_from_files(tmp_path, suffix, labels, states):
    sepset.save(revealing(labels), tmp_path / f"m{suffix}")
    again = sepset.load(tmp_path / f"m{suffix}").variables["age"]
    assert list(map(str, again)) == list(map(str, labels))
    assert [picked(again, number) for number in (1, 18, 65)] == states


@pytest.mark.parametrize("suffix", [".json", ".net", ".xdsl", ".dne"])
def test_levels_of_netica_may_fall_and_hold_a_single_number(tmp_path, suffix):
    text = "bnet N { node A { discrete = FALSE; levels = (INFINITY, 5, 0, 0); probs = (.2, .3, .5); }; };"
    (tmp_path / "given.dne").write_text(text)
    sepset.save(sepset.load(tmp_path / "given.dne"), tmp_path / f"m{suffix}")
    labels = sepset.load(tmp_path / f"m{suffix}").variables["A"]
    assert [picked(labels, finding) for finding in (9, 5, 0.1, 0, "5 to 0")] == [0, 0, 1, 2, 1]


def test_bounds_of_hugin_and_genie(tmp_path):
    net = 'node A { states = ("" ""); subtype = interval; state_values = (-infinity 3 9); } potential (A) {}'
    xdsl = '<smile><nodes><cpt id="A"><state/><state/><intervals>-inf 3 9</intervals></cpt></nodes></smile>'
    for name, text in (("m.net", net), ("m.xdsl", xdsl)):
        (tmp_path / name).write_text(text)
        assert sepset.load(tmp_path / name).variables["A"].bounds == (-math.inf, 3, 9)
    (tmp_path / "m.net").write_text(net.replace("3 9", "9 3"))
    with pytest.warns(UserWarning, match="bounds of 'A' are left out"):
        assert len(sepset.load(tmp_path / "m.net").variables["A"]) == 2


def test_commands_take_numbers_and_interventions(tmp_path):
    model = "tests/formats/samples/intervals.dne"

    def marginals(*arguments):
        return json.loads(run("marginals", model, "--json", *arguments))["marginals"]

    assert marginals("-e", "A=12.5")["B"]["x"] == pytest.approx(0.2)
    assert marginals("--do", "A=10 to 20")["B"]["x"] == pytest.approx(0.2)
    assert marginals("--one-of", "A=1,15")["B"]["x"] == pytest.approx(0.3 * 0.9 + 0.7 * 0.2)
    assert marginals("--do", "B=x")["A"]["0 to 10"] == pytest.approx(0.3)
    table = pl.read_csv(run("score", model, "tests/formats/samples/intervals.csv", "-t", "B").encode())
    assert table["P(B=x)"].to_list() == pytest.approx([0.9])
    run("convert", model, tmp_path / "m.json", "--do", "A=3")
    assert sepset.load(tmp_path / "m.json").table("A").values.tolist() == [1, 0]


def test_a_workbook_gives_a_numbers_value_whatever_its_format(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["age"], [1.125], [30], [17.9]):
        book.active.append(row)
    book.active["A3"].number_format, book.active["A4"].number_format = '0" years"', "0"
    book.save(tmp_path / "cases.xlsx")
    sepset.save(revealing(AGES), tmp_path / "m.json")
    table = pl.read_csv(run("score", tmp_path / "m.json", tmp_path / "cases.xlsx", "-t", "state").encode())
    assert table["P(state=0)"].to_list() == [1, 0, 1]


def test_a_row_of_totals_is_no_case(tmp_path):
    sepset.save(revealing(AGES), tmp_path / "m.json")
    (tmp_path / "cases.csv").write_text("id,age\na,3\nb,40\nTotal,43\n")
    run("score", tmp_path / "m.json", tmp_path / "cases.csv", "-t", "state", "-o", tmp_path / "out.csv")
    *statuses, last = pl.read_csv(tmp_path / "out.csv")["status"]
    assert (statuses, "total" in last) == (["ok", "ok"], True)


def test_a_column_of_very_wide_integers_is_binned():
    assert scored(AGES, pl.DataFrame({"age": pl.Series([3, None, 18], dtype=pl.Int128)})) == [0, None, 1]
