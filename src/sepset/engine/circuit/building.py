"""Write the narrow part of a plan as a circuit."""

from typing import NamedTuple

import numpy as np

from sepset.engine.circuit.circuit_arrays import IN_ALL, INPUT, NODE, RESULT, Regions, Steps
from sepset.engine.circuit.narrow_part import Division
from sepset.engine.job import Job
from sepset.engine.offsets import Domain
from sepset.model.tables import Tables, runs
from sepset.planning.hypergraph import ONES
from sepset.runtime.arrays import Flags, Ints, Records, SmallInts, starts_of
from sepset.runtime.kernels import inlined, kernel, kernel_with
from sepset.runtime.machine import VECTOR_LENGTH

# A larger step gets lanes even if all members share it, since its terms would take too much memory to list.
MOST_SHARED_TERMS = 256


class Varying(NamedTuple):
    """What differs between members, and what is wanted of each."""

    # The variables that members have findings on.
    columns: Ints
    # The variables whose marginals are wanted.
    targets: Ints
    # Each member has its own logs for so many of the first entries of the tables.
    entries: int = 0
    # The marginals of so many of the first entries are wanted. Those that are shared are summed.
    gradients: int = 0
    # Whether each run brings logs for all the entries, in the tables' own order.
    is_given_logs: bool = False
    # The share of all the variables that a member observes.
    observed_share: float = 0.0
    # Whether the targets' marginals are to be those of one best assignment.
    maximize: bool = False


class Scopes(NamedTuple):
    """Node n is over `variables[firsts[n]:lasts[n]]`, the last of which changes fastest."""

    firsts: Ints
    lasts: Ints
    variables: Ints
    # Whether it has an entry for every state, as a factor has, and not only for those that are live.
    has_all_states: Flags


class Blueprint:
    """A circuit with no memory yet. The tables must have no entries that belong to no factor.

    The nodes are those of the plan, then an indicator for each variable that is summed in the narrow part
    and is a column or a target, then the product of each indicator with the smallest table that has its
    variable. The gradient by an indicator is its variable's marginal.
    """

    def __init__(self, job: Job, tables: Tables, varying: Varying, division: Division, lanes: int) -> None:
        self.lanes, plan, domain = lanes, job.plan, job.domain
        leaves, count, is_narrow = plan.step_count + 1, len(division.nodes), division.is_narrow
        named = np.union1d(varying.columns, varying.targets)
        is_in_core = (domain.extents > 0) & ~is_narrow[leaves + plan.summed_at]
        indicated, hosts = _hosts(division, named[~is_in_core[named]], len(domain.extents))
        indicators = count + np.arange(len(hosts))
        operands, latest, terms = _steps(job, division, hosts, indicators)
        # The plan's nodes that the core reads, or its root if there is no core.
        self.frontier = np.flatnonzero(is_narrow & np.append(~is_narrow, True)[plan.parents()])
        roots = latest[self.frontier]

        self.scopes = scopes = _scopes(job, division, indicated, hosts, roots)
        nodes = np.zeros(len(scopes.firsts), NODE)
        nodes["is_leaf"][:leaves] = nodes["is_leaf"][indicators] = True
        nodes["size"] = _sizes(scopes, domain) * np.append(is_narrow, np.ones(2 * len(hosts), np.bool_))
        # Factors that share a table have one node, the first of them.
        self.table_starts, self.owners, owner_of, self.uses = np.unique(
            tables.value_starts, return_index=True, return_inverse=True, return_counts=True
        )
        is_own, nodes["is_reused"][self.owners] = self.table_starts < varying.entries, self.uses > 1
        varies = np.zeros(len(nodes), np.bool_)
        varies[: len(owner_of)], varies[indicators] = is_own[owner_of], True
        if lanes > 1:
            varies[operands[RESULT::3]] = terms > MOST_SHARED_TERMS
        spread_upwards(operands, varies)
        nodes["lanes"], nodes["least"], nodes["most"] = np.where(varies, lanes, 1), 1, 1
        self.nodes, self.varies = nodes, varies
        self.regions = self._place(job, tables, varying, indicators)

        self.indicated, self.is_narrow = indicated, is_narrow
        inputs = _inputs(
            varying, domain, self.owners[is_own], self.table_starts[is_own], indicated, indicators
        )
        inputs["uses"][: is_own.sum()] = self.uses[is_own]
        sizes = division.nodes["size"]
        live_sizes = np.concatenate([sizes, np.maximum(domain.extents[indicated], 1), sizes[hosts]])
        class_starts, offsets = _list_offsets(
            operands, nodes, scopes, domain, _list_length(operands, terms, live_sizes)
        )
        listed = (terms * (nodes["lanes"][operands[RESULT::3]] == 1)).sum()
        term_starts, all_terms = _list_terms(
            operands, nodes, class_starts, offsets, self._may_be_nonzero(tables, varying), int(listed)
        )
        same = np.append(self.owners[owner_of], np.arange(len(owner_of), len(nodes)))
        self.steps = Steps(
            same[operands],
            class_starts,
            offsets,
            term_starts,
            all_terms[: term_starts[-1]],
            inputs,
            same[roots],
        )
        self.roots = roots

    def _place(self, job: Job, tables: Tables, varying: Varying, indicators: Ints) -> Regions:
        """Give each node its start. The core writes its marginals in front of the first gradient."""
        nodes, lanes, factors = self.nodes, self.lanes, len(tables.sizes)
        starts, room = nodes["start"], nodes["size"] * nodes["lanes"]
        shared = len(job.domain.states) + lanes
        ones = shared + len(tables.values) - varying.entries
        inputs = _aligned(ones + job.domain.cardinalities.max(initial=1))
        starts[:factors] = np.where(
            self.varies[:factors],
            inputs + lanes * tables.value_starts,
            shared + tables.value_starts - varying.entries,
        )
        starts[np.flatnonzero(job.plan.hypergraph.sources == ONES)] = ones
        is_result, ends = nodes["is_leaf"] == 0, [inputs + lanes * varying.entries]
        for group in (indicators, is_result & (nodes["lanes"] == 1), is_result & (nodes["lanes"] > 1)):
            places = ends[-1] + starts_of(room[group])
            starts[group] = places[:-1]
            ends.append(_aligned(places[-1]))
        summed_end = shared + max(0, varying.gradients - varying.entries)
        _, shared_results, lane_results, scratch = ends
        gradients = _aligned(scratch + 3 * lanes + VECTOR_LENGTH)
        is_added = nodes["is_reused"][:factors].astype(bool) & self.varies[:factors]
        added = int(starts[:factors][is_added].min(initial=shared_results)) if lanes > 1 else inputs
        added = min(added, inputs + lanes * varying.entries) if varying.maximize else added
        return Regions(shared, summed_end, inputs, added, shared_results, lane_results, scratch, gradients)

    def _may_be_nonzero(self, tables: Tables, varying: Varying) -> Flags:
        """A flag for each place in memory up to the results with lanes, of which only the leaves' are set."""
        regions = self.regions
        flags = np.zeros(regions.lane_results, np.bool_)
        flags[: regions.shared_results] = True
        if not tables.is_log.any():  # A run may bring other logs, with other zeros.
            rest = tables.values[varying.entries :]
            flags[regions.shared :][: len(rest)] = rest > 0
        return flags


def _aligned(place: int) -> int:
    return int(place + -place % VECTOR_LENGTH)


def _hosts(division: Division, variables: Ints, variable_count: int) -> tuple[Ints, Ints]:
    """Some variables, and the smallest narrow node that has each, in the order of those nodes."""
    nodes = division.nodes
    sizes = np.where(division.is_narrow, nodes["size"], np.iinfo(np.int64).max)
    holders = np.repeat(np.arange(len(nodes)), nodes["last_axis"] - nodes["first_axis"])
    largest_first = np.argsort(-sizes[holders], kind="stable")
    hosts = np.full(variable_count, sizes.argmin())  # Any will do for a variable that has no axis.
    hosts[division.axes[largest_first]] = holders[largest_first]
    variables = variables[np.argsort(hosts[variables], kind="stable")]
    return variables, hosts[variables]


def _steps(job: Job, division: Division, hosts: Ints, indicators: Ints) -> tuple[Ints, Ints, Ints]:
    """Each step's operands, each plan node's product with its indicators, and each step's count of terms."""
    leaves, products = job.plan.step_count + 1, indicators + len(hosts)
    latest = np.arange(len(division.nodes))
    latest[hosts] = products
    results = leaves + np.flatnonzero(division.is_narrow[leaves:])
    of_plan = np.column_stack([latest[job.plan.operands.reshape(-1, 2)[results - leaves]], results])
    earlier = np.where(np.diff(hosts, prepend=-1) == 0, products - 1, hosts)
    operands = np.vstack([of_plan, np.column_stack([earlier, indicators, products])])
    terms = np.append(division.terms[results - leaves], division.nodes["size"][hosts]).astype(np.int64)
    order = np.argsort(np.append(results, hosts), kind="stable")
    return operands[order].ravel(), latest, terms[order]


def _scopes(job: Job, division: Division, indicated: Ints, hosts: Ints, roots: Ints) -> Scopes:
    hypergraph, nodes = job.plan.hypergraph, division.nodes
    leaves, of_results = len(hypergraph.sources), len(hypergraph.scopes)
    of_indicators = of_results + nodes["last_axis"][-1] + np.arange(len(hosts))
    firsts, lasts = (of_results + nodes[end].astype(np.int64) for end in ("first_axis", "last_axis"))
    has_all_states = np.zeros(len(nodes) + 2 * len(hosts), np.bool_)
    has_all_states[:leaves] = has_all_states[len(nodes) :][: len(hosts)] = has_all_states[roots] = True
    return Scopes(
        np.concatenate([hypergraph.scope_starts[:-1], firsts[leaves:], of_indicators, firsts[hosts]]),
        np.concatenate([hypergraph.scope_starts[1:], lasts[leaves:], of_indicators + 1, lasts[hosts]]),
        np.concatenate([hypergraph.scopes, division.axes[: nodes["last_axis"][-1]], indicated]),
        has_all_states,
    )


def _sizes(scopes: Scopes, domain: Domain) -> Ints:
    arities = scopes.lasts - scopes.firsts
    holders, variables = (
        np.arange(len(arities)).repeat(arities),
        scopes.variables[runs(scopes.firsts, arities)],
    )
    lengths = np.where(
        scopes.has_all_states[holders], domain.cardinalities[variables], domain.extents[variables]
    )
    return np.asarray(np.rint(np.exp2(np.bincount(holders, np.log2(lengths), len(arities)))), np.int64)


def _inputs(
    varying: Varying, domain: Domain, owners: Ints, table_starts: Ints, indicated: Ints, indicators: Ints
) -> Records:
    """The members' own tables, and then the indicators."""
    inputs = np.full(len(owners) + len(indicators), -1, INPUT)
    inputs["node"], inputs["uses"] = np.append(owners, indicators), 1
    tables, findings = inputs[: len(owners)], inputs[len(owners) :]
    tables["logs"], tables["place"] = table_starts, table_starts if varying.gradients else -1
    columns, places = np.full((2, len(domain.extents)), -1)
    columns[varying.columns] = np.arange(len(varying.columns))
    places[varying.targets] = starts_of(domain.cardinalities[varying.targets])[:-1]
    findings["column"], findings["place"] = columns[indicated], places[indicated]
    return inputs


def _list_length(operands: Ints, terms: Ints, live_sizes: Ints) -> int:
    """The numbers in all the lists of offsets."""
    lacked = terms[:, None] // live_sizes[operands].reshape(-1, 3)
    return 3 * int(lacked.sum() + (terms // lacked.prod(axis=1)).sum())


@kernel
def spread_upwards(operands: Ints, flags: Flags) -> None:
    """Flag each step's result if either of its operands is flagged."""
    for at in range(0, len(operands), 3):
        flags[operands[at + RESULT]] |= flags[operands[at]] | flags[operands[at + 1]]


@kernel_with(lambda operands, *_: 15e-6 * len(operands))
def _list_offsets(
    operands: Ints, nodes: Records, scopes: Scopes, domain: Domain, length: int
) -> tuple[Ints, SmallInts]:
    """The lists of each step's four classes. The last has the tables' own starts added."""
    class_starts, offsets = np.empty(len(operands) // 3 * 4 + 1, np.int64), np.empty(length, np.int32)
    strides = np.empty(3 * len(domain.extents), np.int64)
    for at in range(len(strides)):
        strides[at] = 0
    end = class_starts[0] = 0
    for step in range(len(operands) // 3):
        origins = (
            _note_strides(operands[3 * step], 0, nodes, scopes, domain, strides),
            _note_strides(operands[3 * step + 1], 1, nodes, scopes, domain, strides),
            _note_strides(operands[3 * step + 2], 2, nodes, scopes, domain, strides),
        )
        for kind in range(4):
            start, end = end, end + 3
            for table in range(3):
                offsets[start + table] = origins[table] if kind == IN_ALL else 0
            # Every variable of a step is in its first table or its second.
            for holder in range(2):
                node = operands[3 * step + holder]
                for at in range(scopes.lasts[node] - 1, scopes.firsts[node] - 1, -1):
                    variable = scopes.variables[at]
                    if domain.extents[variable] and _class_of(strides, variable) == kind:
                        end = _add_axis(
                            offsets, start, end, variable, operands[3 * step :], scopes, domain, strides
                        )
            class_starts[4 * step + kind + 1] = end
    return class_starts, offsets


@inlined
def _note_strides(
    node: int, table: int, nodes: Records, scopes: Scopes, domain: Domain, strides: Ints
) -> int:
    """Note the stride of each of a node's live variables. Returns its start, past the fixed ones' states."""
    origin, stride = nodes[node]["start"], nodes[node]["lanes"]
    for at in range(scopes.lasts[node] - 1, scopes.firsts[node] - 1, -1):
        variable = scopes.variables[at]
        if domain.extents[variable]:
            strides[3 * variable + table] = stride
        else:
            origin += stride * domain.states[domain.state_starts[variable]]
        stride *= domain.cardinalities[variable] if scopes.has_all_states[node] else domain.extents[variable]
    return int(origin)


@inlined
def _class_of(strides: Ints, variable: int) -> int:
    """The table that lacks a variable, or IN_ALL, or -1 if it has been listed."""
    lacking = count = 0
    for table in range(3):
        if strides[3 * variable + table] == 0:
            lacking, count = table, count + 1
    return IN_ALL if count == 0 else lacking if count == 1 else -1


@inlined
def _add_axis(
    offsets: SmallInts,
    start: int,
    end: int,
    variable: int,
    nodes: Ints,
    scopes: Scopes,
    domain: Domain,
    strides: Ints,
) -> int:
    """Repeat a list for each live state of a variable, and forget its strides. Returns the list's new end."""
    length, extent = end - start, domain.extents[variable]
    for table in range(3):
        for live in range(extent - 1, -1, -1):
            state = domain.states[domain.state_starts[variable] + live]
            shift = strides[3 * variable + table] * (state if scopes.has_all_states[nodes[table]] else live)
            for at in range(start + table, end, 3):
                offsets[at + live * length] = offsets[at] + shift
        strides[3 * variable + table] = 0
    return int(start + extent * length)


@kernel_with(lambda *arguments: 2e-6 * arguments[-1])
def _list_terms(
    operands: Ints, nodes: Records, class_starts: Ints, offsets: SmallInts, may_be_nonzero: Flags, count: int
) -> tuple[Ints, SmallInts]:
    """The places of the three entries of each term, in the steps that have one lane."""
    term_starts, terms = np.empty(len(operands) // 3 + 1, np.int64), np.empty(3 * count + 3, np.int32)
    end = term_starts[0] = 0
    for step in range(len(operands) // 3):
        lacks_first, lacks_second, summed, in_all, last = class_starts[4 * step : 4 * step + 5]
        if nodes[operands[3 * step + RESULT]]["lanes"] > 1:
            in_all = summed
        for turn in range(0, in_all - summed, 3):
            for shift in range(0, lacks_second - lacks_first, 3):
                for row in range(lacks_second, summed, 3):
                    # Neighbouring terms differ in every table, so that one need not wait for the other's sum.
                    column = lacks_first + (shift + row) % (lacks_second - lacks_first)
                    depth = summed + (turn + row + shift) % (in_all - summed)
                    for block in range(in_all, last, 3):
                        first = offsets[block] + offsets[row] + offsets[depth]
                        second = offsets[block + 1] + offsets[column + 1] + offsets[depth + 1]
                        result = offsets[block + 2] + offsets[column + 2] + offsets[row + 2]
                        if may_be_nonzero[first] and may_be_nonzero[second]:
                            terms[end], terms[end + 1], terms[end + 2] = first, second, result
                            may_be_nonzero[result], end = True, end + 3
        term_starts[step + 1] = end
    return term_starts, terms
