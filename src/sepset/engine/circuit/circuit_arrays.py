"""A circuit: steps whose tables have fixed places in memory, and whose terms are found by lists of offsets.

It runs a block of members at once. A table that differs between them has a *lane* for each, as its fastest
axis. A table that they share has one lane. A step's variables fall into four classes: for each of its three
tables those that it lacks, and then those in all three. Each class lists its joint states, as an offset in
each table, so the lists are far shorter than the step. A step with one lane also lists its terms.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.runtime.arrays import Flags, Floats, Ints, Records, SmallInts

# The tables of a step, and the class of the variables that all of them have.
FIRST, SECOND, RESULT, IN_ALL = range(4)
# Weights that are closer than this share may be tied.
TIE = 1e-9

NODE = np.dtype(
    [
        ("start", np.int64),
        ("size", np.int64),
        ("lanes", np.int64),
        # No entry but zero is outside these bounds.
        ("least", np.float64),
        ("most", np.float64),
        ("is_leaf", np.int8),
        # Whether several factors have this table, so that its gradient is a sum.
        ("is_reused", np.int8),
        # Whether the backward pass goes to it.
        ("is_wanted", np.int8),
        # Whether the latest forward pass brought it into range.
        ("is_scaled", np.int8),
    ],
    align=True,
)
# A leaf that is loaded for each member: a table of its own, or the indicator of a variable's findings.
INPUT = np.dtype(
    [
        ("node", np.int64),
        # Where a table begins among the member's logs, or -1 for an indicator.
        ("logs", np.int64),
        # An indicator's column of findings, or -1 if it has none.
        ("column", np.int64),
        # Where its marginal goes in the member's row of results, or -1.
        ("place", np.int64),
        # How many factors have this table, which is the sum of its marginals.
        ("uses", np.int64),
    ]
)
# The member in a lane weighs `total * 2**exponent * exp(shift)`.
LANE = np.dtype(
    [
        ("total", np.float64),
        ("exponent", np.float64),
        ("shift", np.float64),
        # The largest log, relative to its table's largest, that was taken for zero.
        ("dropped", np.float64),
        # A bound on the products of the step in hand.
        ("least", np.float64),
        # What its gradients are multiplied by.
        ("weight", np.float64),
        # Whether a product may have underflowed, so that the member must run again as an ordinary job.
        ("is_doubtful", np.int64),
    ]
)


class Steps(NamedTuple):
    """The arrays that no run changes."""

    # For each step, its FIRST, SECOND and RESULT nodes.
    operands: Ints
    # Class c of step s is `offsets[class_starts[4 * s + c]:class_starts[4 * s + c + 1]]`, in threes.
    class_starts: Ints
    offsets: SmallInts
    # Step s has `terms[term_starts[s]:term_starts[s + 1]]`, in threes, less any that are always zero.
    term_starts: Ints
    terms: SmallInts
    inputs: Records
    # The tops of the narrow subtrees. If there is only one, the plan has no core.
    roots: Ints


class Regions(NamedTuple):
    """Where each kind of table begins in memory. A gradient lies `gradients` past its table."""

    shared: int
    # The end of the shared tables whose gradients are summed over the members.
    summed_end: int
    inputs: int
    # The inputs whose gradients are added to begin here. Earlier ones are simply written.
    added_inputs: int
    shared_results: int
    lane_results: int
    # Room for one number for each lane, three times.
    scratch: int
    gradients: int


class Circuit(NamedTuple):
    """A circuit with the memory of one thread."""

    steps: Steps
    regions: Regions
    nodes: Records
    memory: Floats
    lanes: Records
    # For each node that `is_scaled`, what each lane was multiplied by.
    scales: Floats
    # For each root, the exponents of two that enclose its entries, as the core takes them.
    root_bounds: NDArray[np.int16]
    # For each node, the place of its entry in a best assignment.
    chosen: Ints
    maximize: bool
    # Whether a member with several best assignments is doubtful, so that it gets the one that a tape gives.
    doubts_ties: bool
    # The log of the number of the model's joint states.
    log_states: float
    # What the shared tables add to each lane's fields of these names.
    shift: float
    dropped: float


class Members(NamedTuple):
    """The inputs and the results of some members, flattened."""

    # A row for each column. A finding is a state, or -1 for none, or -2 - i for the flags at `subsets[i:]`.
    states: SmallInts
    subsets: Flags
    # A row for each member.
    logs: Floats
    # What each member counts for in `summed`. If there are none, each counts 1.
    weights: Floats
    # Each member's log Z, or NaN if it is doubtful.
    log_weights: Floats
    # A row of marginals for each member.
    rows: Floats
    # The marginals of shared tables, added up over the members.
    summed: Floats
