"""Sequential Monte Carlo down an elimination order, with the mini-buckets' messages as the look-ahead.

Each variable is drawn from the product of all the functions in its bucket. Where the bucket was split, that
sums to less than its messages promised, and the particle's weight falls by as much. The mean weight is an
unbiased estimate of Z over its upper bound.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.inference.approximation.mini_buckets import MiniBuckets
from sepset.inference.approximation.upper_bound import LOWEST
from sepset.runtime.arrays import Floats, Ints, SmallInts, starts_of
from sepset.runtime.kernels import helper, inlined, kernel
from sepset.runtime.machine import (
    VECTOR_LENGTH,
    add_product,
    exp_vector,
    load_vector,
    max_product,
    repeat,
    store_vector,
    unsigned,
    vector_length,
)

# Particles are resampled once their effective number falls below this share.
_LEAST_EFFECTIVE_SHARE = 0.5
# Random numbers are drawn for this many variables at a time.
_TURNS = 16


class Run(NamedTuple):
    """What one population of particles found. If `log_mean` is -inf, none survived."""

    # The log of the mean weight.
    log_mean: float
    # For each state of each variable that is not fixed.
    probabilities: Floats
    # The sum of the squared shares of the weight that descend from each first particle.
    concentration: float
    # Each variable's state in the particle with the most weight.
    heaviest: Ints


class Population(NamedTuple):
    """Some particles. Each array has a row of them for each of whatever else it is indexed by."""

    # By variable, and then a spare row.
    states: SmallInts
    weights: Floats
    # By state of the variable in hand: logs, and then running totals.
    rows: Floats
    # A number for each particle: the largest of those logs, then its weight's gain, and last its old weight.
    scratch: Floats
    # Where each particle is in the function in hand.
    places: Ints
    # By resampling: each particle's parent.
    parents: SmallInts
    # For each variable, how many resamplings its row has been through.
    generations: Ints


def bytes_per_particle(buckets: MiniBuckets) -> int:
    """The memory that `run_particles` needs for each."""
    return 4 * (len(buckets.extents) + _splits(buckets)) + 8 * (
        int(buckets.extents.max(initial=1)) + _TURNS + 4
    )


def _splits(buckets: MiniBuckets) -> int:
    return int(np.count_nonzero(np.diff(buckets.bucket_starts) > 1))


def run_particles(
    buckets: MiniBuckets, logs: Floats, count: int, random: np.random.Generator, stop: Ints
) -> Run | None:
    """Draw `count` particles, or return None once `stop[0]` is set."""
    variables = len(buckets.extents)
    population = Population(
        states=np.empty((variables + 1) * count, np.int32),
        weights=np.ones(count),
        rows=np.empty(buckets.extents.max(initial=1) * count + VECTOR_LENGTH),
        scratch=np.empty(count + VECTOR_LENGTH),
        places=np.empty(count, np.int64),
        parents=np.empty(_splits(buckets) * count, np.int32),
        generations=np.zeros(variables, np.int64),
    )
    probabilities, heaviest = np.zeros(buckets.extents.sum()), np.zeros(variables, np.int64)
    # Exact buckets change no weight, so they come last, where no resampling thins their draws.
    sequence = np.argsort(buckets.is_inexact, kind="stable")[::-1].copy()
    log_mean, generation = 0.0, 0
    for start in range(0, len(sequence), _TURNS):
        if stop[0]:
            return None
        turns = sequence[start : start + _TURNS]
        uniforms = random.random(len(turns) * (count + 1))
        gain, generation = _draw(buckets, logs, turns, uniforms, population, generation)
        if (log_mean := log_mean + gain) == -math.inf:
            return Run(log_mean, probabilities, 1.0, heaviest)
    latest_first = buckets.order[np.argsort(-population.generations[buckets.order])]
    _count(population, latest_first, generation, starts_of(buckets.extents), probabilities, heaviest)
    return Run(log_mean, probabilities / count, float(np.square(population.weights / count).sum()), heaviest)


@kernel
def _draw(
    buckets: MiniBuckets, logs: Floats, turns: Ints, uniforms: Floats, population: Population, generation: int
) -> tuple[float, int]:
    """Draw some buckets' variables. Returns the log of the mean weight, and the resamplings so far."""
    weights, rows, count, log_mean = population.weights, population.rows, len(population.weights), 0.0
    for turn in range(len(turns)):
        at, first_uniform = turns[turn], turn * (count + 1)
        _conditionals(buckets, logs, at, population, generation)
        if buckets.bucket_starts[at + 1] - buckets.bucket_starts[at] > 1:
            log_mean += _reweigh(buckets, logs, at, population, generation)
            if log_mean == -math.inf:
                break
            if _effective_number(weights) < _LEAST_EFFECTIVE_SHARE * count:
                _resample(population, generation, uniforms[first_uniform + count])
                generation += 1
                _conditionals(buckets, logs, at, population, generation)
        variable = buckets.order[at]
        own, totals = variable * count, (buckets.extents[variable] - 1) * count
        for particle in range(count):
            population.states[unsigned(own + particle)] = 0
        for state in range(buckets.extents[variable] - 1):
            for particle in range(count):
                limit = uniforms[unsigned(first_uniform + particle)] * rows[unsigned(totals + particle)]
                population.states[unsigned(own + particle)] += (
                    rows[unsigned(state * count + particle)] <= limit
                )
        population.generations[variable] = generation
    return log_mean, generation


@kernel
def _count(
    population: Population, latest_first: Ints, generation: int, starts: Ints, totals: Floats, heaviest: Ints
) -> None:
    """Add up the weight of each state, handing the weights back from each generation to its parents."""
    weights, inherited, count = population.weights, population.scratch, len(population.weights)
    best, done = 0, 0
    for particle in range(count):
        best = particle if weights[particle] > weights[best] else best
    while True:
        while done < len(latest_first) and population.generations[latest_first[done]] == generation:
            variable = latest_first[done]
            start, own = starts[variable], variable * count
            for particle in range(count):
                totals[unsigned(start + population.states[unsigned(own + particle)])] += weights[particle]
            heaviest[variable] = population.states[own + best]
            done += 1
        if generation == 0:
            return
        generation -= 1
        for particle in range(count):
            inherited[particle], weights[particle] = weights[particle], 0.0
        for particle in range(count):
            weights[population.parents[generation * count + particle]] += inherited[particle]
        best = population.parents[generation * count + best]


@helper
def _conditionals(
    buckets: MiniBuckets, logs: Floats, at: int, population: Population, generation: int
) -> None:
    """Each particle's running totals over the states of a bucket's variable, relative to its largest."""
    rows, places, count, variable = (
        population.rows,
        population.places,
        len(population.weights),
        buckets.order[at],
    )
    states, one = buckets.extents[variable], repeat(1.0)
    for entry in range(states * count):
        rows[unsigned(entry)] = 0.0
    for part in range(buckets.bucket_starts[at], buckets.bucket_starts[at + 1]):
        function = buckets.firsts[part]
        while function >= 0:
            stride = _locate(buckets, function, variable, population, generation)
            for state in range(states):
                start, row = buckets.value_starts[function] + state * stride, state * count
                for particle in range(count):
                    rows[unsigned(row + particle)] += logs[unsigned(start + places[unsigned(particle)])]
            function = buckets.nexts[function]
    for done in range(0, count, vector_length()):
        largest, total = repeat(LOWEST), repeat(0.0)
        for state in range(states):
            largest = max_product(largest, load_vector(rows, state * count + done, count - done), one)
        for state in range(states):
            relative = add_product(
                load_vector(rows, state * count + done, count - done), largest, repeat(-1.0)
            )
            total = add_product(total, exp_vector(relative), one)
            store_vector(rows, state * count + done, count - done, total)
        store_vector(population.scratch, done, count - done, largest)


@helper
def _locate(
    buckets: MiniBuckets, function: int, variable: int, population: Population, generation: int
) -> int:
    """Find each particle's place in a function, with `variable` at its first state. Returns its stride."""
    places, count, stride, own_stride = population.places, len(population.weights), 1, 0
    for particle in range(count):
        places[unsigned(particle)] = 0
    for place in range(buckets.scope_starts[function + 1] - 1, buckets.scope_starts[function] - 1, -1):
        other = buckets.scopes[place]
        if other == variable:
            own_stride = stride
        else:
            _catch_up(population, other, generation)
            for particle in range(count):
                places[unsigned(particle)] += stride * population.states[unsigned(other * count + particle)]
        stride *= buckets.extents[other]
    return own_stride


@inlined
def _reweigh(buckets: MiniBuckets, logs: Floats, at: int, population: Population, generation: int) -> float:
    """Multiply the weights by a split bucket's sum over its messages. Divide by their mean, and log that."""
    weights, gains, count = population.weights, population.scratch, len(population.weights)
    factors, totals = buckets.factor_count, (buckets.extents[buckets.order[at]] - 1) * count
    for message in range(factors + buckets.bucket_starts[at], factors + buckets.bucket_starts[at + 1]):
        _locate(buckets, message, -1, population, generation)
        for particle in range(count):
            promise = logs[unsigned(buckets.value_starts[message] + population.places[unsigned(particle)])]
            gains[unsigned(particle)] -= promise
    largest, total = LOWEST, 0.0
    for particle in range(count):
        is_alive = weights[particle] > 0 and population.rows[totals + particle] > 0
        gains[particle] = gains[particle] if is_alive else -math.inf
        largest = max(largest, gains[particle])
    for done in range(0, count, vector_length()):
        relative = add_product(load_vector(gains, done, count - done), repeat(largest), repeat(-1.0))
        store_vector(gains, done, count - done, exp_vector(relative))
    for particle in range(count):
        weights[particle] *= gains[particle] * population.rows[totals + particle]
        total += weights[particle]
    if total == 0:
        return -math.inf
    for particle in range(count):
        weights[particle] *= count / total
    return largest + math.log(total / count)


@inlined
def _effective_number(weights: Floats) -> float:
    """The effective sample size of weights whose mean is 1."""
    squares = 0.0
    for particle in range(len(weights)):
        squares += weights[particle] ** 2
    return len(weights) ** 2 / squares


@inlined
def _resample(population: Population, generation: int, uniform: float) -> None:
    """Systematic resampling. The rows of states follow only when they are next read."""
    weights, count, child, reached, last = population.weights, len(population.weights), 0, 0.0, 0
    for parent in range(count):
        reached += weights[parent]
        last = parent if weights[parent] > 0 else last
        while child < count and (child + uniform < reached or parent == count - 1):
            population.parents[generation * count + child] = last
            child += 1
    for particle in range(count):
        weights[particle] = 1.0


@helper
def _catch_up(population: Population, variable: int, generation: int) -> None:
    """Take a variable's row through the resamplings that it has missed."""
    count, states = len(population.weights), population.states
    own, spare = variable * count, len(states) - count
    for missed in range(population.generations[variable], generation):
        for particle in range(count):
            states[unsigned(spare + particle)] = states[unsigned(own + particle)]
        for particle in range(count):
            parent = population.parents[unsigned(missed * count + particle)]
            states[unsigned(own + particle)] = states[unsigned(spare + parent)]
    population.generations[variable] = generation
