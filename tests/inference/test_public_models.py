"""Real networks, against the answers that come with them."""

import csv
import json
import math

import numpy as np
import pytest
from public_data import files

import sepset

# Its published answers are not those of its file. It has a test of its own.
MISMATCHED = "linkage_15"


@pytest.mark.slow
@pytest.mark.parametrize("path", files("bn/*.bif.gz"))
def test_bayesian_networks(path):
    model = sepset.load(path)
    tree = sepset.JunctionTree(model)
    for case in json.loads(path.with_name(path.name.replace("bif.gz", "expected.json")).read_text()):
        for ask in (tree.infer, lambda evidence: sepset.infer(model, evidence)):
            assert ask(case["evidence"]).log_evidence == pytest.approx(case["log_evidence"], abs=1e-9)
            marginals = ask(case["evidence"]).marginals()
            for name, expected in case["marginals"].items():
                np.testing.assert_allclose(marginals[name].values, expected, rtol=0, atol=1e-9)


def assert_six_digits(found, expected):
    last_digit = 10.0 ** (np.floor(np.log10(np.maximum(np.abs(expected), 1e-300))) - 5)
    np.testing.assert_array_less(np.abs(np.subtract(found, expected)), 0.51 * last_digit)


def assert_published(posterior, path):
    found = [len(posterior.model.variables)]
    for marginal in posterior.marginals().values():
        found += [marginal.values.size, *marginal.values]
    assert_six_digits(found, np.array(path.with_suffix(".MAR").read_text().split()[1:], float))
    assert_six_digits(posterior.log_z / math.log(10), float(path.with_suffix(".PR").read_text().split()[1]))


@pytest.mark.slow
@pytest.mark.parametrize("path", files("uai/*.uai.MAR"))
def test_competition_models(path):
    name = path.name.split(".")[0]
    if name == MISMATCHED:
        pytest.skip("the published answers are wrong")
    model = sepset.load(path.with_suffix(".gz"))
    posterior = sepset.infer(model, sepset.load_evidence(path.with_suffix(".evid"), model))
    assert_published(posterior, path)

    decoding = posterior.decode()
    assert model.log_score(decoding.assignment) == pytest.approx(decoding.log_score, abs=1e-9)
    rows = csv.DictReader(path.with_name("REFERENCE.tsv").read_text().splitlines(), delimiter="\t")
    best = next(row["best_log_score"] for row in rows if row["model"] == name)
    if best != "-":
        assert decoding.log_score == pytest.approx(float(best), abs=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("path", files(f"uai/{MISMATCHED}.uai.gz"))
def test_the_model_whose_published_answers_are_wrong(path):
    model = sepset.load(path)
    posterior = sepset.infer(model, memory="1GB")
    # By plain variable elimination with numpy.einsum. The competition's figure is -76.6058.
    assert posterior.log_z / math.log(10) == pytest.approx(-73.8729074533398, abs=1e-10)
    # The competition gives this state probability zero, yet an assignment that has it has weight.
    witness = sepset.infer(model, {57: 0}, memory="1GB").decode().states
    assert witness[57] == 0
    assert all(factor.values[tuple(witness[list(factor.scope)])] > 0 for factor in model.factors)


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("path", [*files("uai/Grids_15.uai.gz"), *files("uai/linkage_11.uai.gz")])
def test_competition_models_in_a_tight_budget(path):
    model = sepset.load(path)
    assert_published(
        sepset.infer(model, sepset.load_evidence(path.with_suffix(".evid"), model), memory="8MB"), path
    )


@pytest.mark.parametrize("path", files("uai/relational_1.uai.gz"))
def test_a_hopeless_model_is_costed_and_refused(path):
    tree = sepset.JunctionTree(sepset.load(path))
    assert tree.width > 200
    assert tree.cost.bytes > 2**200
    with pytest.raises(sepset.TooWideError):
        tree.infer().marginals()
