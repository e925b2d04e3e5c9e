"""A program: the steps of a dynamic model as arrays for the kernels.

Memory holds the tables that all steps share, and then a frame for each step. A frame has the log of what its
message was divided by, the message, and the tables that are read again on the way back.
"""

from typing import NamedTuple

import numpy as np

from sepset.runtime.arrays import Floats, Ints, Record, Records, SmallInts
from sepset.runtime.kernels import inlined
from sepset.runtime.machine import unsigned, widened

# Places in a frame.
SHIFT, MESSAGE = 0, 1
# The numbers that a traceback knows the two messages by.
INCOMING, OUTGOING = 0, 1
# No plain product is smaller. Its inverse bounds the backward message, and leaves room to add up gradients.
LEAST_PRODUCT = 1e-280


def _fields(names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names.split()])


# The products from `forward` to `backward` run one way, and from there to `end` the other. The sizes are
# those of the incoming and the outgoing message. A step that `is_chain` is run by `chains`, which needs the
# numbers of the products that make the message `to_past` and the `counts`. -1 stands for none.
STEP = _fields(
    "forward backward end incoming size first_likelihood last_likelihood first_answer last_answer "
    "is_chain to_past counts"
)
# `lists` has pairs of offsets into the operands: from `entries` on, one for each of the result's `size`
# entries, and from `terms` to `last_term`, one for each term of an entry but the first. A product that is not
# small is made of blocks of some shape, each listed as three offsets and whether it is added.
PRODUCT = _fields("is_small adds size entries terms last_term blocks last_block rows columns depth lanes")
# Three for each product, the result first. `in_frame` is a mask, and the last four are a block's strides.
OPERAND = _fields("start in_frame first_pick last_pick table row column depth lane")
# An observed state, at some distance from its step's row, moves a table's start by a stride.
PICK = _fields("distance stride")
# A likelihood in the frame, from a column of states, some columns of logs, or both. -1 stands for none.
LIKELIHOOD = _fields("start size state logs")
# A marginal at `start`, or the state that `lists` has from `start` on for each entry of a table.
ANSWER = _fields("start size table column")


class Program(NamedTuple):
    """The last of the `steps` repeats. The backward messages lie at `from_future` and `to_past`."""

    steps: Records
    products: Records
    operands: Records
    picks: Records
    likelihoods: Records
    answers: Records
    lists: Ints
    first_frame: int
    frame_size: int
    message_size: int
    from_future: int
    to_past: int


class StepRows(NamedTuple):
    """Sequences end to end, with `width` observed states and some log-likelihoods for each step."""

    starts: Ints
    states: SmallInts
    width: int
    logs: Floats


class RowSpan(NamedTuple):
    """The rows from `first` to before `last`, and the sequence of the row that a pass begins with."""

    first: int
    last: int
    sequence: int


class Results(NamedTuple):
    """Each sequence's log weight as two parts and its first impossible row, and each row's marginals."""

    scores: Floats
    failures: Ints
    marginals: Floats


@inlined
def frame_of(program: Program, span: RowSpan, row: int) -> int:
    """Where a row's frame begins. The first frame is that of the row before the span."""
    return program.first_frame + (row - span.first + 1) * program.frame_size


@inlined
def start_of(program: Program, operand: Record, rows: StepRows, frame: int, row: int) -> int:
    """Where a table begins at some row."""
    start: int = operand["start"] + (frame & operand["in_frame"])
    at = operand["first_pick"]
    while at < operand["last_pick"]:
        pick = program.picks[unsigned(at)]
        start += widened(rows.states[unsigned(row * rows.width + pick["distance"])]) * pick["stride"]
        at += 1
    return start
