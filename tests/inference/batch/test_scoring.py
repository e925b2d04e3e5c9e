"""Tables of cases, as data frames."""

import io
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st
from oracle import (
    CASES,
    COMPILED_ONLY,
    SEEDS,
    Case,
    assert_logs_equal,
    assert_probabilities_equal,
    random_grid,
)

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


@pytest.mark.slow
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
    if set(names) <= set(targets):
        with pytest.raises(sepset.EvidenceError, match="no column is evidence"):
            sepset.JunctionTree(case.model).score(frame, targets)
        return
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
        "Rash": ["TRUE", "TRUE", 2, True, "maybe"],
        "Pain": ["Mild", "Severe", "None", "Mild", "Awful"],
        "Dose": [1, 1, 1, False, 0],
    }
    scored = CLINIC.score(pd.DataFrame({name: cells * copies for name, cells in rows.items()}), "Ill")
    assert scored["status"].str.split(";").str[0].tolist() == copies * [
        "ok",
        "impossible evidence",
        "unknown label 2 for 'Rash'",
        "unknown label False for 'Dose'",
        "unknown label 'maybe' for 'Rash'",
    ]
    assert scored.iloc[:, :-1].isna().all(axis=1).tolist() == copies * [False, True, True, True, True]


def test_a_label_that_pandas_read_as_null_is_pointed_out(caplog):
    text = "Pain,Rash\nNone,TRUE\nMild,FALSE\n,\n"
    CLINIC.score(pd.read_csv(io.StringIO(text)), ["Ill"])
    assert "the nulls in 'Pain' are missing values. If they were its label 'None'" in caplog.text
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
        ([{"Rash": "TRUE"}], {}, "not list"),
    ],
)
def test_doubtful_tables_are_refused(frame, options, message):
    with pytest.raises(sepset.EvidenceError, match=message):
        CLINIC.score(frame, ["Ill"], **options)


def test_single_precision_and_guarded_text_spell_their_labels():
    model = sepset.Model(
        {"x": ["0.1", "0.2"], "sign": ["+ve", "-"]}, [Factor(["x", "sign"], [[1, 2], [3, 4]])]
    )
    frame = pd.DataFrame({"x": np.float32([0.2, 0.1]), "sign": ["'+ve", "-"], "x history": [[1], [2]]})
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


def state_read(labels, frame, name="x"):
    """The position of the label that a frame's one cell was taken for, or None."""
    weights = np.arange(1, len(labels) + 1)
    tree = sepset.JunctionTree(sepset.Model({name: labels}, [Factor([name], weights)]))
    found = columns_of(tree.score(frame))
    return round(np.exp(found["log_evidence"][0]) * weights.sum()) - 1 if found["status"] == ["ok"] else None


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("labels", "cells", "state"),
    [
        (["20240101", "20240205"], [20240100], None),
        (["20240101", "20240205"], [20240100.0], None),
        (["20240101", "20240205"], np.float32([20240101]), 0),
        (["16777216", "16777217"], np.float32([16777217]), None),
        (["3.1", "3.9"], ["3.10"], None),
        (["3.10", "3.9"], ["3.1"], None),
        (["3.9", "3.10"], [3.1], 1),
        (["1", "1000"], ["1.000"], None),
        (["0", "1"], ["1.00"], 1),
        (["1", "9007199254740993"], ["9007199254740992"], None),
        (["1", "9007199254740993"], [9007199254740992], None),
        (["9007199254740992", "9007199254740993"], [9007199254740993], 1),
        ([0.1, 0.2], np.float32([0.2]), 1),
    ],
)
def test_a_number_matches_only_the_label_that_it_equals(library, labels, cells, state):
    assert state_read(labels, LIBRARIES[library]({"x": cells})) == state


@pytest.mark.parametrize(
    ("column", "name"),
    [
        *[
            ("age<65", "age>65"),
            ("CD4-", "CD4+"),
            ("CD4", "CD4+"),
            ("rain(t+1)", "rain(t-1)"),
            ("q11", "q1_1"),
        ],
        *[
            ("rain(t1)", "rain(t-1)"),
            ("x'", "x"),
            ("dose 1.5", "dose 15"),
            ("cost $", "cost €"),
            ("काम", "कम"),
        ],
    ],
)
def test_names_that_differ_in_meaning_do_not_match(column, name):
    with pytest.raises(sepset.EvidenceError, match="no column is a variable"):
        state_read(["yes", "no"], pd.DataFrame({column: ["no"]}), name)


@pytest.mark.parametrize(
    ("column", "name"),
    [
        ("X-ray", "xray"),
        ("Age > 65?", "age>65"),
        ("Q 1 1", "q1_1"),
        ("Age (years)", "age.years"),
        ("e\u0301", "é"),
    ],
)
def test_names_that_differ_in_spacing_match(column, name):
    assert state_read(["yes", "no"], pd.DataFrame({column: ["no"]}), name) == 1


def test_the_columns_are_logged_and_as_a_warning_if_one_is_unaccounted_for(caplog):
    frame = pd.DataFrame({"Rash": ["TRUE"], "Ache": ["Y"]})
    with caplog.at_level("INFO", "sepset"):
        CLINIC.score(frame)
        CLINIC.score(frame, ignore=["Ache"])
    told = "evidence columns: 'Rash'; not evidence: 'Ache'"
    assert [(each.levelname, each.message) for each in caplog.records] == [("WARNING", told), ("INFO", told)]


def test_carried_columns_may_share_a_name():
    frame = pd.DataFrame([[1, "TRUE", 2]], columns=["n", "Rash", "n"])
    assert CLINIC.score(frame).iloc[0, :2].tolist() == [1, 2]
    batch = pa.record_batch([[1], ["TRUE"], [2]], names=["n", "Rash", "n"])
    assert isinstance(scored := CLINIC.score(batch), pa.RecordBatch)
    assert [column.to_pylist() for column in scored.columns[:2]] == [[1], [2]]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("null", [None, float("nan")])
def test_samples_of_a_null_label_can_be_scored(library, null):
    tree = sepset.JunctionTree(sepset.Model({"x": [null, 1.5]}, [Factor(["x"], [1, 3])]))
    samples = tree.infer().sample(20, seed=0)
    found = columns_of(tree.score(samples.to_frame(library)))["log_evidence"]
    assert np.exp(found) == pytest.approx(np.array([0.25, 0.75])[samples.states[:, 0]])


def test_a_result_beyond_the_budget_is_refused():
    tree = sepset.JunctionTree(sepset.Model({"a": 2, "b": 2000}, []), memory="40MB")
    with pytest.raises(sepset.TooWideError, match="in parts"):
        tree.score(pd.DataFrame({"a": [0] * 10_000}), ["b"])


def test_a_masked_weight_is_refused():
    frame, weights = pd.DataFrame({"Ill": ["yes", "no"]}), np.ma.array([3, 9], mask=[False, True])
    with pytest.raises(sepset.EvidenceError, match=r"row 1 .* the weight is empty"):
        sepset.fit(CLINIC.model, frame, weights=weights)


@COMPILED_ONLY
def test_rows_on_a_plan_of_their_own_equal_single_queries():
    model, random = random_grid(12, 12), np.random.default_rng(0)
    tree, cells = sepset.JunctionTree(model), random.integers(-1, 2, (1500, 10))
    frame = pd.DataFrame(np.where(cells < 0, np.nan, cells), columns=range(1, 140, 14))
    scored = tree.score(frame, [0])
    assert tree._planner.general_job(plans=False) is None  # The tree's long search was not needed.
    for row in (0, 700, 1499):
        posterior = sepset.infer(model, frame.iloc[row].dropna().astype(int).to_dict())
        assert scored.iloc[row, :3].tolist() == pytest.approx([*posterior[0].values, posterior.log_evidence])
