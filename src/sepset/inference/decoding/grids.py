"""Decode an image or a volume straight from arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset.cuts.expansion import conditional_modes, expansion
from sepset.cuts.grid import Grid, GridMoves, grid_field, neighbour_pairs, pair_rewards
from sepset.engine.precision import is_precise, require_precision
from sepset.inference.conditioned import Conditioned
from sepset.inference.decoding.assignments import Decoding, SearchInterrupt
from sepset.inference.decoding.methods import best, check_method
from sepset.inference.planner import Planner
from sepset.inference.settings import check_settings
from sepset.model.array_checks import checked_table
from sepset.model.evidence import NO_EVIDENCE
from sepset.model.model import assemble
from sepset.model.pairwise import pairwise_tables
from sepset.runtime.arrays import Floats, Ints, read_only
from sepset.runtime.errors import ImpossibleEvidenceError, ModelError, TooWideError
from sepset.runtime.kernels import clock
from sepset.runtime.memory import require
from sepset.runtime.threads import thread_count

_WORTH_EXPANDING = 10_000  # Scores in all.


def decode_grid(
    scores: ArrayLike,
    smoothness: ArrayLike | Sequence[ArrayLike],
    method: str | None = None,
    *,
    seconds: float | None = None,
    threads: int | None = None,
) -> Decoding:
    """The best labelling of an image or a volume, where neighbours earn a reward for their labels.

    Parameters
    ----------
    scores
        Log-potentials of shape (H, W, k) or (D, H, W, k). -inf forbids a label.
    smoothness
        The log-reward for each pair of equal neighbours, which may not be negative. Either one number, or one
        entry for each axis: a number, or an array that is one shorter than the grid along that axis.
        Or any (k, k) matrix of log-rewards, whose row is a pixel's label, and column that of the next pixel
        along an axis. In it, -inf forbids a pair.
    method, seconds
        As for `Posterior.decode`. By default the answer is exact, by a cut where one applies.
    threads
        The most threads to use. The best score does not depend on it.

    Examples
    --------
    >>> noisy = np.array([[1, 1, 1, 0], [1, 0, 1, 0], [1, 1, 1, 0]])
    >>> decode_grid(np.stack([1 - noisy, noisy], axis=-1), smoothness=0.5).states
    array([[1, 1, 1, 0],
           [1, 1, 1, 0],
           [1, 1, 1, 0]])
    """
    started = clock()
    check_method(method, seconds)
    table = checked_table(scores, True, "scores", copy=False)
    if table.ndim not in (3, 4) or table.size == 0:
        raise ModelError(f"scores must have shape (H, W, labels) or (D, H, W, labels), not {table.shape}")
    shape, labels = table.shape[:-1], table.shape[-1]
    if method == "graph-cut" and labels > 2:
        raise ModelError(f"a cut is exact for 2 labels, not {labels}; leave out method= for an exact search")
    as_model = partial(
        _decode_as_model, table, threads, partial(best, method=method, seconds=seconds, started=started)
    )
    if (matrix := _matrix(smoothness, labels)) is not None:
        return as_model(matrix[None], 0, [])
    method = "graph-cut" if method is None and labels <= 2 else method
    along_planes, along_rows, along_columns = _rewards(smoothness, shape, labels)
    depth, height, width = (1, *shape)[-3:]
    rewards = along_planes, along_rows, along_columns
    grid = Grid((depth, height, width), 3 - len(shape), labels, read_only(table.ravel()), rewards)
    moves = GridMoves(grid, thread_count(threads))
    if method == "graph-cut":
        states = np.zeros(math.prod(shape), np.int64)
        if (switches := moves.expand(states, labels - 1)) is None:
            raise _no_label(table)
        states[:] = switches
        # Only a huge reward can make a pixel give up a huge score.
        if not is_precise(len(states) * max(reward.max(initial=0) for reward in rewards), maximize=True):
            require_precision(_loss(table, rewards[grid.first_axis :], states.reshape(shape)), maximize=True)
    elif table.max(axis=-1).min() == -np.inf:
        raise _no_label(table)
    elif method == "expansion":
        states = expansion(moves, table.argmax(axis=-1).ravel(), labels)
    elif method == "icm":
        states = conditional_modes(grid_field(grid))
    else:
        # Expansion is much the quickest way to a good labelling, which a search then has to beat.
        deadline = started + seconds / 2 if seconds else math.inf
        is_large = table.size > _WORTH_EXPANDING and method != "junction-tree"
        hints = [expansion(moves, table.argmax(axis=-1).ravel(), labels, deadline)] if is_large else []
        distinct, kinds = np.unique(pair_rewards(grid), return_inverse=True)
        advice = "Round the rewards, or use method='expansion'."
        require(32 * len(distinct) * labels**2, None, "A table for each distinct reward", advice)
        return as_model(distinct[:, None, None] * np.eye(labels), kinds, hints)
    return Decoding(None, states.reshape(shape), moves.score(states), method, exact=method == "graph-cut")


def _matrix(smoothness: Any, labels: int) -> Floats | None:
    """The rewards for pairs of labels, if that is what was given. An entry for an axis is never a vector."""
    try:
        is_matrix = np.shape(smoothness) == (labels, labels)
    except ValueError:  # The entries for the axes have different shapes.
        return None
    return checked_table(smoothness, True, "smoothness", copy=False) if is_matrix else None


def _decode_as_model(
    scores: Floats,
    threads: int | None,
    decode: Callable[..., Decoding],
    matrices: Floats,
    kinds: Ints | int,
    hints: list[Ints],
) -> Decoding:
    """Each pair of neighbours has the one of the `matrices` that its entry in `kinds` names."""
    shape, labels = scores.shape[:-1], scores.shape[-1]
    if scores.max(axis=-1).min() == -np.inf:
        raise _no_label(scores)
    pixels = math.prod(shape)
    edges = np.stack(neighbour_pairs(shape), axis=1)
    variables, tables = pairwise_tables(scores.reshape(-1, labels), edges, np.zeros((labels, labels)), True)
    tables.value_starts[pixels:] += kinds * labels**2
    tables = tables._replace(values=np.concatenate([scores, matrices], axis=None))
    planner = Planner(assemble(variables, tables), check_settings(variables, None, threads=threads))

    def on_the_grid(found: Decoding) -> Decoding:
        return replace(found, _variables=None, _states=found.states.reshape(shape))

    try:
        return on_the_grid(decode(Conditioned(planner, NO_EVIDENCE), hints=hints))
    except (TooWideError, SearchInterrupt) as stopped:
        if stopped.best:
            stopped.best = on_the_grid(stopped.best)
        raise


def _rewards(smoothness: Any, shape: tuple[int, ...], labels: int) -> list[Floats]:
    """Flat rewards for each axis of a volume, of which an image uses the last two."""
    if isinstance(smoothness, Real) or getattr(smoothness, "shape", None) == ():
        return [_reward(smoothness, (), "smoothness")] * 3
    is_listed = isinstance(smoothness, Sequence | np.ndarray) and getattr(smoothness, "ndim", None) != 2
    if not is_listed or len(smoothness) != len(shape):
        raise ModelError(
            f"smoothness must be a number, a sequence with an entry for each of the {len(shape)} axes, "
            f"or a matrix of shape {(labels, labels)} for pairs of labels"
        )
    rewards = [
        _reward(
            entry,
            tuple(length - (other == axis) for other, length in enumerate(shape)),
            f"smoothness[{axis}]",
        )
        for axis, entry in enumerate(smoothness)
    ]
    return [rewards[0], *rewards][-3:]


def _reward(given: ArrayLike, shape: tuple[int, ...], place: str) -> Floats:
    # It may not be negative, like a weight, and must be small enough to add up, like a log.
    reward = checked_table(checked_table(given, False, place, copy=False), True, place, copy=False)
    if reward.shape not in ((), shape):
        raise ModelError(f"{place} must be a number or have shape {shape}, not {reward.shape}")
    return read_only(reward.ravel())


def _loss(table: Floats, rewards: Sequence[Floats], states: Ints) -> float:
    """The log weight that a labelling gives up: of its pixels' best scores, and of the rewards."""
    lost = (np.take_along_axis(table, states[..., None], -1)[..., 0] - table.max(axis=-1)).sum()
    for axis, reward in enumerate(rewards):
        lost -= (reward * (np.diff(states, axis=axis).ravel() != 0)).sum()
    return float(lost)


def _no_label(table: Floats) -> ImpossibleEvidenceError:
    pixel = np.unravel_index(table.max(axis=-1).argmin(), table.shape[:-1])
    return ImpossibleEvidenceError(f"every label is forbidden (-inf) at {[int(at) for at in pixel]}")
