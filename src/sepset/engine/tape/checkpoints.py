"""Fit a tape into less memory by keeping a few of its tables, and recomputing the others when they are read.

The steps are cut into segments. A table that is read in a later segment than made it is a checkpoint, and
all other tables share one place. If the checkpoints are too many, they are cut into segments likewise, at
the next level. Each level costs up to one more forward pass.
"""

from typing import NamedTuple

import numpy as np

from sepset.engine.tape.layout import round_up
from sepset.engine.tape.records import Tape
from sepset.runtime.arrays import Ints, Records
from sepset.runtime.kernels import inlined, kernel
from sepset.runtime.machine import VECTOR_LENGTH

_DEPTHS = (1, 2, 3, 4, 6, 8, 12, 16)
# How much of the room the segments may take, the rest being for the checkpoints of the top level.
_SHARES = (0.95, 0.8, 0.65, 0.5, 0.35, 0.2)
# Every cut is charged at least 1/64 of a segment's room, so that segments stay long.
_LEAST_CUT_SHARE = 64


class Segment(NamedTuple):
    """The steps `first:last`. Running the steps `origin:last` again, below `level`, restores their tables."""

    first: int
    last: int
    origin: int
    level: int


def depth_of(segments: list[Segment]) -> int:
    """How many levels of checkpoints a tape has, each of which costs up to one more forward pass."""
    return segments[0].level if segments else 0


def with_checkpoints(tape: Tape, room: int) -> tuple[Tape, list[Segment]] | None:
    """The tape placed anew in `room` doubles, with its segments from last to first. None if it cannot be."""
    steps, sizes = tape.steps, tape.tables["size"]
    count, slot = len(steps), round_up(int(sizes[: len(steps) + 1].max()))
    start = tape.sizes.tables_start + 2 * slot
    room -= start + VECTOR_LENGTH
    readers = np.full(2 * count + 1, count - 1)
    readers[steps["big"]] = readers[steps["small"]] = np.arange(count)
    results = _Results(sizes[count + 1 : -1].copy(), readers[count + 1 :], *np.empty((3, count), np.int64))
    least = np.inf
    for depth in _DEPTHS if room >= results.sizes.max() else ():
        before = least
        for share in _SHARES:
            least = min(least, needed := _place(results, steps, depth, int(share * room / depth)))
            if needed <= room:
                steps["level"] = results.levels
                tape.tables["start"][count + 1 : -1] = start + results.starts
                for operands, place in ((steps["big"], 0), (steps["small"], slot)):
                    tape.tables["start"][operands[operands <= count]] = tape.sizes.tables_start + place
                size = start + needed + VECTOR_LENGTH
                return tape._replace(sizes=tape.sizes._replace(memory=size, reloads=True)), _segments(
                    results.cuts, depth
                )
        if least == before:
            break
    return None


class _Results(NamedTuple):
    """For each step: its result's size, reader, level and place, and the level of the cut before the step."""

    sizes: Ints
    readers: Ints
    levels: Ints
    starts: Ints
    cuts: Ints


def _segments(cuts: Ints, depth: int) -> list[Segment]:
    segments, first, origins = [], 0, [0] * (depth + 1)
    ends = np.flatnonzero(cuts)
    for last, level in zip([*ends.tolist(), len(cuts)], [*cuts[ends].tolist(), depth], strict=True):
        segments.append(Segment(first, last, origins[level], level))
        first, origins[: level + 1] = last, [last] * (level + 1)
    return segments[::-1]


@kernel
def _place(results: _Results, steps: Records, depth: int, most: int) -> int:
    """Cut at each level so that a segment holds at most `most` doubles. Returns the room that all take."""
    for index in range(len(steps)):
        results.levels[index] = results.cuts[index] = 0
    base = 0
    for level in range(depth + 1):
        first = peak = 0
        while first < len(steps):
            last = _segment_end(results, steps, level, first, most) if level < depth else len(steps)
            held = 0
            for index in range(first, last):
                if results.levels[index] == level and results.readers[index] >= last:
                    results.levels[index] += 1
                elif results.levels[index] == level:
                    results.starts[index] = base + held
                    held += round_up(results.sizes[index])
            if last < len(steps):
                results.cuts[last] = level + 1
            first, peak = last, max(peak, held)
        base += peak
    return base


@inlined
def _segment_end(results: _Results, steps: Records, level: int, first: int, most: int) -> int:
    """Where to end a segment: the lower-level cut in reach with the least kept per entry computed."""
    made = held = 0
    best, least_ratio = -1, np.inf
    for index in range(first, len(steps)):
        if index > first and results.cuts[index] == level:
            ratio = (made - held + most / _LEAST_CUT_SHARE + 1) / (made + 1)
            if ratio <= least_ratio:
                best, least_ratio = index, ratio
        made += round_up(results.sizes[index]) * (results.levels[index] == level)
        for node in (steps[index]["big"], steps[index]["small"]):
            maker = node - len(steps) - 1
            if maker >= first and results.levels[maker] == level:
                held += round_up(results.sizes[maker])
        if held > most and best >= 0:
            return best
    return len(steps)
