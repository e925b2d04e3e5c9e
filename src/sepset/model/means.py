"""The number that each state of a variable stands for, from which its mean follows."""

import math

import numpy as np

from sepset.model.intervals import Intervals, spans_of
from sepset.model.notation import USUAL
from sepset.model.variables import Components, Index, Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import ModelError


def numbers_of(labels: Index) -> Floats:
    """A component's mean, an interval's mean or else its midpoint, a label as a number, or else NaN."""
    if isinstance(labels, Components):
        return labels.means
    numbers = np.array(
        [label if isinstance(label, bool) else USUAL.number(label) for label in labels.values], float
    )
    for span in spans_of(labels.values):
        if not span.low <= numbers[span.state] <= span.high:
            numbers[span.state] = span.low / 2 + span.high / 2
    if isinstance(labels.values, Intervals) and (means := labels.values.means):
        numbers = np.where(np.isnan(known := np.array(means, float)), numbers, known)
    return np.where(np.isfinite(numbers), numbers, math.nan)


def mean_of(name: Name, labels: Index, probabilities: Floats) -> Floats:
    """The mean under each distribution along the last axis."""
    is_unknown = np.isnan(numbers := numbers_of(labels))
    if labels.bins:
        is_unknown &= (probabilities > 0).reshape(-1, len(numbers)).any(axis=0)
    if is_unknown.any():
        cause = "is unbounded, and has no mean of its own" if labels.bins else "is not a number"
        raise ModelError(
            f"{name!r} has no mean, since its label {labels.values[int(is_unknown.argmax())]!r} {cause}"
        )
    return np.asarray(probabilities @ np.nan_to_num(numbers))


def mean_given(name: Name, labels: Index, probabilities: Floats, values: Floats | None) -> Floats:
    """The mean in each row, which is the row's own value where that was measured."""
    means = mean_of(name, labels, probabilities)
    return means if values is None else np.where(np.isnan(values), means, values)
