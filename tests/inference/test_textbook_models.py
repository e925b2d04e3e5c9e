"""Models whose answers are published or were worked out in exact fractions."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import student
from oracle import METHODS, Case, assert_answers, assert_logs_equal, assert_probabilities_equal, grid
from student import ORDER, STUDENT

import sepset

STUDENT_CASE = Case({name: list(labels) for name, labels in STUDENT.variables.items()}, list(STUDENT.factors))
CLUSTERS = ["CD", "DIG", "GIS", "GHJ", "GJLS", "JLS", "JL", "J"]
SEPARATORS = ["D", "GI", "GS", "GJ", "JLS", "JL", "J", ""]
FACTORS = [(0, 1), (2,), (3,), (4,), (5,), (6,), (), ()]


def as_sets(scopes):
    return [set(scope) for scope in scopes]


def test_student_first_step():
    summed = sepset.eliminate(STUDENT, ORDER).steps[0]
    assert (summed.variable, summed.product.scope, summed.best) == ("C", ("C", "D"), None)
    assert summed.product.values.tolist() == [[1, 2], [1.2, 2.4]]
    assert summed.message.values.tolist() == [2.2, 4.4]
    maximised = sepset.eliminate(STUDENT, ORDER, maximize=True).steps[0]
    assert maximised.message.values.tolist() == [1.2, 2.4]
    assert (maximised.best["T"], maximised.best["F"]) == ("F", "F")


def test_student_steps():
    run = sepset.eliminate(STUDENT, ORDER)
    assert [step.variable for step in run.steps] == ORDER
    assert as_sets(step.product.scope for step in run.steps) == as_sets(CLUSTERS)
    assert as_sets(step.message.scope for step in run.steps) == as_sets(SEPARATORS)
    assert [step.factors for step in run.steps] == FACTORS
    assert [step.incoming for step in run.steps] == [(), (0,), (1,), (), (2, 3), (4,), (5,), (6,)]
    assert_logs_equal([run.log_z, run.steps[-1].message.log_values], STUDENT_CASE.log_z)


def test_student_widths():
    assert sepset.eliminate(STUDENT, ORDER).width == 3
    g_first = sepset.eliminate(STUDENT, list("GCDIHSLJ"))
    assert set(g_first.steps[0].message.scope) == set("DIHJL")
    assert g_first.width == 5
    assert [sepset.width(STUDENT, method) for method in METHODS] == [3] * 5


def test_no_order_of_the_student_network_is_narrower_than_three():
    # C and H are simplicial, so some narrowest order begins with them.
    assert min(sepset.width(STUDENT, ["C", "H", *rest]) for rest in itertools.permutations("DIGSLJ")) == 3


def test_student_junction_tree():
    tree = sepset.JunctionTree(STUDENT, order=ORDER)
    assert (tree.order, tree.width) == (tuple(ORDER), 3)
    assert as_sets(tree.clusters) == as_sets(CLUSTERS)
    assert as_sets(tree.separators) == as_sets(SEPARATORS)
    assert as_sets(tree.maximal_clusters) == as_sets(CLUSTERS[:5])
    assert list(tree.cluster_factors) == FACTORS
    assert_answers(tree.infer(), STUDENT_CASE)

    messages = tree.messages()
    assert (messages[1, 2].scope, messages[4, 2].scope) == (("I", "G"), ("G", "S"))
    product = np.einsum(
        "si,ig,gs->igs", STUDENT.factors[3].values, messages[1, 2].values, messages[4, 2].values
    )
    assert_probabilities_equal(product / product.sum(), STUDENT_CASE.joint("IGS"))
    assert_probabilities_equal(messages.joint(2).values, STUDENT_CASE.joint("IGS"))


def test_a_conditional_is_a_ratio_of_partition_functions():
    both, given = (
        sepset.eliminate(STUDENT, ORDER, found).log_z for found in ({"C": "T", "G": "F"}, {"G": "F"})
    )
    joint = STUDENT_CASE.joint("CG")
    assert math.exp(both - given) == pytest.approx(joint[0, 1] / joint[:, 1].sum(), rel=1e-12)
    assert math.exp(both - given) == pytest.approx(sepset.infer(STUDENT, {"G": "F"})["C"]["T"], rel=1e-12)


def test_the_student_examples_agree(capsys):
    student.main()
    assert f"log Z = {STUDENT_CASE.log_z:.6f}" in capsys.readouterr().out
    for read, written in zip(sepset.load("examples/student.uai").factors, STUDENT.factors, strict=True):
        assert tuple(STUDENT_CASE.names[at] for at in read.scope) == written.scope
        assert np.array_equal(read.values, written.values)


def test_four_students():
    model = sepset.Model.pairwise(
        [[1, 3], [9, 1], [1, 3], [9, 1]], [(0, 1), (1, 2), (2, 3)], [[2, 1], [1, 2]]
    )
    posterior = sepset.infer(model)
    assert math.exp(posterior.log_z) == pytest.approx(3790, rel=1e-14)
    assert [posterior[at][0] * 3790 for at in range(4)] == pytest.approx([1363, 3195, 1843, 3339], rel=1e-14)
    assert posterior.decode().states.tolist() == [1, 0, 0, 0]
    assert math.exp(posterior.decode().log_score) == pytest.approx(972)

    weights = sepset.eliminate(model, keep=range(4)).result.to_dict()
    best = sorted(weights, key=weights.get, reverse=True)[:4]
    assert best == [(1, 0, 0, 0), (1, 0, 1, 0), (0, 0, 0, 0), (0, 0, 1, 0)]
    assert [weights[states] for states in best] == [972, 729, 648, 486]
    assert [math.exp(model.log_score(dict(enumerate(states)))) for states in best] == pytest.approx(
        [972, 729, 648, 486]
    )
    assert tuple(posterior[at].values.argmax() for at in range(4)) == best[1]


@pytest.mark.parametrize("order", [*METHODS, range(240)])
def test_plane(order):
    posterior = sepset.infer(grid(40, 6), order=order)
    assert posterior.log_z == pytest.approx(314.20386657636, abs=1e-11)
    first_row = [0.1639664046, 0.1136954357, 0.1032700133]
    assert [posterior[at][1] for at in range(6)] == pytest.approx(first_row + first_row[::-1], abs=1e-10)
    assert not posterior.decode().states.any()
    assert posterior.decode().log_score == pytest.approx(434 * math.log(2), rel=1e-14)


def test_plane_has_an_order_of_width_six():
    assert sepset.width(grid(40, 6), range(240)) == 6


def test_asia_gives_the_priors_of_its_tables():
    posterior = sepset.infer(sepset.load("examples/asia.bif"))
    priors = {"tuberculosis": 0.0104, "cancer": 0.055, "bronchitis": 0.45, "either": 0.064828}
    priors |= {"xray": 0.11029004, "dyspnoea": 0.4359706}
    assert {name: posterior[name]["yes"] for name in priors} == pytest.approx(priors, abs=1e-12)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("cases/*.json")), ids=lambda path: path.stem
)
def test_known_faults_of_inference_libraries(path, compiled):
    case = json.loads(path.read_text())
    model = sepset.Model(
        case["variables"], [sepset.Factor(part["scope"], part["table"]) for part in case["factors"]]
    )
    given, expect = (case["evidence"], case["likelihoods"]), case["expect"]
    posterior = sepset.JunctionTree(model).infer(*given) if compiled else sepset.infer(model, *given)
    if expect["log_z"] is None:
        assert posterior.log_z == -math.inf
        for name in model.variables:
            with pytest.raises(sepset.ImpossibleEvidenceError, match="probability zero"):
                posterior[name]
        with pytest.raises(sepset.ImpossibleEvidenceError):
            posterior.decode()
        return
    assert_logs_equal(posterior.log_z, expect["log_z"])
    for name, expected in expect["marginals"].items():
        assert_probabilities_equal(posterior[name].values, expected)
    assert posterior.decode().assignment == expect["map"]
    assert_logs_equal(posterior.decode().log_score, expect["map_log_score"])
    if subset := expect.get("marginal_map"):
        joint = posterior.joint(subset["over"]).to_dict()
        assert np.atleast_1d(max(joint, key=joint.get)).tolist() == list(subset["assignment"].values())
