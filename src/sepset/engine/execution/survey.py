"""Estimate the work that zeros leave in a job's slices, from a sample that follows the costly ones.

A few slices may hold all the work, and a plain sample would miss them. So the sample grows with the slicing:
each new variable splits the slices in hand, those of no weight are dropped, and the rest are resampled in
proportion to their work. Until there are too many to keep, the count is exact.
"""

from typing import NamedTuple

import numpy as np

from sepset.engine.domain import allowed_states, drop_unsupported, slice_of
from sepset.engine.job import Job
from sepset.planning.contraction_tree import ContractionTree, with_extents
from sepset.planning.cost import Work, arithmetic_seconds, slice_seconds

# The sample's total steps, and the least and the most slices in it.
_SURVEYED_STEPS, _LEAST_SURVEYED, _MOST_SURVEYED = 64_000, 8, 64
# A sample may still miss something, so the slices count for at least this share of their work with no zeros.
_LEAST_SHARE = 1 / 50


class Load(NamedTuple):
    """How many slices have weight, their mean work, and the seconds to scan all slices for zeros."""

    runs: float
    work: Work
    scan_seconds: float = 0.0


class Survey:
    """A sample of the slices of a job that have any weight. It is the same on every run."""

    def __init__(self, job: Job) -> None:
        self._job, self._random = job, np.random.default_rng(0)
        self._size = max(_LEAST_SURVEYED, min(_MOST_SURVEYED, _SURVEYED_STEPS // job.plan.step_count))
        self._variables: tuple[int, ...] = ()
        self._slices = 1
        # The numbers of the slices in hand, how many slices each stands for, and the time of its arithmetic.
        self._numbers, self._counts, self._seconds = [0], np.ones(1), np.ones(1)

    def digest(self) -> bytes:
        """A hash of the live states and the tables, which with the plan decide what the survey finds."""
        import hashlib

        tables, digest = self._job.weights.tables, hashlib.sha256()
        for array in (allowed_states(self._job.domain), *tables):
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()

    def split(self, variable: int, plan: ContractionTree) -> Load:
        """Slice on one more variable. `plan` is that of a slice, without it."""
        domain, weights = self._job.domain, self._job.weights
        extent = int(domain.extents[variable])
        self._variables, self._slices = (*self._variables, variable), self._slices * extent
        numbers, counts, works = [], [], []
        for number, count in self._resample(extent):
            if drop_unsupported(part := slice_of(domain, self._variables, number), weights):
                numbers.append(number)
                counts.append(count)
                works.append(with_extents(plan, part.extents).work)
        self._numbers, self._counts = numbers, np.array(counts)
        self._seconds = np.array([arithmetic_seconds(work) for work in works])

        whole, scans = plan.work, slice_seconds(len(weights.tables.sizes), weights.entries_near_zeros)
        runs, least = max(1.0, sum(counts), _LEAST_SHARE * self._slices), _LEAST_SHARE * self._slices
        operations = sum(count * work.operations for count, work in zip(counts, works, strict=True))
        entries = sum(count * work.entries for count, work in zip(counts, works, strict=True))
        mean = Work(
            max(operations, least * whole.operations) / runs,
            max(entries, least * whole.entries) / runs,
            whole.steps,
        )
        return Load(runs, mean, self._slices * scans)

    def _resample(self, extent: int) -> list[tuple[int, float]]:
        """Split each sampled slice `extent` ways, and resample. Returns each slice's number and weight."""
        counts, chances = np.repeat(self._counts, extent), np.ones(extent * len(self._numbers))
        if len(counts) > self._size:
            shares = counts * np.repeat(self._seconds / self._seconds.max(), extent)
            chances = np.minimum(1.0, self._size * shares / shares.sum())
        return [
            (self._numbers[at // extent] * extent + at % extent, counts.item(at) / chance)
            for at, chance in enumerate(chances.tolist())
            if self._random.random() < chance
        ]
