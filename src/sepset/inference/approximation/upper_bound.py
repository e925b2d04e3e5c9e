"""Weighted mini-bucket elimination, with moment matching (Liu and Ihler, 2011), in logs.

A bucket that is split in k takes the k-norm of each part over its variable. By Hölder's inequality the
product of the parts is at least the bucket's sum, so the result is an upper bound on Z. The parts may trade
any function of the variable, and the bound is least when they agree on its marginal.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.offsets import add_axis
from sepset.inference.approximation.mini_buckets import MiniBuckets
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.kernels import clock, helper, inlined, kernel
from sepset.runtime.machine import (
    VECTOR_LENGTH,
    add_product,
    atomic_read,
    exp_vector,
    load_vector,
    max_product,
    repeat,
    store_vector,
    unsigned,
    vector_length,
)

# Stands for the largest of some logs that are all -inf, so that taking it away gives no NaN.
LOWEST = -1e300
# Floors on a probability and on the log share of a marginal, which keep the trades finite.
_LEAST_BELIEF = 1e-100
_LEAST_LOG_SHARE = -30.0
# A pass that moves the bound by less than this is the last.
_SETTLED = 0.01
# Offsets are listed for the fastest axes of a table, up to about this many entries.
_INNER_ENTRIES = 256


class Messages(NamedTuple):
    """The numbers of some mini-buckets, and scratch arrays."""

    # The logs of every function.
    logs: Floats
    # For each entry of each message, the log of what the rest of the bound makes of it.
    contexts: Floats
    # For each mini-bucket, the log that it has traded for each state of its variable.
    shifts: Floats
    shift_starts: Ints
    # A bucket's products, a row of entries for each state of each mini-bucket, and a spare row at the end.
    products: Floats
    # The log marginal of each mini-bucket of a bucket.
    marginals: Floats
    strides: Ints
    offsets: Ints


def tighten(
    buckets: MiniBuckets, factor_logs: Floats, most_passes: int, deadline: float, stop: Ints
) -> tuple[Floats, float]:
    """The logs of every function, and their bound on log Z. Neither means anything once `stop[0]` is set.

    It makes one pass whatever the deadline, and then as many as fit and still lower the bound.
    """
    states = int(buckets.extents.max(initial=1))
    logs, contexts, shifts, products, marginals = map(np.zeros, _scratch_sizes(buckets))
    logs[: len(factor_logs)] = factor_logs
    rows = int(buckets.product_sizes().max(initial=1)) // _INNER_ENTRIES
    strides, offsets = (
        np.zeros(len(buckets.extents), np.int64),
        np.empty((_INNER_ENTRIES + 1) * states + rows, np.int64),
    )
    messages = Messages(
        logs, contexts, shifts, starts_of(buckets.states()), products, marginals, strides, offsets
    )
    constants = buckets.value_starts[:-1][np.diff(buckets.scope_starts) == 0]
    bound = math.inf
    for done in range(most_passes if buckets.is_inexact.any() else 1):
        started = clock()
        if done:
            _pass_backward(buckets, messages, stop)
        _pass_forward(buckets, messages, done == 0, stop)
        before, bound = bound, math.fsum(logs[constants])
        if bound == -math.inf or abs(before - bound) < _SETTLED or 2 * clock() - started > deadline:
            break
    return logs, bound


def bytes_to_tighten(buckets: MiniBuckets) -> int:
    """The memory that `tighten` needs."""
    return 8 * sum(_scratch_sizes(buckets))


def _scratch_sizes(buckets: MiniBuckets) -> list[int]:
    """The lengths of the arrays of floats in `Messages`, with room to read a whole vector at the end."""
    sizes, states = buckets.product_sizes(), buckets.states()
    lengths = [
        buckets.value_starts[-1],
        buckets.value_starts[-1] - buckets.value_starts[buckets.factor_count],
        states.sum(),
        np.diff(starts_of(sizes)[buckets.bucket_starts]).max(initial=0) + sizes.max(initial=0),
        np.diff(starts_of(states)[buckets.bucket_starts]).max(initial=0),
    ]
    return [int(length) + 2 * VECTOR_LENGTH for length in lengths]


@kernel
def _pass_forward(buckets: MiniBuckets, messages: Messages, is_first: bool, stop: Ints) -> None:
    """Match each bucket's parts, and send their messages. An exact bucket does so only in the first pass."""
    factors, products = buckets.factor_count, messages.products
    for at in range(buckets.barren, len(buckets.order)):
        if atomic_read(stop, 0) or not (is_first or buckets.is_inexact[at]):
            continue
        first, last, variable = buckets.bucket_starts[at], buckets.bucket_starts[at + 1], buckets.order[at]
        parts, states, start = last - first, buckets.extents[variable], 0
        for part in range(first, last):
            size = _size(buckets, factors + part)
            _multiply(buckets, messages, part, variable, start)
            if parts > 1:
                context = buckets.value_starts[factors + part] - buckets.value_starts[factors]
                for state in range(states):
                    row, shift = start + state * size, messages.shifts[messages.shift_starts[part] + state]
                    total = _log_total(products, row, size, parts, messages.contexts, context)
                    messages.marginals[(part - first) * states + state] = total + parts * shift
            start += states * size
        if parts > 1:
            _match(messages, first, parts, states)
        start = 0
        for part in range(first, last):
            size = _size(buckets, factors + part)
            _eliminate(messages, part, start, size, states, parts, buckets.value_starts[factors + part])
            start += states * size


@kernel
def _pass_backward(buckets: MiniBuckets, messages: Messages, stop: Ints) -> None:
    """Find the contexts. Until its mini-bucket's turn, a message's context holds its probabilities."""
    factors, products, contexts = buckets.factor_count, messages.products, messages.contexts
    origin = buckets.value_starts[factors]
    for part in range(len(buckets.firsts)):
        is_root = buckets.scope_starts[factors + part] == buckets.scope_starts[factors + part + 1]
        for entry in range(buckets.value_starts[factors + part], buckets.value_starts[factors + part + 1]):
            contexts[entry - origin] = is_root
    for at in range(len(buckets.order) - 1, -1, -1):
        if atomic_read(stop, 0) or not buckets.is_inexact[at]:
            continue
        first, last, variable = buckets.bucket_starts[at], buckets.bucket_starts[at + 1], buckets.order[at]
        parts, states = last - first, buckets.extents[variable]
        for part in range(first, last):
            start, size = buckets.value_starts[factors + part], _size(buckets, factors + part)
            for entry in range(start, start + size):
                log, belief = (
                    messages.logs[unsigned(entry)],
                    max(contexts[unsigned(entry - origin)], _LEAST_BELIEF),
                )
                contexts[unsigned(entry - origin)] = (
                    math.log(belief) - parts * log if log > -math.inf else -math.inf
                )
            _multiply(buckets, messages, part, variable, 0)
            for state in range(states):
                shift = repeat(parts * messages.shifts[messages.shift_starts[part] + state])
                for done in range(0, size, vector_length()):
                    context = add_product(
                        load_vector(contexts, start - origin + done, size - done), shift, repeat(1.0)
                    )
                    logs = add_product(
                        context, load_vector(products, state * size + done, size - done), repeat(float(parts))
                    )
                    store_vector(products, state * size + done, size - done, exp_vector(logs))
            function = buckets.firsts[part]
            while function >= 0:
                if function >= factors:
                    _transfer(
                        buckets, messages, function, factors + part, variable, 0, contexts, -origin, True
                    )
                function = buckets.nexts[function]


@inlined
def _size(buckets: MiniBuckets, function: int) -> int:
    return int(buckets.value_starts[function + 1] - buckets.value_starts[function])


@helper
def _multiply(buckets: MiniBuckets, messages: Messages, part: int, variable: int, start: int) -> None:
    """Write the log product of a mini-bucket's functions, with its variable as the slowest axis."""
    message, function = buckets.factor_count + part, buckets.firsts[part]
    for entry in range(start, start + buckets.extents[variable] * _size(buckets, message)):
        messages.products[unsigned(entry)] = 0.0
    while function >= 0:
        _transfer(buckets, messages, function, message, variable, start, messages.logs, 0, False)
        function = buckets.nexts[function]


@helper
def _transfer(
    buckets: MiniBuckets,
    messages: Messages,
    function: int,
    message: int,
    variable: int,
    start: int,
    values: Floats,
    shift: int,
    backward: bool,
) -> None:
    """Add a function's entries to the product of its mini-bucket or, backward, sum the product onto them."""
    strides, offsets, products, scopes = messages.strides, messages.offsets, messages.products, buckets.scopes
    first, last = buckets.scope_starts[message], buckets.scope_starts[message + 1]
    for place in range(first, last):
        strides[scopes[place]] = 0
    stride = 1
    for place in range(buckets.scope_starts[function + 1] - 1, buckets.scope_starts[function] - 1, -1):
        strides[scopes[place]] = stride
        stride *= buckets.extents[scopes[place]]
    inner, outer = 1, 1
    offsets[0] = 0
    while last > first and inner < _INNER_ENTRIES:
        last -= 1
        inner = add_axis(offsets, 0, inner, buckets.extents[scopes[last]], strides[scopes[last]])
    offsets[inner] = buckets.value_starts[function] + shift
    for place in range(last - 1, first - 1, -1):
        outer = add_axis(offsets, inner, outer, buckets.extents[scopes[place]], strides[scopes[place]])
    outer = add_axis(offsets, inner, outer, buckets.extents[variable], strides[variable])
    for row in range(outer):
        base, at = offsets[unsigned(inner + row)], start + row * inner
        if backward:
            for entry in range(inner):
                values[unsigned(base + offsets[entry])] += products[unsigned(at + entry)]
        else:
            for entry in range(inner):
                products[unsigned(at + entry)] += values[unsigned(base + offsets[entry])]


@inlined
def _log_total(products: Floats, start: int, size: int, parts: int, contexts: Floats, context: int) -> float:
    """The log of the sum of a row of products, each to the power `parts` and in its context."""
    largest, total, spare = LOWEST, 0.0, size + VECTOR_LENGTH
    for entry in range(size):
        largest = max(
            largest, parts * products[unsigned(start + entry)] + contexts[unsigned(context + entry)]
        )
    for done in range(0, size, vector_length()):
        logs = add_product(load_vector(contexts, context + done, size - done), repeat(largest), repeat(-1.0))
        logs = add_product(logs, load_vector(products, start + done, size - done), repeat(float(parts)))
        store_vector(products, len(products) - spare + done, size - done, exp_vector(logs))
    for entry in range(size):
        total += products[unsigned(len(products) - spare + entry)]
    return largest + math.log(total) if total > 0 else -math.inf


@inlined
def _match(messages: Messages, first: int, parts: int, states: int) -> None:
    """Trade logs between the parts, so that each has the geometric mean of their marginals."""
    marginals = messages.marginals
    for part in range(parts):
        largest = LOWEST
        for state in range(states):
            largest = max(largest, marginals[part * states + state])
        for state in range(states):
            marginals[part * states + state] = max(
                marginals[part * states + state] - largest, _LEAST_LOG_SHARE
            )
    for state in range(states):
        mean = 0.0
        for part in range(parts):
            mean += marginals[part * states + state] / parts
        for part in range(parts):
            messages.shifts[messages.shift_starts[first + part] + state] += (
                mean - marginals[part * states + state]
            ) / parts


@inlined
def _eliminate(
    messages: Messages, part: int, start: int, size: int, states: int, parts: int, target: int
) -> None:
    """Write a mini-bucket's message: the `parts`-norm of its product over its variable."""
    products, power, one = messages.products, repeat(float(parts)), repeat(1.0)
    for done in range(0, size, vector_length()):
        count, largest, total = size - done, repeat(LOWEST), repeat(0.0)
        for state in range(states):
            shift = repeat(messages.shifts[messages.shift_starts[part] + state])
            logs = add_product(load_vector(products, start + state * size + done, count), shift, one)
            largest = max_product(largest, logs, one)
        for state in range(states):
            shift = add_product(
                repeat(messages.shifts[messages.shift_starts[part] + state]), largest, repeat(-1.0)
            )
            logs = add_product(load_vector(products, start + state * size + done, count), shift, one)
            total = add_product(total, exp_vector(add_product(repeat(0.0), logs, power)), one)
        store_vector(messages.logs, target + done, count, largest)
        store_vector(products, start + done, count, total)
    for entry in range(size):
        total_of_entry = products[unsigned(start + entry)]
        log = math.log(total_of_entry) / parts if total_of_entry > 0 else -math.inf
        messages.logs[unsigned(target + entry)] += log
