"""What `learn` makes of each kind of column."""

import logging
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset
from sepset import EvidenceError, Intervals

ROWS = 60
GROUP = ["a", "b"] * (ROWS // 2)


def states_of(cells, **options):
    frame = pd.DataFrame({"x": cells, "group": GROUP[: len(cells)]})
    return sepset.learn(frame, [], **options).variables.get("x")


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_raw_table_is_scored_by_its_own_model(convert, caplog):
    random = np.random.default_rng(0)
    frame = convert(
        {
            "Patient ID": [*range(500, 500 + ROWS)],
            "seen": [f"2024-03-{1 + at % 9:02}" for at in range(ROWS)],
            "note": [f"said that it hurt on day {at}" for at in range(ROWS)],
            "age": [None, *random.integers(18, 90, ROWS - 1).tolist()],
            "level": random.normal(size=ROWS).astype(np.float32),
            "smoker": [True, False, None] * 20,
            "ward": ["North", " north ", "NORTH", "North", "South", "n/a"] * 10,
            "blank": [None] * ROWS,
        }
    )
    with caplog.at_level(logging.INFO, "sepset.cases"):
        model = sepset.learn(frame, "naive", target="smoker")
    assert list(model.variables) == ["age", "level", "smoker", "ward"]
    assert (model.variables["ward"], model.variables["smoker"]) == (("North", "South"), (False, True))
    for told in (
        "'Patient ID', which looks like ids",
        "'seen', which looks like dates",
        "free text",
        "is empty",
    ):
        assert told in caplog.text
    assert set(pl.DataFrame(sepset.JunctionTree(model).score(frame, ["smoker"]))["status"]) == {"ok"}


@pytest.mark.parametrize(
    "cells",
    [
        range(ROWS),
        [f"P{at}" for at in range(ROWS)],
        pd.date_range("2024-01-01", periods=3).repeat(20),
        pd.date_range("2024-01-01", periods=3, tz="UTC").repeat(20),
        ["3/1/2024", "4/1/2024"] * 30,
        ["1 Mar 2024", "March 2, 2024"] * 30,
        ["09:30", "10:15"] * 30,
        pd.to_timedelta([5, 70, 9000] * 20, unit="s"),
        [[at] for at in range(ROWS)],
    ],
)
def test_ids_and_dates_are_left_out(cells):
    assert states_of(cells) is None


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["None", "Mild", "NA", ""] * 15, ("Mild", "None")),
        (["+", "-"] * 30, ("+", "-")),
        (["007", "010"] * 30, ("007", "010")),
        (["T10", "T2", "May"] * 20, ("May", "T2", "T10")),
        ([0.0, 1.0, None] * 20, (0, 1)),
        (pd.Categorical(["high", "low"] * 30, ["low", "mid", "high"]), ("low", "mid", "high")),
        ([True, 1, "x"] * 20, ("1", "True", "x")),
        (["same"] * ROWS, ("same",)),
    ],
)
def test_labels_come_from_the_cells(cells, labels):
    found = states_of(cells)
    assert (found, type(found)) == (labels, tuple)


def test_a_label_that_may_be_a_slip_is_pointed_out(caplog):
    assert states_of(["Leeds"] * 9 + ["Leeds."]) == ("Leeds", "Leeds.")
    assert "'Leeds', 'Leeds.' look alike" in caplog.text


@pytest.mark.parametrize("form", ["{}%", "${}.50", "{},5 €", "{} kg"])
def test_numbers_with_units_are_not_taken_for_labels_or_ids(form, caplog):
    assert states_of([form.format(at % 25) for at in range(ROWS)]) is None
    assert f"has units in its cells, as in {form.format(0)!r}" in caplog.text
    assert "cuts=" not in caplog.text


def test_a_word_that_turns_numbers_into_labels_is_pointed_out(caplog):
    assert states_of([*"12345", "#DIV/0!"] * 10) == (*"12345", "#DIV/0!")
    assert "read as labels, since it also has '#DIV/0!'" in caplog.text


@pytest.mark.parametrize("target", [None, "x"])
def test_a_typeset_minus_is_a_minus(target):
    numbers = [*range(-6, 6)] * 5
    typeset = [str(number).replace("-", "\N{MINUS SIGN}") for number in numbers]
    assert states_of(typeset, target=target) == states_of(numbers, target=target)


def test_a_column_can_be_kept_or_given_its_labels():
    assert len(states_of(range(ROWS), categorical=["x"])) == ROWS
    assert states_of(["NA", "EU"] * 30, labels={"x": ["NA", "EU", "AS"]}) == ("NA", "EU", "AS")


def test_quantiles_share_the_rows_equally():
    numbers = np.random.default_rng(0).lognormal(size=ROWS)
    for count, options in ((5, {}), (3, {"bins": 3}), (4, {"cuts": {"x": 4}})):
        bounds = states_of(numbers, **options).bounds
        assert (bounds[0], bounds[-1]) == (-math.inf, math.inf)
        assert np.histogram(numbers, bounds)[0].tolist() == [ROWS // count] * count


def test_numbers_written_as_text_give_the_same_intervals():
    numbers = np.random.default_rng(0).normal(50, 9, ROWS).round(2)
    assert states_of([str(each).replace(".", ",") for each in numbers]) == states_of(numbers)


def test_given_edges_are_opened_at_both_ends():
    assert states_of(np.linspace(0, 90, ROWS), cuts={"x": [18, 65]}) == Intervals(
        [-math.inf, 18, 65, math.inf]
    )


def test_a_few_whole_numbers_each_keep_a_state():
    assert states_of([1, 2, 4] * 20) == Intervals([-math.inf, 1.5, 3, math.inf], [1, 2, 4])
    assert states_of([7] * ROWS) == Intervals([-math.inf, math.inf], [7])


def test_with_a_target_numbers_are_cut_where_the_class_changes():
    numbers = np.arange(300) + 0.5
    frame = pd.DataFrame({"x": numbers, "y": (numbers > 40) & (numbers < 230)})
    assert sepset.learn(frame, "naive", "y").variables["x"].bounds == (-math.inf, 40, 230, math.inf)


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (pd.DataFrame({"x": []}), {}, "no rows"),
        (pd.DataFrame({"x": [None, None]}), {}, "none of the table's columns"),
        (pd.DataFrame({"x": GROUP}), {"target": "y"}, "no column 'y'"),
        (pd.DataFrame({"x": GROUP, "y": None}), {"target": "y"}, "'y' is empty"),
        (pd.DataFrame([["a", "b"]], columns=["x", "x"]), {}, "more than one column"),
        (pd.DataFrame({"x": [*np.linspace(0, 1, 40), "<5"]}), {}, "row 40 .* unknown label '<5'"),
        (pd.DataFrame({"x": [*np.linspace(0, 1, 11), "#REF!"]}), {}, "row 11 .* unknown label '#REF!'"),
        (
            pd.DataFrame({"x": ["1.125", "12.505"], "y": ["0,5", "2"]}),
            {},
            "for 'x', '1.125' may be 1.125 or, in thousands",
        ),
        (pd.DataFrame({"x": ["a", "b"], "n": [2, -1]}), {"weights": "n"}, "row 1 .* the weight is -1"),
    ],
)
def test_a_bad_table_names_its_cause(frame, options, cause):
    with pytest.raises(EvidenceError, match=cause):
        sepset.learn(frame, **options)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("options", [{}, {"decimal": ","}, {"missing": ["-99", "NA"]}])
def test_text_reads_alike_whether_or_not_its_column_repeats(convert, options):
    cells = ["7", "-99", "1.250", "2.5", "1e2", " 3", "007", "NA", "", None, "many", "-0"]
    frame = pd.DataFrame({"x": np.geomspace(0.1, 2000, ROWS), "group": ["a"] * 25 + ["b"] * 35})
    tree = sepset.JunctionTree(sepset.learn(frame, "naive", "group", bins=8))
    repeated, varied = (
        pl.DataFrame(tree.score(convert({"x": cells + more}), ["group"], **options))[: len(cells)]
        for more in (cells, [*map(str, range(10, 40))])
    )
    assert repeated.equals(varied)
