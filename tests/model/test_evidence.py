"""Evidence names labels, exactly."""

import numpy as np
import pytest

import sepset

MODEL = sepset.Model(
    {
        "Rash": ["TRUE", "FALSE"],
        "Flag": [True, False],
        "Count": 3,
        "Level": [2, 1],
        1: ["a", "b"],
        "Pair": [(1, 0)],
    },
    [sepset.Factor(["Count"], [1, 2, 5])],
)


@pytest.mark.parametrize(
    ("evidence", "likelihoods", "message"),
    [
        ({"rash": "TRUE"}, None, "no variable 'rash'; did you mean 'Rash'"),
        ({True: "a"}, None, "no variable True"),
        ({"Rash": "maybe"}, None, "'Rash' has no label 'maybe'; its labels are 'TRUE', 'FALSE'"),
        ({"Rash": 2}, None, "no label 2"),
        ({"Count": 1.5}, None, "no label 1.5"),
        ({"Pair": (True, False)}, None, "no label"),
        ({"Count": -1}, None, "no label -1"),
        ({"Count": {0, None}}, None, "no label None"),
        ({"Count": {0, 3}}, None, "no label 3"),
        ({"Count": set()}, None, "no label is given"),
        ({"Rash": {"TRUE": 0.2}}, None, "no label"),
        ([("Count", 1)], None, "mapping"),
        (None, {"Count": [1, 2]}, "one weight for each of 0, 1, 2"),
        (None, {"Count": {0: 1}}, "one weight for each"),
        (None, {"Count": [1, -1, 1]}, "likelihood of 'Count' has -1"),
        (None, {"Count": [1, np.nan, 1]}, "nan"),
        (None, {"Other": [1]}, "no variable 'Other'"),
    ],
)
def test_bad_evidence_is_refused_at_once(evidence, likelihoods, message):
    for ask in (sepset.JunctionTree(MODEL).infer, lambda *given: sepset.infer(MODEL, *given)):
        with pytest.raises(sepset.EvidenceError, match=message):
            ask(evidence, likelihoods)


def test_numbers_are_labels_and_not_positions():
    posterior = sepset.infer(MODEL, {"Level": np.int64(1), "Flag": np.False_, "Rash": np.str_("FALSE")})
    assert [posterior[name].values.tolist() for name in ("Level", "Flag", "Rash")] == [[0, 1]] * 3
    assert posterior["Level"][1] == 1


def test_likelihoods_may_be_given_by_label():
    assert sepset.infer(MODEL, likelihoods={"Rash": {"FALSE": 3, "TRUE": 1}})["Rash"]["FALSE"] == 0.75


def test_a_posterior_owns_its_evidence():
    evidence, likelihoods = {"Count": {0, 2}}, {"Count": np.array([3.0, 1, 1])}
    posterior = sepset.JunctionTree(MODEL).infer(evidence, likelihoods)
    evidence["Count"].add(1)
    likelihoods["Count"][0] = 0
    assert posterior["Count"].values.tolist() == [0.375, 0, 0.625]


def test_unknown_names_in_look_ups_are_key_errors_too():
    posterior = sepset.infer(MODEL)
    assert "Nope" not in posterior.marginals()
    for look_up in (lambda: posterior["Nope"], lambda: posterior["Rash"]["true"], lambda: posterior[True]):
        with pytest.raises(KeyError) as caught:
            look_up()
        assert isinstance(caught.value, sepset.SepsetError)


def test_a_name_that_only_looks_the_same_is_told_apart():
    with pytest.raises(sepset.EvidenceError, match=r"Cafe\\u0301.*accents.*Caf\\xe9"):
        sepset.infer(sepset.Model({"Caf\xe9": 2}, []), {"Cafe\u0301": 0})
