"""The cost model: how long work takes, from counts and never from a clock, so that choices repeat."""

from typing import NamedTuple

# Rough seconds of one thread. First, for a forward and a backward pass together.
PER_OPERATION, PER_ENTRY, _PER_STEP, PER_RUN = 0.13e-9, 2.5e-9, 0.6e-6, 60e-6
# The first touch of memory, which can cost more than all the arithmetic in it.
PER_FRESH_BYTE = 1e-9
# Starting a stretch of steps between checkpoints, and handling one finding in Python.
PER_SEGMENT, PER_FINDING = 30e-6, 0.3e-6
# For each step of a traceback that draws one of many samples, and of one that ranks assignments.
PER_SAMPLED_STEP, PER_RANKED_STEP = 10e-9, 50e-9
# Of planning: an edge look-up and a leaf of a greedy order, and an annealing move.
_PER_LOOKUP, _PER_LEAF, _PER_MOVE = 12e-9, 400e-9, 35e-9
_PER_SCANNED_FACTOR, _PER_SCANNED_ENTRY, _SCANS_PER_SLICE = 80e-9, 1.5e-9, 2
# Python's time for one piece of a query, and a greedy plan's for each factor of a wide network.
PER_PIECE, PER_PLANNED_FACTOR = 300e-6, 10e-6
# Writing out an entry of a gate, and setting a search up on it.
PER_WRITTEN_ENTRY = 100e-9
# Planning and running as plain Python, for each variable of each factor.
PLAIN_SECONDS_PER_AXIS = 0.4e-3
# Any round of Python around a kernel.
PER_CALL = 40e-6
# A move is up to a few times slower in a tree of many more steps than the cache holds.
_CACHED_STEPS, _MOST_SLOWDOWN = 20_000, 3
# Large steps are bound by memory bandwidth, so each further thread gains less.
_THREAD_GAIN = 0.7
# Arithmetic in logs is about this many times slower.
LOG_SLOWDOWN = 50
# For each member of a circuit with lanes: a step, a term, and an entry of a result.
PER_LANE_STEP, PER_LANE_TERM, PER_LANE_ENTRY = 3e-9, 0.1e-9, 0.3e-9
# A term of a circuit with one lane.
PER_LISTED_TERM = 1.5e-9
# The core of a circuit: calling it, laying out and starting one of its steps, and an entry of a result.
PER_CORE, PER_CORE_STEP, PER_CORE_ENTRY = 4e-6, 0.3e-6, 1e-9
# Making a node of a binary decision diagram.
PER_DIAGRAM_NODE = 150e-9

# The least work that is worth waking a thread for, and sending to an executor.
WORTH_A_THREAD, WORTH_AN_EXECUTOR = 250e-6, 0.25
# An elimination that is this short is run at once, however little time is left.
NEGLIGIBLE = 0.003
# Work that is longer than this must watch for Ctrl-C, and a search for a plan takes no longer than that.
BRIEF, LONGEST_SEARCH = 0.25, 2.0


class Work(NamedTuple):
    """The multiply-adds of a forward pass, the entries of all its tables, and its steps."""

    operations: float
    entries: float
    steps: int


def arithmetic_seconds(work: Work) -> float:
    """The time that both passes spend on the entries of tables."""
    return PER_OPERATION * work.operations + PER_ENTRY * work.entries


def run_seconds(work: Work, passes: float = 3, threads: int = 1, in_logs: bool = False) -> float:
    """The time of a run that is worth some forward passes. A backward pass is worth two."""
    arithmetic = arithmetic_seconds(work) * (LOG_SLOWDOWN if in_logs else 1) / threads**_THREAD_GAIN
    return float(passes / 3 * (arithmetic + PER_RUN + _PER_STEP * work.steps))


def scan_seconds(factors: int, entries_near_zeros: int) -> float:
    """The time of looking for the states that zeros rule out."""
    return _PER_SCANNED_FACTOR * factors + _PER_SCANNED_ENTRY * entries_near_zeros


def slice_seconds(factors: int, entries_near_zeros: int) -> float:
    """The time of finding what zeros leave of a slice, which takes a few scans."""
    return PER_CALL + _SCANS_PER_SLICE * scan_seconds(factors, entries_near_zeros)


def circuit_seconds(steps: int) -> float:
    """The time of writing a plan as a circuit."""
    return 12 * PER_CALL + 1.5e-6 * steps


def greedy_seconds(leaves: int, lookups: int) -> float:
    """The time of a greedy order, and of making a plan of it."""
    return PER_CALL + _PER_LOOKUP * lookups + _PER_LEAF * leaves


def seconds_per_move(steps: int) -> float:
    """The time of one annealing move."""
    return _PER_MOVE * min(_MOST_SLOWDOWN, max(1, steps / _CACHED_STEPS))
