"""Tables of cases, as data frames."""

import io
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import CASES, COMPILED_ONLY, SEEDS, Case, assert_logs_equal, assert_probabilities_equal

import sepset
from sepset import Factor

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
VARIABLES = {
    "Rash": ["TRUE", "FALSE"],
    "Pain": ["Mild", "None", "Severe"],
    "Dose": ["2", "1", "0.5"],
    "Blood type": ["A", "a", "B"],
    "Ill": ["yes", "no"],
}
RANDOM = np.random.default_rng(0)
CLINIC = sepset.JunctionTree(
    sepset.Model(
        VARIABLES,
        [
            Factor([name, "Ill"], RANDOM.uniform(0.1, 1, (len(VARIABLES[name]), 2)))
            for name in list(VARIABLES)[:-1]
        ]
        + [Factor(["Rash", "Pain"], [[1, 1, 0], [1, 1, 1]])],
    )
)


def columns_of(frame):
    if isinstance(frame, pd.DataFrame):
        return frame.to_dict("list")
    return frame.to_pydict() if isinstance(frame, pa.Table) else frame.to_dict(as_series=False)


def assert_scored_as(frame, *findings, **options):
    found = columns_of(CLINIC.score(frame, ["Ill"], **options))
    assert found["status"] == ["ok"] * len(findings)
    assert found["P(Ill=yes)"] == pytest.approx(
        [CLINIC.infer(each)["Ill"]["yes"] for each in findings], rel=1e-12
    )


@given(CASES, SEEDS, st.sampled_from([0, 3, 40]), st.sampled_from(list(LIBRARIES)), st.data())
def test_each_row_equals_enumeration(case, seed, count, library, data):
    random, targets = (
        np.random.default_rng(seed),
        data.draw(st.lists(st.sampled_from(case.names), max_size=3, unique=True)),
    )
    names = data.draw(st.lists(st.sampled_from(case.names), min_size=1, unique=True))
    cells = {
        name: [random.choice([*case.variables[name], None, None]) for _ in range(count)] for name in names
    }
    frame = LIBRARIES[library]({"id": list(range(count)), **cells})
    scored = sepset.JunctionTree(case.model).score(frame, targets)
    assert type(scored) is type(frame)
    found = columns_of(scored)
    headings = {target: [f"P({target}={label})" for label in case.variables[target]] for target in targets}
    numbers = [*itertools.chain(*headings.values()), "log_evidence"]
    assert list(found) == ["id", *(name for name in names if name in targets), *numbers, "status"]
    assert found["id"] == list(range(count))
    for row in range(0, count, 1 + count // 8):
        evidence = {name: cells[name][row] for name in names if name not in targets and cells[name][row]}
        expected = Case(case.variables, case.factors, evidence)
        if expected.log_z == -np.inf:
            assert found["status"][row] == "impossible evidence"
            assert all(pd.isna(found[heading][row]) for heading in numbers)
            continue
        assert found["status"][row] == "ok"
        assert_logs_equal(found["log_evidence"][row], expected.log_z - expected.model_log_z)
        for target in targets:
            assert_probabilities_equal(
                [found[heading][row] for heading in headings[target]], expected.joint([target])
            )


@COMPILED_ONLY
def test_many_blocks_keep_their_order_and_the_index():
    frame = CLINIC.infer().sample(5000, seed=0).to_frame().mask(RANDOM.random((5000, 5)) < 0.4)
    frame.index = pd.Index(RANDOM.integers(100, size=5000), name="patient")
    scored = CLINIC.score(frame, ["Ill", "Dose"])
    assert scored.index.equals(frame.index)
    assert scored["Ill"].equals(frame["Ill"])
    for row in [*range(0, 5000, 97), 4999]:
        posterior = CLINIC.infer(frame.iloc[row].drop(["Ill", "Dose"]).dropna().to_dict())
        expected = [*posterior["Ill"].values, *posterior["Dose"].values, posterior.log_evidence]
        assert scored.iloc[row, 2:-1].tolist() == pytest.approx(expected, rel=1e-11, abs=1e-13)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("name", "cells", "labels"),
    [
        ("Rash", [True, False, None], ["TRUE", "FALSE", None]),
        ("Rash", [" true ", "False", "", "NA", "?", "n/a", "None"], ["TRUE", "FALSE", *[None] * 5]),
        ("Pain", ["None", "none", "NA", None], ["None", "None", None, None]),
        ("Dose", [1, 2, None], ["1", "2", None]),
        ("Dose", [1.0, 0.5, np.nan], ["1", "0.5", None]),
        ("Dose", ["1.0", "0,5", "2"], ["1", "0.5", "2"]),
        ("Blood type", ["A", "a ", "b"], ["A", "a", "B"]),
    ],
)
def test_a_cell_is_the_label_that_it_spells(library, name, cells, labels):
    assert_scored_as(LIBRARIES[library]({name: cells}), *({name: label} if label else {} for label in labels))


def test_categorical_and_chunked_columns():
    cells, expected = ["Severe", None, "None"], [{"Pain": "Severe"}, {}, {"Pain": "None"}]
    assert_scored_as(pd.DataFrame({"Pain": pd.Categorical(cells, ["None", "unused", "Severe"])}), *expected)
    assert_scored_as(pl.DataFrame({"Pain": pl.Series(cells, dtype=pl.Categorical)}), *expected)
    for encode in (pa.array, lambda part: pa.array(part).dictionary_encode()):
        assert_scored_as(
            pa.table({"Pain": pa.chunked_array([encode(cells[:2]), encode(cells[2:])])}), *expected
        )


@pytest.mark.parametrize("copies", [1, 10])
def test_bad_rows_get_a_reason_and_the_others_go_on(copies):
    rows = {
        "Rash": ["TRUE", "TRUE", 1, True, "maybe"],
        "Pain": ["Mild", "Severe", "None", "Mild", "Awful"],
        "Dose": [1, 1, 1, True, 0],
    }
    scored = CLINIC.score(pd.DataFrame({name: cells * copies for name, cells in rows.items()}), "Ill")
    assert scored["status"].str.split(";").str[0].tolist() == copies * [
        "ok",
        "impossible evidence",
        "unknown label 1 for 'Rash'",
        "unknown label True for 'Dose'",
        "unknown label 'maybe' for 'Rash'",
    ]
    assert scored.iloc[:, :-1].isna().all(axis=1).tolist() == copies * [False, True, True, True, True]


def test_a_label_that_pandas_read_as_null_is_refused():
    text = "Pain,Rash\nNone,TRUE\nMild,FALSE\n,\n"
    with pytest.raises(
        sepset.EvidenceError, match=r"'Pain' has nulls but never its label 'None'.*keep_default_na=False"
    ):
        CLINIC.score(pd.read_csv(io.StringIO(text)), ["Ill"])
    expected = {"Pain": "None", "Rash": "TRUE"}, {"Pain": "Mild", "Rash": "FALSE"}, {}
    assert_scored_as(pd.read_csv(io.StringIO(text), keep_default_na=False), *expected)
    assert_scored_as(pl.read_csv(io.StringIO(text)), *expected)


def test_column_names_are_folded_mapped_and_ignored():
    assert_scored_as(
        pd.DataFrame({" BLOOD_TYPE": ["B"], "ill?": ["no"], "Pain score": [7]}), {"Blood type": "B"}
    )
    frame = pd.DataFrame({"Rash": ["TRUE"], "Pains": ["Mild"]})
    assert_scored_as(frame, {"Rash": "TRUE", "Pain": "Mild"}, columns={"Pains": "Pain"})
    assert_scored_as(frame, {"Rash": "TRUE"}, ignore=["Pains"])
    assert list(CLINIC.score(frame, ignore="Rash", columns={"Pains": "Pain"})) == [
        "Rash",
        "log_evidence",
        "status",
    ]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.DataFrame({"Rash": ["TRUE"], "Pains": ["Mild"]}), {}, "'Pains' .* looks like 'Pain'"),
        (pd.DataFrame({"Rash": ["TRUE"], "dose_in_mg": [2]}), {}, "'dose_in_mg' .* looks like 'Dose'"),
        (pd.DataFrame({"Rash": ["TRUE"], "rash": ["FALSE"]}), {}, "'Rash' and 'rash' both stand for"),
        (pd.DataFrame({"Rash": ["TRUE"], "Dose": [1]}).set_index("Dose"), {}, "reset_index"),
        (pa.table({"Rash": [["TRUE"]]}), {}, "plain values"),
        (pd.DataFrame({"x": [1]}), {}, "no column is a variable"),
        (pd.DataFrame({"Rash": ["TRUE"]}), {"ignore": ["id"]}, "no column 'id'"),
        (pd.DataFrame({"x": ["TRUE"]}), {"columns": {"x": "Rush"}}, "did you mean 'Rash'"),
        ([{"Rash": "TRUE"}], {}, "not a list"),
    ],
)
def test_doubtful_tables_are_refused(frame, options, message):
    with pytest.raises(sepset.EvidenceError, match=message):
        CLINIC.score(frame, ["Ill"], **options)


def test_single_precision_and_guarded_text_spell_their_labels():
    model = sepset.Model({"x": ["0.1", "0.2"], "sign": ["+", "-"]}, [Factor(["x", "sign"], [[1, 2], [3, 4]])])
    frame = pd.DataFrame({"x": np.float32([0.2, 0.1]), "sign": ["'+", "-"], "x history": [[1], [2]]})
    assert np.exp(
        sepset.JunctionTree(model).score(frame, ignore=None)["log_evidence"]
    ).tolist() == pytest.approx([0.3, 0.2])


def test_a_column_that_has_the_name_of_a_result_is_kept():
    scored = CLINIC.score(pd.DataFrame({"Rash": ["TRUE"], "status": ["admitted"]}))
    assert (scored["input_status"][0], scored["status"][0]) == ("admitted", "ok")


def test_numbered_variables():
    model = sepset.load("examples/student.uai")
    for frame in (pd.DataFrame({3: [1]}), pl.DataFrame({"3": ["1"]})):
        assert sepset.JunctionTree(model).score(frame, [0])["P(0=0)"][0] == pytest.approx(
            sepset.infer(model, {3: 1})[0][0]
        )


def test_log_evidence_is_left_empty_where_z_is_too_wide():
    edges = list(itertools.combinations(range(120), 2))
    tree = sepset.JunctionTree(sepset.Model.pairwise(np.ones((120, 2)), edges, [[1.01, 1], [1, 1]]))
    with pytest.warns(UserWarning, match="log_evidence is left empty"):
        scored = tree.score(pd.DataFrame(np.zeros((20, 120), int)), [0])
    assert scored["P(0=1)"].tolist() == pytest.approx([1 / (1 + 1.01**119)] * 20)
    assert scored["log_evidence"].isna().all()
    assert (scored["status"] == "ok").all()
