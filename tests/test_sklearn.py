"""The classifier, as a user of scikit-learn expects it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from sepset.sklearn import NetworkClassifier

FRAME = pd.DataFrame(
    {
        "id": range(40),
        "colour": ["red", "Red ", "blue", None] * 10,
        "size": [1.5, 2.5, 9.5, np.nan] * 10,
        "k": 1,
    },
    index=[5] * 40,
)
KINDS = pd.Series(["apple", "apple", "plum", "plum"] * 10, name="kind")


@pytest.mark.slow
def test_it_passes_the_estimator_checks():
    results = check_estimator(NetworkClassifier(), on_skip=None, on_fail=None)
    assert len(results) > 50
    assert not [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"]


@pytest.mark.slow
def test_it_classifies_the_raw_breast_cancer_table():
    cases, classes = load_breast_cancer(return_X_y=True, as_frame=True)
    assert cross_val_score(NetworkClassifier(), cases, classes).mean() >= 0.93


@pytest.mark.parametrize("structure", ["tan", "naive", "tree", "search"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pd.DataFrame.to_numpy])
def test_it_takes_raw_tables_with_gaps(convert, structure):
    classifier = NetworkClassifier(structure).fit(convert(FRAME), KINDS)
    assert classifier.predict(convert(FRAME))[:3].tolist() == ["apple", "apple", "plum"]
    assert classifier.model_.variables["kind"] == ("apple", "plum")


def test_an_unseen_label_is_a_gap_unless_refused():
    classifier, unseen = NetworkClassifier().fit(FRAME, KINDS), FRAME.assign(colour="green")
    expected = classifier.predict_proba(FRAME.assign(colour=None))
    with pytest.warns(UserWarning, match="unknown label 'green' for 'colour'"):
        np.testing.assert_allclose(classifier.predict_proba(unseen), expected)
    np.testing.assert_allclose(classifier.set_params(handle_unknown="ignore").predict_proba(unseen), expected)
    with pytest.raises(ValueError, match="unknown label 'green' for 'colour'"):
        classifier.set_params(handle_unknown="error").predict(unseen)


def test_an_empty_table_and_a_missing_class_are_errors():
    with pytest.raises(ValueError, match="0 sample"):
        NetworkClassifier().fit(FRAME[:0], KINDS[:0])
    with pytest.raises(ValueError, match="y contains NaN"):
        NetworkClassifier().fit(FRAME, KINDS.mask(KINDS.index == 3))
    with pytest.raises(ValueError, match="requires y"):
        NetworkClassifier().fit(FRAME, None)


def test_a_number_that_cannot_be_read_is_not_taken_for_a_gap():
    frame = pd.DataFrame({"colour": ["red", "blue"] * 15, "grams": np.arange(30) + 0.5})
    classifier = NetworkClassifier(handle_unknown="ignore").fit(frame, np.arange(30) // 15)
    with pytest.raises(ValueError, match=r"row 1 .*'12 g'"):
        classifier.predict(pd.DataFrame({"colour": ["green", "red"], "grams": ["3.5", "12 g"]}))
