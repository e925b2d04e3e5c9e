"""Filled gaps and likeliest labels, against enumeration."""

import math
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset
from sepset import EvidenceError, Factor, Intervals, JunctionTree, Model

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]
MIXED = Model.bayesian(
    {
        "ill": [False, True],
        "grade": [1, 2],
        "ward": ["north", "south"],
        "age": Intervals([0, 18, 65, math.inf]),
    },
    [
        Factor(["ill"], [0.6, 0.4]),
        Factor(["ill", "grade"], [[1, 0], [0.2, 0.8]]),
        Factor(["ill", "ward"], [[0.9, 0.1], [0.2, 0.8]]),
        Factor(["ill", "age"], [[0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]),
    ],
)

# The midpoints, and the finite end of the last interval.
AGES = np.array([9, 41.5, 65])


def cells_of(frame):
    return (
        frame.to_dict("list")
        if isinstance(frame, pd.DataFrame)
        else pl.DataFrame(frame).to_dict(as_series=False)
    )


@pytest.mark.parametrize("rows", [8, 120])
@pytest.mark.parametrize("columns", ["abcde", "abcd", "bde"])
@pytest.mark.parametrize("kind", ["bayesian", "markov", "tied"])
def test_gaps_get_their_most_probable_joint_labels(kind, columns, rows):
    random, scopes = np.random.default_rng(0), ["a", "ab", "ac", "bcd", "de"]
    tables = [random.dirichlet([1] * 3, [3] * (len(scope) - 1)) for scope in scopes]
    if kind == "tied":  # Each label is in some best assignment.
        tables = [np.full([3] * len(scope), 1.0) if len(scope) != 2 else 2 - np.eye(3) for scope in scopes]
    make = Model.bayesian if kind == "bayesian" else Model
    model = make(dict.fromkeys("abcde", 3), map(Factor, map(list, scopes), tables))
    joint = np.einsum(f"{','.join(scopes)}->{columns}", *tables)
    frame = pd.DataFrame(random.integers(3, size=(rows, len(columns))), columns=[*columns])
    frame = frame.mask(random.random(frame.shape) < 0.4)
    filled = JunctionTree(model).impute(frame)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame)
    for given, found in zip(frame.to_numpy(), filled.to_numpy(int), strict=True):
        rivals = joint[tuple(slice(None) if np.isnan(cell) else int(cell) for cell in given)]
        assert joint[tuple(found)] == pytest.approx(rivals.max())


@pytest.mark.parametrize("convert", LIBRARIES)
def test_given_cells_stay_as_they_were_and_columns_keep_their_types(convert):
    given = {
        "id": ["x", None, "z"],
        "ill": [True, None, False],
        "grade": [None, 2, None],
        "ward": [" NORTH", "n/a", None],
        "age": [70.25, None, None],
    }
    frame = convert(given)
    filled = JunctionTree(MIXED).impute(frame, as_numbers=True)
    assert str(cells_of(frame)) == str(cells_of(convert(given)))
    assert str(cells_of(filled).pop("id")) == str(cells_of(frame)["id"])
    assert {name: cells for name, cells in cells_of(filled).items() if name != "id"} == {
        "ill": [True, True, False],
        "grade": [2, 2, 1],
        "ward": [" NORTH", "south", "north"],
        "age": [70.25, pytest.approx(AGES @ [0.1, 0.1, 0.8]), pytest.approx(AGES @ [0.1, 0.8, 0.1])],
    }
    assert list(filled.schema if convert is pa.table else filled.dtypes) == list(
        frame.schema if convert is pa.table else frame.dtypes
    )


@pytest.mark.parametrize("convert", LIBRARIES)
def test_empty_columns_are_widened_and_whole_numbers_stay_whole(convert):
    frame = convert({"ill": [False, False], "ward": [None, None], "grade": [np.nan] * 2, "age": [3, None]})
    filled = cells_of(JunctionTree(MIXED).impute(frame, as_numbers=True))
    assert (filled["ward"], filled["grade"]) == (["north"] * 2, [1, 1])
    assert filled["age"] == [3, 40.6 if convert is pd.DataFrame else 41]


@pytest.mark.parametrize("ages", [[3, None], [3.5, None], [np.nan, np.nan], [Decimal("3.5"), None]])
def test_no_number_is_made_up_unless_asked_for(ages):
    given, tree = {"ill": [False, False], "age": ages}, JunctionTree(MIXED)
    assert tree.impute(pd.DataFrame(given))["age"][1] == "[18, 65)"
    for convert in (pl.DataFrame, pa.table):
        with pytest.raises(EvidenceError, match=r"'age' is of numbers.*as_numbers=True"):
            tree.impute(convert(given))


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize(
    ("given", "middle"),
    [("1,5", "0,155"), ("1.5", "0.155"), (Decimal("12345678901234567.1"), Decimal("0.155")), (1.5, 0.155)],
)
def test_a_number_is_written_as_the_others_in_its_column(convert, given, middle):
    model = Model.bayesian({"x": Intervals([0.1, 0.2, math.inf])}, [Factor(["x"], [0.9, 0.1])])
    filled = JunctionTree(model).impute(convert({"x": [given, None]}), as_numbers=True)
    assert cells_of(filled)["x"] == [given, middle]


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table])
def test_given_numbers_are_not_made_text_to_fit_a_label(convert):
    model = Model.bayesian({"rooms": [1, 2, "more"]}, [Factor(["rooms"], [0.1, 0.1, 0.8])])
    with pytest.raises(EvidenceError, match="cannot hold 'more'"):
        JunctionTree(model).impute(convert({"rooms": [1, None]}))


def test_an_empty_column_of_integers_stays_one():
    frame = pl.DataFrame({"age": [None]}, schema={"age": pl.Int32})
    for table in (frame, frame.to_arrow()):
        filled = pl.DataFrame(JunctionTree(MIXED).impute(table, as_numbers=True))
        assert (filled.schema, filled["age"].to_list()) == (frame.schema, [round(AGES @ [0.1, 0.52, 0.38])])


def test_rows_are_shared_among_an_executors_workers():
    class Counting(ThreadPoolExecutor):
        tasks = 0

        def submit(self, *arguments):
            self.tasks += 1
            return super().submit(*arguments)

    frame = pd.DataFrame({"ill": [None, True, None, False], "ward": ["south", None, "north", None]})
    with Counting(2) as pool:
        filled = JunctionTree(MIXED, executor=pool).impute(frame)
    assert pool.tasks >= 2
    assert cells_of(filled) == {"ill": [True, True, False, False], "ward": ["south"] * 2 + ["north"] * 2}


def test_a_categorical_column_gains_the_label_that_it_lacks():
    frame = pd.DataFrame({"ill": [False, True], "ward": pd.Categorical(["north", None])}, index=[7, 7])
    for table in (
        frame,
        pa.table(frame.reset_index(drop=True)),
        pl.DataFrame(frame).cast({"ward": pl.Enum(["north"])}),
    ):
        assert cells_of(JunctionTree(MIXED).impute(table))["ward"] == ["north", "south"]


def test_a_bad_row_is_left_as_it_was_with_a_warning():
    frame = pd.DataFrame({"ill": [False, False, True], "grade": [2, 9, 2], "ward": [None] * 3})
    with pytest.warns(UserWarning, match="2 of 3 rows .* row 0 .*: impossible evidence"):
        assert JunctionTree(MIXED).impute(frame)["ward"].tolist() == [None, None, "south"]


def test_a_gates_hidden_parts_are_summed_out():
    causes = dict.fromkeys("abc", 0.4)
    factors = [*(Factor([name], [0.5, 0.5]) for name in causes), Factor.noisy_or("y", causes)]
    model = Model.bayesian(dict.fromkeys("abcy", 2), factors)
    frame = pd.DataFrame({"a": [1, 1], "b": [1, 0], "c": [0, 0], "y": [np.nan] * 2})
    assert JunctionTree(model).impute(frame)["y"].tolist() == [1, 0]


@pytest.mark.parametrize("convert", LIBRARIES)
def test_scores_can_have_each_targets_likeliest_label(convert):
    frame = convert({"ward": ["north", "south", "west"]})
    scored = cells_of(JunctionTree(MIXED).score(frame, ["ill", "age"], likeliest=True))
    assert scored["likeliest(ill)"] == [False, True, None]
    assert scored["likeliest(age)"][:2] == ["[18, 65)", "[65, inf]"]


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table])
def test_a_column_of_integers_is_never_widened(convert):
    def filled(edges):
        model = Model.bayesian({"x": Intervals([0, *edges, 2000])}, [Factor(["x"], [0, 1, 0])])
        frame = convert(pd.DataFrame({"x": pd.array([edges[0], None], "Int8")}))
        return pl.DataFrame(JunctionTree(model).impute(frame, as_numbers=True))["x"]

    assert (filled([3, 5]).dtype, filled([3, 5]).to_list()) == (pl.Int8, [3, 4])
    with pytest.raises(EvidenceError, match="'x' cannot hold 550"):
        filled([100, 1000])


@pytest.mark.parametrize(("ages", "middle"), [(["3", "NA", "70"], "41"), (["3", "NA", "70.5"], "40.6")])
def test_text_gets_a_whole_number_if_all_its_numbers_are_whole(ages, middle):
    frame = pl.DataFrame({"ill": [False] * 3, "age": ages})
    assert JunctionTree(MIXED).impute(frame, as_numbers=True)["age"][1] == middle


@pytest.mark.parametrize(("cut", "filled"), [(1.69, 1.68), (0.14, 0.13), (18, 17), (1e-7, 0)])
def test_the_lowest_interval_is_filled_just_below_its_bound(cut, filled):
    model = Model({"x": Intervals([-np.inf, cut, np.inf])}, [Factor(["x"], [1, 0])])
    assert JunctionTree(model).impute(pd.DataFrame({"x": [-0.5, None]}), as_numbers=True)["x"][1] == filled


def test_progress_ends_at_one():
    shares, model = [], sepset.load("examples/asia.bif")
    JunctionTree(model, progress=shares.append).impute(
        pd.DataFrame({name: ["no", None] for name in model.variables})
    )
    assert shares[-1] == 1
