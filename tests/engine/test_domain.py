"""Evidence takes away the same states whether all factors are scanned or only those that it touches."""

import numpy as np
import pytest
from oracle import grid_edges

import sepset
from sepset.engine.domain import allowed_states, drop_unsupported
from sepset.inference.simplify import apply_evidence
from sepset.model.evidence import resolve


def arc_consistent(allowed, edges, tables):
    """By plain repetition."""
    while True:
        before = allowed.sum()
        for (first, second), table in zip(edges, tables, strict=True):
            allowed[first] &= table[:, allowed[second]].any(axis=1)
            allowed[second] &= table[allowed[first]].any(axis=0)
        if allowed.sum() == before:
            return allowed


@pytest.mark.parametrize("seed", range(10))
def test_a_finding_is_followed_from_a_settled_domain(seed):
    random, edges = np.random.default_rng(seed), np.array(grid_edges((5, 5)))
    tables = np.maximum(random.random((len(edges), 4, 4)) < 0.35, np.eye(4))
    model = sepset.Model.pairwise(np.ones((25, 4)), edges, tables)
    general = sepset.JunctionTree(model, "min-fill")._planner.general_job()
    name, label = int(random.integers(25)), int(random.integers(4))
    domain = apply_evidence(model.variables, resolve(model.variables, {name: label}))

    expected = np.ones((25, 4), bool)
    expected[name] = np.arange(4) == label
    expected = arc_consistent(expected, edges, tables)
    assert drop_unsupported(domain, general.weights, general.domain.extents)
    assert (allowed_states(domain).reshape(25, 4) == expected).all()
    assert expected.sum() < 97
