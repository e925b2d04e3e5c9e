"""Answers by enumeration, and random models to put to it. It shares no code with the engine."""

import itertools
import os
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import strategies as st

import sepset

COMPILED_ONLY = pytest.mark.skipif(
    os.environ.get("SEPSET_COMPILE") == "never", reason="too large to interpret"
)
METHODS = ["anneal", "min-fill", "weighted-min-fill", "min-degree", "min-weight"]


def log_sum(logs, axis=None):
    top = logs.max(axis=axis, keepdims=True)
    top = np.where(top == -np.inf, 0, top)
    with np.errstate(divide="ignore", under="ignore"):
        return (np.log(np.exp(logs - top).sum(axis=axis, keepdims=True)) + top).squeeze(axis)


@dataclass
class Case:
    """A model as the plain data that it is built from, with evidence."""

    variables: dict
    factors: list
    evidence: dict = field(default_factory=dict)
    likelihoods: dict = field(default_factory=dict)
    bayesian: bool = False

    def __post_init__(self):
        self.names = list(self.variables)
        self.model = (sepset.Model.bayesian if self.bayesian else sepset.Model)(self.variables, self.factors)
        self.logs = np.zeros([len(labels) for labels in self.variables.values()])
        for factor in self.factors:
            self._add(factor.scope, factor.log_values)
        self.model_log_z = float(log_sum(self.logs))
        for name, finding in self.evidence.items():
            allowed = finding if isinstance(finding, set) else {finding}
            self._add(
                [name], np.array([0 if label in allowed else -np.inf for label in self.variables[name]])
            )
        for name, weights in self.likelihoods.items():
            with np.errstate(divide="ignore"):
                self._add([name], np.log(weights))
        self.log_z = float(log_sum(self.logs))

    def _add(self, scope, logs):
        grids = np.indices(self.logs.shape, sparse=True)
        self.logs = self.logs + logs[tuple(grids[self.names.index(name)] for name in scope)]

    def log_table(self, keep, maximize=False):
        moved = np.moveaxis(self.logs, [self.names.index(name) for name in keep], range(len(keep)))
        flat = moved.reshape(*moved.shape[: len(keep)], -1)
        return flat.max(axis=-1) if maximize else log_sum(flat, axis=-1)

    def joint(self, keep):
        return np.exp(self.log_table(keep) - self.log_z)

    def score(self, assignment):
        return self.logs[tuple(self.variables[name].index(assignment[name]) for name in self.names)]


def assert_logs_equal(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-10)


def assert_probabilities_equal(found, expected):
    """Relative, so that a tiny probability must be right too."""
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-300)


def assert_answers(posterior, case):
    """Z, every marginal and the decoding."""
    assert_logs_equal(posterior.log_z, case.log_z)
    marginals = posterior.marginals()
    assert list(marginals) == case.names
    for name in case.names:
        assert_probabilities_equal(marginals[name].values, case.joint([name]))
    decoding = posterior.decode()
    assert_logs_equal(decoding.log_score, case.logs.max())
    assert_logs_equal(case.score(decoding.assignment), case.logs.max())


def random_table(random, shape, style, zeros):
    values = {
        "plain": lambda: random.uniform(0.1, 2, shape),
        "ties": lambda: random.integers(1, 3, shape).astype(float),
        "far": lambda: random.uniform(0.1, 2, shape) * 10.0 ** random.integers(-299, 300),
        "spread": lambda: 10.0 ** random.uniform(-60, 60, shape),
        "extreme": lambda: (
            10.0 ** random.choice([-300, -150, 0, 150, 300], shape) * random.uniform(0.5, 1, shape)
        ),
    }[style]()
    return np.where(random.random(shape) < zeros, 0.0, values)


def random_evidence(random, variables, style):
    evidence, likelihoods = {}, {}
    for name, labels in variables.items():
        kind = random.random()
        if kind < 0.15:
            evidence[name] = labels[random.integers(len(labels))]
        elif kind < 0.25:
            evidence[name] = {labels[at] for at in random.integers(len(labels), size=len(labels))}
        if random.random() < 0.15:
            likelihoods[name] = random_table(random, len(labels), style, 0.1)
    return evidence, likelihoods


def named_variables(cardinalities):
    return {f"v{at}": [f"s{state}" for state in range(count)] for at, count in enumerate(cardinalities)}


STYLES = st.sampled_from(["plain", "ties", "far", "spread", "extreme"])
SEEDS = st.integers(0, 2**32)


@st.composite
def markov_cases(draw):
    """With zeros, repeats, constants, loose parts, one-state variables and variables in no factor."""
    variables = named_variables(draw(st.lists(st.integers(1, 4), min_size=1, max_size=7)))
    scopes = draw(st.lists(st.lists(st.sampled_from(list(variables)), max_size=4, unique=True), max_size=10))
    random, style = np.random.default_rng(draw(SEEDS)), draw(STYLES)
    zeros = draw(st.sampled_from([0, 0.1, 0.4]))
    factors = []
    for scope in scopes:
        table = random_table(random, [len(variables[name]) for name in scope], style, zeros)
        factor = sepset.Factor(scope, table)
        if random.random() < 0.2:
            factor = sepset.Factor.from_log(scope, factor.log_values * random.choice([1, 3]))
        factors += [factor] * random.choice([1, 1, 1, 2])
    return Case(variables, factors, *random_evidence(random, variables, style))


@st.composite
def bayesian_cases(draw):
    variables = named_variables(draw(st.lists(st.integers(1, 4), min_size=1, max_size=7)))
    random = np.random.default_rng(draw(SEEDS))
    lineage, factors = random.permutation(list(variables)).tolist(), []
    for at, child in enumerate(lineage):
        scope = [*random.permutation(lineage[:at])[: random.integers(4)].tolist(), child]
        table = random_table(random, [len(variables[name]) for name in scope], "plain", 0.3)
        table[..., 0] += table.sum(axis=-1) == 0
        factors.append(sepset.Factor(scope, table / table.sum(axis=-1, keepdims=True)))
    return Case(variables, factors, *random_evidence(random, variables, "plain"), bayesian=True)


@st.composite
def large_step_cases(draw, most_states=200_000):
    """Few factors over many variables, so that steps have many tiles and are split among threads."""
    random = np.random.default_rng(draw(SEEDS))
    sizes = draw(st.sampled_from([[2], [2, 3], [2, 3, 5, 7], [2, 17, 40]]))
    cardinalities = []
    while np.prod([*cardinalities, size := int(random.choice(sizes))]) <= most_states:
        cardinalities.append(size)
    variables, style = named_variables(cardinalities), draw(STYLES)
    factors = []
    for _ in range(random.integers(2, 7)):
        scope = random.permutation(list(variables))[: random.integers(1, len(variables) + 1)].tolist()
        factors.append(
            sepset.Factor(scope, random_table(random, [len(variables[name]) for name in scope], style, 0.05))
        )
    evidence = random_evidence(random, variables, style) if draw(st.booleans()) else ()
    return Case(variables, factors, *evidence)


@st.composite
def wide_cases(draw):
    """Many small factors over few variables, so that the tables of any plan outgrow a few kilobytes."""
    random = np.random.default_rng(draw(SEEDS))
    variables = named_variables(random.choice([1, 2, 3, 4], 9, p=[0.05, 0.2, 0.45, 0.3]))
    style, zeros, factors = draw(STYLES), draw(st.sampled_from([0, 0.03, 0.15])), []
    for _ in range(random.integers(12, 30)):
        scope = random.permutation(list(variables))[: random.integers(1, 4)].tolist()
        factor = sepset.Factor(
            scope, random_table(random, [len(variables[name]) for name in scope], style, zeros)
        )
        factors.append(sepset.Factor.from_log(scope, factor.log_values) if random.random() < 0.2 else factor)
    return Case(
        variables, factors, *(random_evidence(random, variables, style) if draw(st.booleans()) else ())
    )


CASES = st.one_of(markov_cases(), markov_cases(), bayesian_cases())


def orders(case):
    return st.one_of(st.sampled_from(METHODS), st.permutations(case.names))


def neighbours(model):
    graph = {name: set() for name in model.variables}
    for factor in model.factors:
        for first, second in itertools.permutations(factor.scope, 2):
            graph[first].add(second)
    return graph


def eliminate_vertex(graph, name):
    around = graph.pop(name)
    for other in around:
        graph[other] = (graph[other] | around) - {name, other}
    return around


def grid_edges(shape):
    index = np.arange(np.prod(shape)).reshape(shape)
    along = [
        np.stack([np.delete(index, -1, axis), np.delete(index, 0, axis)], -1) for axis in range(len(shape))
    ]
    return np.concatenate([pairs.reshape(-1, 2) for pairs in along])


def grid(rows, columns, node=(1, 0.5), pair=((2, 1), (1, 2))):
    nodes = np.broadcast_to(node, (rows * columns, len(pair)))
    return sepset.Model.pairwise(nodes, grid_edges((rows, columns)), pair)


def grid_model(scores, smoothness, rewards=True):
    """What `decode_grid` takes, as a model. Without `rewards`, unequal neighbours pay instead."""
    labels = scores.shape[-1]
    pairs = np.concatenate(smoothness, axis=None)[:, None, None] * (np.eye(labels) - (not rewards))
    return sepset.Model.pairwise(scores.reshape(-1, labels), grid_edges(scores.shape[:-1]), pairs, log=True)


def random_grid(rows, columns, labels=2, seed=0):
    random, edges = np.random.default_rng(seed), grid_edges((rows, columns))
    return sepset.Model.pairwise(
        random.uniform(0.2, 2, (rows * columns, labels)),
        edges,
        random.uniform(0.2, 2, (len(edges), labels, labels)),
    )


def clique_case(logs_on_first=(0, 0, 0), extra=()):
    random, variables = np.random.default_rng(1), named_variables([3] * 8)
    pairs = [(first, second) for first in variables for second in variables if first < second]
    factors = [sepset.Factor(pair, random.uniform(0.5, 2, (3, 3))) for pair in pairs]
    return Case(variables, [*factors, sepset.Factor.from_log(["v0"], logs_on_first), *extra])


def table_of(marginals):
    return np.concatenate([marginal.values for marginal in marginals.values()])


def complete_graph(count):
    edges = list(itertools.combinations(range(count), 2))
    return sepset.Model.pairwise(np.ones((count, 3)), edges, np.eye(3) + 1)
