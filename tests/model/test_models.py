"""Building models, and the errors for building them wrongly."""

import math
import pickle
from contextlib import nullcontext

import numpy as np
import pytest

import sepset
from sepset import Factor, Model

VARIABLES = {"A": ["lo", "hi"], "B": ["x", "y", "z"]}
TABLE = [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Factor(["A"], [1, -2]), r"\('A'\) has -2.0 at \[1\]"),
        (lambda: Factor(["A", "B"], [[1, 1], [math.nan, 1]]), r"nan at \[1, 0\]"),
        (lambda: Factor(["A"], [1, math.inf]), "finite"),
        (lambda: Factor.from_log(["A"], [0, math.inf]), "logs must be"),
        (lambda: Factor.from_log(["A"], [0, math.nan]), "nan"),
        (lambda: Factor.from_log(["A"], [0, np.finfo(float).min]), r"-inf \(for zero\)"),
        (lambda: Factor(["A"], [1, 2j]), "real numbers"),
        (lambda: Factor(["A"], ["1", "2"]), "real numbers"),
        (lambda: Factor(["A"], [1, None]), "nan"),
        (lambda: Factor(["A"], np.ma.array([1, 2], mask=[0, 1])), "masked"),
        (lambda: Factor(["A", "B"], [[1, 2], [3]]), "rectangular"),
        (lambda: Factor(["A", "B"], [1, 2, 3, 4]), "one axis for each"),
        (lambda: Factor(["A", "A"], np.ones((2, 2))), "'A' twice"),
        (lambda: Factor("AB", np.ones((2, 2))), "list of variable names"),
        (lambda: Factor({"A", "B"}, np.ones((2, 2))), "list of variable names"),
        (lambda: Model(VARIABLES, [Factor(["B", "A"], TABLE)]), r"factor 0.*\(2, 3\) but needs \(3, 2\)"),
        (lambda: Model(VARIABLES, [Factor(["a"], [1, 2])]), "factor 0.*no variable 'a'; did you mean 'A'"),
        (lambda: Model(VARIABLES, [(["A"], [1, 2])]), "must be a sepset.Factor, not (tuple|list)"),
        (lambda: Model({"A": []}, []), "no states"),
        (lambda: Model({"A": 0}, []), "no states"),
        (lambda: Model({"A": 10**12}, []), "limit"),
        (lambda: Model({"A": "yes"}, []), "list of labels"),
        (lambda: Model({"A": ["x", "x"]}, []), "'x' twice"),
        (lambda: Model(["A"], []), "mapping"),
        (lambda: Model.pairwise([1, 2], [], np.eye(2)), "nodes must have shape"),
        (lambda: Model.pairwise(np.ones((2, 2)), [(0, 2)], np.eye(2)), r"edge 0 is \[0, 2\]"),
        (lambda: Model.pairwise(np.ones((2, 2)), [(0, -1)], np.eye(2)), "edge 0"),
        (
            lambda: Model.pairwise(np.ones((2, 2)), [(0, 1), (1, 1)], np.eye(2)),
            "edge 1 joins node 1 to itself",
        ),
        (lambda: Model.pairwise(np.ones((2, 2)), [(0, 0.5)], np.eye(2)), "integers"),
        (lambda: Model.pairwise(np.ones((2, 2)), [(0, 1)], np.eye(3)), "pairs must have shape"),
        (lambda: Model.pairwise(np.ones((2, 2)), [(0, 1)], -np.eye(2)), "pairs has -1"),
        (lambda: sepset.infer("asia.bif"), "sepset.load"),
    ],
)
def test_malformed_models_are_refused_with_the_place(build, message):
    with pytest.raises(sepset.ModelError, match=message):
        build()


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ([Factor(["A"], [0.5, 0.5])], "'B' is the child .* of 0 tables"),
        ([Factor(["A"], [0.5, 0.5])] * 2 + [Factor(["B"], [1, 0, 0])], "'A' is the child .* of 2 tables"),
        ([Factor(["B", "A"], [[1, 0]] * 3), Factor(["A", "B"], [[1, 0, 0]] * 2)], "cycle: '.' -> '.' -> '.'"),
        (
            [Factor(["A"], [0.5, 0.5]), Factor(["A", "B"], [[1, 0, 0], [0.5, 0.4, 0]])],
            "'B' given A=hi sum to 0.9",
        ),
        ([Factor(["A"], [0, 0]), Factor(["B"], [1, 0, 0])], "'A' sum to 0,"),
        ([Factor([], 1)], "no child"),
    ],
)
def test_malformed_bayesian_networks_are_refused(factors, message):
    with pytest.raises(sepset.ModelError, match=message):
        Model.bayesian(VARIABLES, factors)


def test_rounded_rows_are_divided_by_their_sums():
    factors = [Factor(["A"], [0.499, 0.5]), Factor.from_log(["B"], np.log([0.33, 0.33, 0.33]))]
    first, second = Model.bayesian(VARIABLES, factors).factors
    assert first.values == pytest.approx([499 / 999, 500 / 999], rel=1e-15)
    assert second.values == pytest.approx([1 / 3] * 3, rel=1e-15)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("shared", [False, True])
def test_pairwise_rows_belong_to_the_first_end(log, shared):
    random = np.random.default_rng(0)
    nodes, pairs = random.uniform(1, 2, (3, 2)), random.uniform(1, 2, (2, 2, 2))
    if shared:
        pairs[1] = pairs[0]
    convert = np.log if log else np.asarray
    model = Model.pairwise(convert(nodes), [(1, 0), (1, 2)], convert(pairs[0] if shared else pairs), log=log)
    joint = np.einsum("a,b,c,ba,bc->abc", *nodes, *pairs)
    np.testing.assert_allclose(sepset.eliminate(model, keep=[0, 1, 2]).result.values, joint, rtol=1e-13)
    assert model.log_score({0: 1, 1: 0, 2: 1}) == pytest.approx(math.log(joint[1, 0, 1]))
    assert dict(model.variables) == {0: (0, 1), 1: (0, 1), 2: (0, 1)}


def test_a_model_cannot_be_changed_from_outside():
    table = np.array(TABLE, float)
    factor = Factor(["A", "B"], table)
    model = Model(VARIABLES, [factor])
    table[0, 0] = 99
    assert factor.values[0, 0] == model.factors[-1]["lo", "x"] == 1
    posterior = sepset.infer(model)
    copies = pickle.loads(pickle.dumps([factor, posterior.marginals()]))
    for shown in (
        factor,
        model.factors[0],
        posterior["A"],
        posterior.joint(["B"]),
        copies[0],
        copies[1]["A"],
    ):
        with pytest.raises(ValueError, match="read-only"):
            shown.values[0] = 0


def test_a_decoding_cannot_be_changed_for_later_callers():
    model = Model(VARIABLES, [Factor(["A", "B"], TABLE)])
    posterior, run = sepset.infer(model), sepset.eliminate(model, maximize=True)
    posterior.decode().assignment["A"] = run.assignment["A"] = "changed"
    assert posterior.decode().assignment == run.assignment == {"A": "hi", "B": "z"}


def test_a_factor_from_another_model_is_aligned_by_label():
    factors = Model(VARIABLES, [Factor(["A", "B"], TABLE)]).factors
    (moved,) = Model({"A": ["hi", "lo"], "B": ["y", "z", "x"]}, factors).factors
    assert moved.to_dict() == factors[0].to_dict()


def test_log_score_needs_every_variable():
    model = Model(VARIABLES, [Factor(["A", "B"], [[0, 2, 3], [4, 5, 6]]), Factor([], 2)])
    assert model.log_score({"B": "y", "A": "hi"}) == pytest.approx(math.log(10))
    assert model.log_score({"A": "lo", "B": "x"}) == -math.inf
    with pytest.raises(sepset.EvidenceError, match="one label for 'B'"):
        model.log_score({"A": "lo"})


def test_an_empty_model_has_z_one():
    posterior = sepset.infer(Model({}, []))
    assert (posterior.log_z, dict(posterior.marginals()), posterior.decode().assignment) == (0, {}, {})
    assert sepset.JunctionTree(Model({}, [])).clusters == ()


def test_tables_print_with_labels_as_plain_text_and_are_cut_short():
    model = Model({"A": ["lo", "\x1b[2J"], "N": 100}, [Factor(["A"], [0.5, 12]), Factor(["N"], np.ones(100))])
    assert str(model.factors[0]).splitlines() == ["A        value", "lo         0.5", r"\x1b[2J     12"]
    assert str(model.factors[1]).endswith("... and 36 more rows")


@pytest.mark.parametrize(
    ("row", "is_rounded"),
    [
        *((row, True) for row in ([0.33] * 3, [0.142] * 7, [0.167] * 6, [0.33, 0.67, 0.0012], [0.66, 0.33])),
        *((row, False) for row in ([0.02, 0.998], [0.98, 0.002], [0.002, 0.9998], [0.5, 0.52])),
        *((row, True) for row in ([0.33, 0.667], [0.167, 0.83], [0.333, 0.333, 0.33], [0.13, 0.88])),
        *((row, False) for row in ([0.02, 1.0], [0.001, 0.98], [0, 0, 0, 0.02, 0.998])),
    ],
)
def test_a_row_is_rescaled_only_if_its_digits_explain_its_sum(row, is_rounded):
    gate = Factor.noisy_max("b", {"a": {0: row}})
    for factors in ([Factor(["a"], [1]), Factor(["b"], row)], [Factor(["a"], [1]), gate]):
        with nullcontext() if is_rounded else pytest.raises(sepset.ModelError, match=r"sum to|adding up"):
            model = Model.bayesian({"a": 1, "b": len(row)}, factors)
            assert sepset.infer(model)["b"].values == pytest.approx(np.divide(row, sum(row)))
