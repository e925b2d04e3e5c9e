"""Tiny jobs that between them call every kernel, with every type of argument that it can get."""

from collections import defaultdict
from contextlib import suppress
from itertools import combinations, product
from typing import Any

import numpy as np

import sepset
from sepset.bdd.building import Logic, build
from sepset.bdd.minimal_sets import minimal_sets
from sepset.cases.observations import Observations
from sepset.cuts.field import EDGE
from sepset.cuts.flow_network import Arcs
from sepset.cuts.renumbering import breadth_first
from sepset.inference.approximation.mini_buckets import split_buckets
from sepset.inference.approximation.upper_bound import tighten
from sepset.learning.counting import count_entries
from sepset.learning.structures import SearchOptions, Structure
from sepset.model.model import arrays_of
from sepset.planning.annealing import Schedule, anneal
from sepset.planning.contraction_tree import plan_order
from sepset.planning.graphs.adjacency import graph_of
from sepset.planning.treewidth.bounds import WidthSearch
from sepset.planning.treewidth.exact import RUNNING, Decision
from sepset.planning.treewidth.reductions import contract, reduce_safely
from sepset.planning.treewidth.sparse_orders import least_degree_order
from sepset.runtime.compiler import signature_of
from sepset.runtime.kernels import process


def signatures() -> dict[Any, list[Any]]:
    """Numba's types for the arguments of each kernel, as seen while they run as plain Python."""
    found: dict[Any, dict[Any, None]] = defaultdict(dict)
    mode, process.mode = process.mode, "never"
    process.observer = lambda function, arguments: found[function].setdefault(signature_of(arguments))
    try:
        _questions()
        _cuts()
        _search()
        _sampling()
        _diagrams()
        _treewidth()
        _sequences()
    finally:
        process.mode, process.observer = mode, None
    return {function: list(types) for function, types in found.items()}


def _pairwise(edges: Any, pair: Any) -> sepset.Model:
    return sepset.Model.pairwise(np.random.default_rng(0).random((np.max(edges) + 1, len(pair))), edges, pair)


def _questions() -> None:
    rain = sepset.Model.bayesian(
        {0: 2, 1: 2}, [sepset.Factor([0], [0.5, 0.5]), sepset.Factor([0, 1], np.eye(2))]
    )
    sepset.infer(rain).sample(1)
    sepset.infer(rain).marginals([0])
    sepset.JunctionTree(rain).infer().top(1)
    sepset.infer(rain).factor_marginals()
    sepset.JunctionTree(rain).evaluate([rain.log_entries] * 4)
    sepset.JunctionTree(_pairwise([(0, 1)], np.ones((70, 70)))).infer().marginals()  # It has a core.
    variables, tables = arrays_of(rain)
    cases = Observations(np.zeros((1, 2), int), np.ones(1), np.arange(1))
    count_entries(tables, variables.cardinalities, cases)
    gappy = Observations(np.array([[0, 1], [1, -1]]), np.ones(2), np.arange(2))
    Structure("search", None, SearchOptions(), [], False).parents(variables, gappy, np.random.default_rng(0))
    sepset.estimate(
        _pairwise(list(combinations(range(7), 2)), np.ones((3, 3))), order="min-fill", memory=8000
    )


def _sequences() -> None:
    tables = [sepset.Factor([0], [0.5, 0.5]), sepset.Factor([sepset.Lag(0), 0], np.eye(2))]
    chain = sepset.DynamicModel({0: 2}, tables)
    chain.infer({0: [0, None]}).decode()
    chain.sample(1)
    blanks = [sepset.Factor.blank([0]), sepset.Factor.blank([sepset.Lag(0), 0]), sepset.Gaussian([0], 1)]
    sepset.fit(
        sepset.DynamicModel({0: 2, 1: float}, blanks), {1: [0.0, 1.0, 5.0, 6.0]}, starts=1, tolerance=1
    )


def _cuts() -> None:
    ring = [(0, 1), (1, 2), (2, 3), (3, 0), (1, 0)]
    for pair, method in product(([[2, 1], [1, 2]], [[1, 2], [2, 1]]), ("graph-cut", "expansion", "icm")):
        with suppress(sepset.ModelError):
            sepset.infer(_pairwise(ring, pair)).decode(method)
    breadth_first(
        Arcs(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.int32)), np.empty(0, EDGE)
    )
    for shape in ((2, 2, 2), (2, 2, 2, 2)):
        for method in ("graph-cut", "icm"):
            sepset.decode_grid(np.zeros(shape), 1, method)


def _search() -> None:
    """No bound settles this clique. The limit is reached soon after local search begins."""
    with suppress(sepset.TooWideError):
        sepset.infer(_pairwise(list(combinations(range(9), 2)), 2 - np.eye(2)), work_limit=0.2).decode(
            "search"
        )


def _sampling() -> None:
    """The work limit rules out the exact answer. Uncompiled, there is no time to tighten a bound."""
    clique = _pairwise(list(combinations(range(9), 2)), 2 - np.eye(2))
    sepset.infer(clique, threads=1, work_limit=1e-12).approximate(1e-6, seed=0)
    variables, tables = arrays_of(clique)
    buckets = split_buckets(tables, variables.cardinalities, np.arange(9), 0, 4)
    tighten(buckets, tables.log_values(), 2, np.inf, np.zeros(1, np.int64))


def _diagrams() -> None:
    variables, tables = arrays_of(sepset.Model({0: 2}, [sepset.Factor([0], [1, 1])]))
    logic = Logic(tables, variables.state_starts, np.ones(2, np.bool_), np.zeros(1, np.bool_), np.arange(2))
    diagram, _ = build(logic, np.arange(1), 4)
    assert diagram
    minimal_sets(diagram, diagram.wanted[1], 4)
    diagram.log_gradients(np.zeros((1, 2)), diagram.evidence)


def _treewidth() -> None:
    """No reduction touches this graph."""
    variables, tables = arrays_of(_pairwise(list(product(range(4), range(4, 8))), np.ones((2, 2))))
    graph, stop = graph_of(tables, len(variables)), np.zeros(1, np.int64)
    anneal(plan_order(graph.hypergraph(), np.arange(graph.size)), 1, 0, Schedule(1, 2, 1))
    search = WidthSearch(tables, graph.size)
    next(search.lower_upper(stop))
    next(search.raise_lower(stop))
    least_degree_order(graph, stop)
    reduce_safely(graph, contract(graph, 0, 0, stop)[1], stop)
    decision = Decision(graph, 4)
    while decision.advance(10**9, stop)[0] == RUNNING:
        pass
    decision.order()
