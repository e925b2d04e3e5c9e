"""A table with labels of its own is read by them, and mistakes of layout are named."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sepset
from sepset import Factor, Model

VARIABLES = {"rain": ["yes", "no"], "wet": ["yes", "no"], "wind": ["calm", "mild", "gale"]}
TABLE = np.arange(1.0, 13).reshape(2, 2, 3)
LONG = pd.Series(TABLE.ravel(), pd.MultiIndex.from_product(VARIABLES.values(), names=list(VARIABLES)))


def table_in_model(scope, values, variables=VARIABLES):
    return Model(variables, [pickle.loads(pickle.dumps(Factor(scope, values)))]).factors[0].values


def test_a_series_is_read_by_label():
    assert table_in_model(["rain"], pd.Series({"no": 0.8, "yes": 0.2})).tolist() == [0.2, 0.8]
    assert table_in_model(["n"], pd.Series({1: 3.0, 0: 1.0}), {"n": 2}).tolist() == [1, 3]
    assert table_in_model(["rain"], pd.Series([0.8, 0.2])).tolist() == [0.8, 0.2]


def test_a_crosstab_is_read_by_label_and_by_axis_name():
    cases = pd.DataFrame({"rain": ["yes"] * 4 + ["no"] * 2, "wet": ["yes"] * 3 + ["no"] * 3})
    counts = pd.crosstab(cases["rain"], cases["wet"])
    for table in (counts, counts.T, counts.rename_axis(index=None), counts.T.rename_axis(columns="today")):
        assert table_in_model(["rain", "wet"], table).tolist() == [[3, 1], [0, 2]]
    with pytest.raises(sepset.ModelError, match="axis named 'Wet'"):
        Factor(["rain", "wet"], counts.T.rename_axis(index="Wet", columns="Rain"))


@pytest.mark.parametrize(
    "table",
    [
        LONG.sample(frac=1, random_state=0),
        LONG.reorder_levels([2, 0, 1]).sort_index(),
        LONG.unstack("rain"),
        LONG.unstack(["wind", "rain"]),
        Model(VARIABLES, [Factor(["wind", "wet", "rain"], TABLE.T)]).factors[0],
    ],
)
def test_each_level_is_an_axis(table):
    assert np.array_equal(table_in_model(list(VARIABLES), table), TABLE)


def test_the_columns_of_a_polars_frame_are_labels():
    frame = pl.DataFrame({"no": [1.0, 2.0], "yes": [3.0, 4.0]})
    assert table_in_model(["rain", "wet"], frame).tolist() == [[3, 1], [4, 2]]


@pytest.mark.parametrize(
    ("scope", "table", "cause"),
    [
        (["rain"], pd.Series({"N": 0.8, "Y": 0.2}), "labels 'rain' with 'N', 'Y'"),
        (["wind"], pd.Series({"calm": 1, "gale": 2}), "its labels are 'calm', 'mild', 'gale'"),
        (["rain"], pd.Series([1, 1, 0], name="rain").value_counts().sort_index(), "'rain' with 0, 1"),
        (["rain"], pd.Series([1, 2], ["no", "no"]), "'no' twice"),
        (list(VARIABLES), LONG.iloc[1:], "no entry for 1 "),
        (["rain", "wet"], [pd.Series({"no": 1, "yes": 2})] * 2, "list of labelled rows"),
    ],
)
def test_labels_that_do_not_fit_are_refused(scope, table, cause):
    with pytest.raises(sepset.ModelError, match=cause):
        table_in_model(scope, table)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ([pd.Series({"no": 1, "yes": 2})] * 2, "list of labelled rows"),
        (np.ma.masked_equal([[1, 2], [3, -999]], -999), "masked entries"),
    ],
)
def test_payoffs_and_means_refuse_labels_and_masks_that_would_be_lost(table, cause):
    with pytest.raises(sepset.ModelError, match=cause):
        sepset.Utility(["rain", "wet"], table)
    with pytest.raises(sepset.ModelError, match=cause):
        sepset.Gaussian(["rain", "wet"], "x", mean=table, sd=1)


def test_arrays_read_by_position_refuse_labels_in_another_order():
    with pytest.raises(sepset.ModelError, match="labelled 1, 0"):
        Model.pairwise(pd.DataFrame({1: [1, 2], 0: [3, 4]}), [(0, 1)], np.ones((2, 2)))


@pytest.mark.parametrize(
    ("scope", "table"),
    [
        (["rain", "wet"], [[0.9, 0.2], [0.1, 0.8]]),
        (["wind", "wet"], [[0.9, 0.2, 0.5], [0.1, 0.8, 0.5]]),
        (["rain", "wind", "wet"], [[0.9] * 6, [0.1] * 6]),
    ],
)
def test_a_table_with_the_child_first_is_told_to_transpose(scope, table):
    roots = [Factor(["rain"], [0.5, 0.5]), Factor(["wind"], [0.5, 0.25, 0.25])]
    with pytest.raises(sepset.ModelError, match="transpose") as caught:
        Model.bayesian(VARIABLES, [*roots, Factor(scope, table)])
    assert "normalize" not in str(caught.value)


@pytest.mark.parametrize(
    "evidence",
    [
        {"rain": [0.2, 0.8]},
        {"rain": np.array([0.2, 0.8])},
        {"rain": {"yes": 0.2, "no": 0.8}},
        {"two": [1.0, 0.0]},
        {"three": [0, 0, 1]},
    ],
)
def test_weights_given_as_evidence_are_pointed_to_likelihoods(evidence):
    model = Model({"rain": ["yes", "no"], "two": 2, "three": 3}, [])
    with pytest.raises(sepset.EvidenceError, match="likelihoods="):
        sepset.infer(model, evidence)
    assert sepset.infer(model, {"two": [1, 0], "three": [0, 2]}).evidence == {"two": {0, 1}, "three": {0, 2}}
