"""One worker's share of the sampling: a proposal of its own, and independent runs of particles from it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sepset.engine.job import Job, Settings
from sepset.engine.offsets import Domain
from sepset.engine.questions import Total
from sepset.engine.weights import Weights
from sepset.inference.approximation.live_model import LiveModel
from sepset.inference.approximation.mini_buckets import MiniBuckets
from sepset.inference.approximation.particles import Run, bytes_per_particle, run_particles
from sepset.inference.approximation.proposals import propose
from sepset.planning.contraction_tree import plan_order
from sepset.planning.hypergraph import hypergraph_of
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.kernels import always_compiled, clock
from sepset.runtime.memory import ALWAYS_AVAILABLE

# Runs are pooled in this many groups, so that memory does not grow with time.
_GROUPS = 16
# The first run is small, to give an early answer and to measure the speed.
_FIRST_PARTICLES = 64
_MOST_PARTICLES = 2**15
# Short rounds come first, so that Ctrl-C soon finds an answer. Each is this many times the one before.
_ROUND_GROWTH = 16
_SHORTEST_ROUND = 0.1


class Group(NamedTuple):
    """Some runs, pooled by weight."""

    particles: int
    # The log of the sum of the particles' weights, each of which estimates Z.
    log_weight: float
    probabilities: Floats
    # The sum of the squared shares of the weight that descend from each first particle.
    concentration: float

    def pooled_with(self, other: "Group") -> "Group":
        """One group of both groups' runs."""
        log_weight = float(np.logaddexp(self.log_weight, other.log_weight))
        share = math.exp(other.log_weight - log_weight) if other.log_weight > -math.inf else 0.0
        return Group(
            self.particles + other.particles,
            log_weight,
            (1 - share) * self.probabilities + share * other.probabilities,
            (1 - share) ** 2 * self.concentration + share**2 * other.concentration,
        )


@dataclass
class Tally:
    """What a worker has found so far about a live model. Another thread may read it at any time."""

    low: float = -math.inf
    high: float = math.inf
    groups: dict[int, Group] = field(default_factory=dict)


@always_compiled()
def sample(
    model: LiveModel, seconds: float, memory: int, random: np.random.Generator, tally: Tally, stop: Ints
) -> Tally:
    """Fill in a tally for about `seconds`, but with at least one run, or until `stop[0]` is set."""
    started, rounds = clock(), [seconds]
    while rounds[-1] / _ROUND_GROWTH >= _SHORTEST_ROUND:
        rounds.append(rounds[-1] / _ROUND_GROWTH)
    for until in reversed(rounds):
        if not stop[0] and tally.high > -math.inf:
            _run_round(model, started + until, memory, random, tally, stop)
    return tally


def _run_round(
    model: LiveModel, deadline: float, memory: int, random: np.random.Generator, tally: Tally, stop: Ints
) -> None:
    """Sample from a new proposal. Its groups replace the tally's once there are enough to give intervals."""
    proposal = propose(model, max(deadline - clock(), 1e-3), memory // 2, random, stop)
    if stop[0]:
        return
    tally.high = min(tally.high, proposal.log_bound)
    groups: dict[int, Group] = {}
    most = max(2, min(_MOST_PARTICLES, memory // 2 // bytes_per_particle(proposal.buckets)))
    particles, done = min(most, _FIRST_PARTICLES), 0
    while tally.high > -math.inf:
        started = clock()
        if not (run := run_particles(proposal.buckets, proposal.logs, particles, random, stop)):
            break
        taken = max(clock() - started, 1e-6)
        # The second run is the first large one, and its heaviest particle is likely to be far better.
        if run.log_mean > -math.inf and (done < 2 or tally.low == -math.inf):
            tally.low = max(tally.low, _lower_bound(model, proposal.buckets, run, memory // 2))
        log_weight = proposal.log_bound + run.log_mean + math.log(particles)
        group = Group(particles, log_weight, run.probabilities, run.concentration)
        # The first run is too small to be a group on its own.
        number = max(0, done - 1) % _GROUPS
        groups[number] = groups[number].pooled_with(group) if number in groups else group
        if len(groups) >= min(len(tally.groups), _GROUPS // 2):
            tally.groups = groups.copy()
        if done == 0:
            particles = int(min(most, max(particles, particles * (deadline - clock()) / (_GROUPS * taken))))
        elif clock() + taken > deadline:
            break
        done += 1


def _lower_bound(model: LiveModel, buckets: MiniBuckets, run: Run, memory: int) -> float:
    """The exact log weight of all the joint states that agree with a particle wherever a bucket was split.

    With those variables fixed, no table of the elimination is larger than a mini-bucket's.
    """
    tables, extents = model.without_barren()
    cardinalities, cutset = np.maximum(model.extents, 1), buckets.order[np.diff(buckets.bucket_starts) > 1]
    starts = starts_of(cardinalities)
    states = np.arange(starts[-1]) - np.repeat(starts[:-1], cardinalities)
    extents[cutset], states[starts[cutset]] = 0, run.heaviest[cutset]
    plan = plan_order(hypergraph_of(tables, extents), buckets.order[extents[buckets.order] > 0])
    settings = Settings(order="min-fill", memory=max(memory, ALWAYS_AVAILABLE), threads=1)
    domain = Domain(cardinalities, starts, extents, states)
    return Total()(Job(plan, Weights(tables), domain, settings)).log_weight
