"""Pairwise models straight from arrays, with no Python work for each node or edge."""

import numpy as np
from numpy.typing import ArrayLike

from sepset.model.array_checks import checked_table
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Ints, starts_of
from sepset.runtime.errors import ModelError


def pairwise_tables(
    nodes: ArrayLike, edges: ArrayLike, pairs: ArrayLike, log: bool
) -> tuple[Variables, Tables]:
    """One factor for each node and then one for each edge."""
    node_tables = checked_table(nodes, log, "nodes", copy=False)
    if node_tables.ndim != 2 or node_tables.shape[1] == 0:
        raise ModelError(f"nodes must have shape (variables, states), not {node_tables.shape}")
    node_count, states = node_tables.shape
    ends = _checked_edges(edges, node_count)
    edge_count = len(ends)
    pair_tables = checked_table(pairs, log, "pairs", copy=False)
    shared, separate = (states, states), (edge_count, states, states)
    if pair_tables.shape not in (shared, separate):
        raise ModelError(f"pairs must have shape {shared} or {separate}, not {pair_tables.shape}")
    sizes = np.repeat([states, states**2], [node_count, edge_count])
    value_starts = starts_of(sizes)[:-1]
    if pair_tables.shape == shared:
        value_starts[node_count:] = node_tables.size
    tables = Tables(
        np.concatenate([np.arange(node_count), np.arange(node_count, node_count + ends.size + 1, 2)]),
        np.concatenate([np.arange(node_count), ends.ravel()]),
        value_starts,
        sizes,
        np.full(len(sizes), bool(log)),
        np.concatenate([node_tables, pair_tables], axis=None),
    )
    return Variables.numbered(np.full(node_count, states)), tables


def _checked_edges(edges: ArrayLike, node_count: int) -> Ints:
    try:
        ends = np.asarray(edges)
    except ValueError as error:
        raise ModelError(f"edges must be an array of shape (edges, 2): {error}") from None
    if ends.size == 0:
        return np.empty((0, 2), np.int64)
    if ends.ndim != 2 or ends.shape[1] != 2 or ends.dtype.kind not in "iu":
        raise ModelError(
            f"edges must be integers of shape (edges, 2), not {ends.dtype} of shape {ends.shape}"
        )
    if ends.min() < 0 or ends.max() >= node_count:
        edge = ((ends < 0) | (ends >= node_count)).any(axis=1).argmax()
        raise ModelError(f"edge {edge} is {ends[edge].tolist()}, but the nodes are 0..{node_count - 1}")
    if (loops := ends[:, 0] == ends[:, 1]).any():
        raise ModelError(f"edge {loops.argmax()} joins node {ends[loops.argmax(), 0]} to itself")
    return ends.astype(np.int64, copy=False)
