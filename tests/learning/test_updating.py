"""An expert's tables as the prior, and counts that later batches add to."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import sepset
from sepset import Factor, Model, ModelError

VARIABLES = {"rain": ["yes", "no"], "grass": ["wet", "damp", "dry"]}
GRASS = [[0.8, 0.2, 0], [0.1, 0.2, 0.7]]
EXPERT = Model.bayesian(VARIABLES, [Factor(["rain"], [0.2, 0.8]), Factor(["rain", "grass"], GRASS)])
FIRST = pd.DataFrame({"rain": ["no"] * 10, "grass": ["dry"] * 6 + ["wet"] * 4})
SECOND = pd.DataFrame({"rain": ["yes", "yes", "no"], "grass": ["wet", "damp", "damp"]})


def saved(model, folder):
    sepset.save(model, folder / "model.json")
    return sepset.load(folder / "model.json")


def test_each_given_row_counts_as_so_many_cases():
    fitted = sepset.fit(EXPERT, FIRST, confidence=10)
    np.testing.assert_allclose(fitted.table("rain").values, [0.1, 0.9])
    np.testing.assert_allclose(fitted.table("grass").values, [GRASS[0], [0.25, 0.1, 0.65]])
    np.testing.assert_allclose(fitted.counts("grass").values, [[8, 2, 0], [5, 2, 13]])


@pytest.mark.parametrize("confidence", [0, 10])
@pytest.mark.parametrize("gaps", [0, 1])
def test_a_row_that_no_case_reaches_keeps_its_numbers(confidence, gaps):
    cases = pd.concat([FIRST, *[pd.DataFrame({"rain": ["no"], "grass": [None]})] * gaps])
    np.testing.assert_allclose(
        sepset.fit(EXPERT, cases, confidence=confidence).table("grass").values[0], GRASS[0]
    )


def test_em_under_a_confidence_reaches_the_fixed_point():
    cases = pd.DataFrame({"rain": [None] * 5, "grass": ["wet"] * 5})
    fitted = sepset.fit(EXPERT, cases, confidence=10, tolerance=1e-12)
    rain = 5 * sepset.infer(fitted, {"grass": "wet"})["rain"].values
    np.testing.assert_allclose(fitted.counts("rain").values, np.add([2, 8], rain))
    np.testing.assert_allclose(
        fitted.counts("grass").values, 10 * np.array(GRASS) + np.outer(rain, [1, 0, 0])
    )


@pytest.mark.parametrize("options", [{}, {"prior": 0}, {"prior": 0.5}, {"confidence": 7}], ids=str)
def test_two_batches_equal_one_fit_on_both(options, tmp_path):
    whole, first = (sepset.fit(EXPERT, cases, **options) for cases in (pd.concat([FIRST, SECOND]), FIRST))
    for kept in (first, pickle.loads(pickle.dumps(first)), saved(first, tmp_path)):
        updated = sepset.fit(kept, SECOND, update=True)
        for name in VARIABLES:
            np.testing.assert_allclose(updated.table(name).values, whole.table(name).values)
            np.testing.assert_allclose(updated.counts(name).values, whole.counts(name).values)
        with pytest.raises(sepset.ImpossibleEvidenceError):
            sepset.fit(kept, pd.DataFrame({"rain": ["yes"], "grass": ["dry"]}), update=True)


def test_tied_tables_count_each_case_once():
    pair = Model.bayesian({"a": 2, "b": 2}, [Factor.blank(["a"]), Factor.blank(["b"])])
    cases, tied = pd.DataFrame({"a": [0, 0, 1], "b": [0, 0, 0]}), [["a", "b"]]
    twice = sepset.fit(sepset.fit(pair, cases, tied=tied, prior=1), cases, tied=tied, update=True)
    assert twice.counts("b").values.tolist() == [11, 3]


def test_a_table_that_a_batch_does_not_bear_on_keeps_its_counts_and_zeros():
    first = sepset.fit(EXPERT, FIRST, prior=0)
    with pytest.warns(UserWarning, match="left as given"):
        updated = sepset.fit(first, SECOND[["rain"]], update=True)
    assert updated.table("grass").values.tolist() == first.table("grass").values.tolist()
    assert updated.counts("grass").values.tolist() == [[0, 0, 0], [4, 0, 6]]


def test_a_plain_fit_starts_afresh():
    again = sepset.fit(sepset.fit(EXPERT, FIRST), SECOND, prior=1)
    assert again.counts("rain").values.tolist() == [3, 2]


def test_an_edit_drops_the_counts_of_the_tables_that_it_replaces():
    fitted = sepset.fit(EXPERT, FIRST, prior=1)
    assert fitted.rename({"rain": "storm"}).remove("grass").counts("storm").values.tolist() == [1, 11]
    assert fitted.do({"rain": "no"}).counts("rain") is None
    edited = fitted.replace(Factor(["rain"], [0.5, 0.5]))
    with pytest.raises(ModelError, match=r"\('rain'\), has no counts"):
        sepset.fit(edited, SECOND, update=True)
    updated = sepset.fit(edited, SECOND, update=True, confidence=4)
    assert updated.counts("rain").values.tolist() == [4, 3]
    assert updated.counts("grass").values.tolist() == [[2, 2, 0], [5, 2, 7]]


def test_a_table_edited_in_the_file_loses_its_counts(tmp_path):
    path = tmp_path / "model.json"
    saved(EXPERT, tmp_path)
    assert json.loads(path.read_text())["version"] == 1
    saved(sepset.fit(EXPERT, FIRST), tmp_path)
    document = json.loads(path.read_text())
    assert document["version"] == 3
    document["factors"][0]["table"] = [0.5, 0.5]
    path.write_text(json.dumps(document))
    with pytest.warns(UserWarning, match="counts of 'rain'"):
        assert sepset.load(path).counts("rain") is None
    path.write_text(json.dumps(document | {"counts": {"rain": [1, -1]}}))
    with pytest.raises(sepset.FormatError, match="at least 0"):
        sepset.load(path)


def test_a_gates_numbers_are_a_prior_too():
    gate = Factor.noisy_or("fever", {"flu": 0.8}, leak=0.1)
    model = Model.bayesian({"flu": 2, "fever": 2}, [Factor(["flu"], [0.5, 0.5]), gate])
    fitted = sepset.fit(model, pd.DataFrame({"flu": [1] * 5, "fever": [0] * 5}), confidence=1e7)
    np.testing.assert_allclose(fitted.table("fever").values, model.table("fever").values, atol=1e-5)
    assert fitted.counts("fever") is None


def test_a_dynamic_models_tables_are_a_prior_too():
    step = Factor([sepset.Lag("rain"), "rain"], [[0.7, 0.3], [0.3, 0.7]])
    chain = sepset.DynamicModel({"rain": ["yes", "no"]}, [Factor(["rain"], [0.5, 0.5]), step])
    fitted = sepset.fit(chain, pd.DataFrame({"rain": ["no"] * 11}), confidence=10)
    np.testing.assert_allclose(fitted.factors[1].values, [[0.7, 0.3], [0.15, 0.85]])


def test_a_markov_network_takes_no_confidence():
    with pytest.raises(ModelError, match="only a Bayesian network"):
        sepset.fit(Model({"rain": ["yes", "no"]}, [Factor(["rain"], [1, 2])]), FIRST, confidence=5)


@pytest.mark.parametrize("option", ["prior", "confidence"])
def test_an_option_that_an_update_would_pass_over_is_refused(option):
    with pytest.raises(ModelError, match=f"{option}= would do nothing"):
        sepset.fit(sepset.fit(EXPERT, FIRST), SECOND, update=True, **{option: 3})


@pytest.mark.parametrize("options", [{"update": True}, {"confidence": 5}], ids=str)
def test_tying_does_not_drop_what_one_table_has_learned(options):
    pair = Model.bayesian({"a": 2, "b": 2}, [Factor.blank(["a"]), Factor.blank(["b"])])
    cases = pd.DataFrame({"a": [0, 0, 1], "b": [0, 0, 0]})
    with pytest.raises(ModelError, match="only one prior can serve both"):
        sepset.fit(sepset.fit(pair, cases), cases, tied=[["a", "b"]], **options)


def test_batches_under_the_automatic_prior_equal_one_fit(tmp_path):
    whole = sepset.fit(EXPERT, pd.concat([FIRST, SECOND]))
    first = sepset.fit(EXPERT, FIRST)
    for kept in (first, saved(first, tmp_path), pickle.loads(pickle.dumps(first))):
        updated = sepset.fit(kept, SECOND, update=True)
        for name in VARIABLES:
            np.testing.assert_allclose(updated.table(name).values, whole.table(name).values)
    assert whole.table("grass")["yes", "dry"] == 0
