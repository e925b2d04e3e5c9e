"""A tape: a plan for the states that are still possible, with each table's axis order and place in memory.

A step multiplies a big table by a small one. Its variables fall into four classes: *shared* by both and the
result, *rows* of the big one alone, *columns* of the small one alone, and *summed*. Some variables of one
class become the *lanes*, which vector instructions run along. The other shared and row variables number the
*tiles*, and each tile is one small matrix product:

    big     [tile][summed][lanes]
    small   [shared][columns][summed][lanes, unless they are rows]

Each table is read by one step only, so it is stored the way that step wants it, and the step that makes it
writes each entry straight to that place.
"""

from typing import NamedTuple

import numpy as np

from sepset.planning.cost import Work
from sepset.runtime.arrays import Record, Records, SmallInts
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import unsigned

# The classes of a step's variables.
SUMMED, ROWS, COLUMNS, SHARED = range(4)
# The `column_stride` of a step whose tiles do not lie in its result as matrices.
SCATTERED = -1

# A model may have millions of tables and steps, so their fields are no wider than they must be.
TABLE = np.dtype(
    [
        *((name, np.int64) for name in ("size", "start")),
        # What has been taken out of the entries: an exponent of two or, if they are logs, a log.
        ("scale", np.float64),
        # The table's variables, slowest first, are `axes[first_axis:last_axis]`.
        *((name, np.int32) for name in ("first_axis", "last_axis")),
        # Every nonzero entry lies between 2**least and 2**most.
        *((name, np.int16) for name in ("least", "most")),
        # Whether the table is on the stack for odd depths of the tree.
        ("is_odd", np.int8),
    ],
    align=True,
)
STEP = np.dtype(
    [
        *((name, np.int32) for name in ("big", "small", "tiling")),
        # Backward, an operand's gradient is computed only if it is wanted.
        *((name, np.int8) for name in ("maximizes", "wants_big", "wants_small")),
        # The result's level as a checkpoint, or 0.
        ("level", np.int8),
    ],
    align=True,
)
# How a step is cut into tiles. It names no table and no variable, so steps of one shape can share it.
TILING = np.dtype(
    [
        *((name, np.int64) for name in ("tiles", "columns", "depth", "lanes", "lane_class")),
        # Lanes are contiguous in the result in runs of `run`. If a whole tile lies there as a matrix,
        # `column_stride` is the distance between its columns, and otherwise it is SCATTERED.
        *((name, np.int64) for name in ("run", "column_stride")),
        # Each stretch of `block_tiles` tiles reads one block of the small table, which no other reads.
        *((name, np.int64) for name in ("block_tiles", "block_size", "parts")),
        *((f"{kind}_axes", np.int64) for kind in ("tile", "column", "summed", "lane", "run")),
        # A step that is too large for the cache `streams`: it fetches each tile ahead of time.
        ("streams", np.int64),
        # A step of a few entries `is_tiny`: it is run an entry at a time, since vectors are slow to start.
        ("is_tiny", np.int64),
    ]
)


class Sizes(NamedTuple):
    """The room that a run takes, in doubles, and its work.

    In memory, each thread's scratch tile comes first, then the small table's gradient from `gradient_start`,
    then a spare block of it for each part, then the tables from `tables_start`. If it `reloads` leaves, they
    all share two places, and each is loaded whenever it is read. `tilings` counts those that are in use.
    """

    scratch: int
    gradient_start: int
    tables_start: int
    memory: int
    offsets: int
    reloads: bool
    tilings: int
    operations: float
    shareable_operations: float
    entries: float


class Tape(NamedTuple):
    """The tables by node, the steps and their tilings. `axes` has the variables of all tables, end to end."""

    tables: Records
    steps: Records
    tilings: Records
    axes: SmallInts
    sizes: Sizes

    @property
    def work(self) -> Work:
        """The counts for the cost model."""
        return Work(self.sizes.operations, self.sizes.entries, len(self.steps))


@inlined
def result_of(tape: Tape, index: int) -> Record:
    """The table that a step makes. The leaves come first, and there is one more of them than of steps."""
    return tape.tables[unsigned(len(tape.steps) + 1 + index)]


@inlined
def tiling_of(tape: Tape, index: int) -> Record:
    return tape.tilings[unsigned(tape.steps[unsigned(index)]["tiling"])]


@inlined
def operands_of(tape: Tape, index: int) -> tuple[Record, Record]:
    """A step's big table and its small one."""
    step = tape.steps[unsigned(index)]
    return tape.tables[unsigned(step["big"])], tape.tables[unsigned(step["small"])]


@inlined
def root_of(tape: Tape) -> Record:
    """The result of the last step."""
    return tape.tables[2 * len(tape.steps)]


@inlined
def gradient_of(tape: Tape) -> Record:
    """The record for the gradient of the current step's small table. It follows those of the nodes."""
    return tape.tables[2 * len(tape.steps) + 1]


@inlined
def is_leaf(tape: Tape, node: int) -> bool:
    """Whether a table is loaded from a factor, and not made by a step."""
    return node <= len(tape.steps)


@inlined
def is_on_the_way(steps: Records, node: int) -> bool:
    """Whether the backward pass goes on below a node."""
    maker = node - len(steps) - 1
    return bool(maker >= 0 and steps[maker]["wants_big"] + steps[maker]["wants_small"] > 0)


@inlined
def term_count(tiling: Record) -> int:
    """How many terms a step reduces for each entry of its result."""
    return int(tiling["lanes"] if tiling["lane_class"] == SUMMED else tiling["depth"])
