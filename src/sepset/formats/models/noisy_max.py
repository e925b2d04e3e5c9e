"""GeNIe's noisy-MAX nodes, read as gates and written from them.

Each parent's state, and the leak, draws a state of the child, and the earliest drawn wins. A parent's rows
are in order of strength, `strengths` names the state that each belongs to, and the last has no effect.
"""

import numpy as np

from sepset.formats.models.markup import Element
from sepset.formats.models.validation import numbers
from sepset.formats.models.writing import number_text
from sepset.model.factor import Factor
from sepset.model.gates import Gate
from sepset.model.rounding import misses_one
from sepset.model.variables import Variables
from sepset.runtime.arrays import Floats, starts_of
from sepset.runtime.errors import ModelError


def read_noisy_max(node: Element, normalize: bool, variables: Variables, scope: list[int]) -> Factor:
    """The simplest kind of gate that has the node's table."""
    (*inputs, child), counts = variables.named(scope), variables.cardinalities[scope[:-1]]
    *labels, levels = [variables.labels[variable].values for variable in scope]
    draws = _draws(node, counts.tolist(), len(levels), normalize)
    *effects, (leak,) = np.split(draws, starts_of(counts)[1:])
    if not inputs:
        return Factor([child], leak[::-1])
    # A noisy-OR keeps only the chance of an effect, so a tiny chance of none would lose its digits.
    is_binary = len(levels) == 2 and np.allclose(1 - draws[:, 1], draws[:, 0], rtol=1e-12, atol=0)
    if not is_binary or any(np.count_nonzero(rows[:, 1]) > 1 for rows in effects):
        by_label = [dict(zip(*pair, strict=True)) for pair in zip(labels, effects, strict=True)]
        return Factor.noisy_max(child, dict(zip(inputs, by_label, strict=True)), leak, levels[::-1])
    on = {
        name: own[int(rows[:, 1].argmax())] for name, own, rows in zip(inputs, labels, effects, strict=True)
    }
    chances = {name: float(rows[:, 1].max()) for name, rows in zip(inputs, effects, strict=True)}
    if leak[1] == 0 and set(chances.values()) == {1}:
        return Factor.any_of(child, inputs, on | {child: levels[0]})
    return Factor.noisy_or(child, chances, float(leak[1]), on | {child: levels[0]})


def _draws(node: Element, counts: list[int], levels: int, normalize: bool) -> Floats:
    """A row for each state of each parent and for the leak, with the weakest level first."""
    draws = numbers(node.words("parameters"), (sum(counts) + 1) * levels).reshape(-1, levels)
    if (draws > 1).any():
        raise ModelError("has a parameter above 1")
    totals = draws.sum(axis=1, keepdims=True)
    if (
        is_off := totals[:, 0] == 0 if normalize else misses_one(draws.ravel(), np.full(len(draws), levels))
    ).any():
        raise ModelError(f"has a row of parameters that adds up to {totals[is_off][0, 0]:.6g}, not 1")
    strengths = node.words("strengths") or [str(state) for count in counts for state in range(count)]
    if len(strengths) != sum(counts):
        raise ModelError(f"has {len(strengths)} strengths where it needs {sum(counts)}")
    rows: list[int] = []
    for count in counts:
        row_of = {state: len(rows) + rank for rank, state in enumerate(strengths[len(rows) :][:count])}
        if row_of.keys() != set(map(str, range(count))):
            raise ModelError("has strengths that do not name each state of a parent once")
        rows += [row_of[str(state)] for state in range(count)]
    return np.where(abs(totals - 1) < 1e-14, draws, draws / totals)[[*rows, -1], ::-1]


def as_noisy_max(gate: Gate) -> Gate | None:
    """The gate as a noisy-MAX, or None unless it is one in which each parent has a state with no effect."""
    found = gate.as_maximum()
    return found if found and all((rows[:, 1:] == 0).all(axis=1).any() for rows in found.rows()) else None


def noisy_max_text(gate: Gate) -> str:
    """The strengths and parameters of a gate whose child has its states from strongest to weakest."""
    strengths = [np.argsort(-rows[:, 1:].sum(axis=1), kind="stable") for rows in gate.rows()]
    draws = np.vstack([*(rows[order] for rows, order in zip(gate.rows(), strengths, strict=True)), gate.leak])
    return (
        f"  <strengths>{' '.join(map(str, np.concatenate(strengths).tolist()))}</strengths>\n"
        f"  <parameters>{number_text(draws[:, ::-1])}</parameters>\n"
    )
