"""Start the components of real variables that have hidden parents at clusters of their values."""

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from sepset.learning.components import ComponentFit
from sepset.model.tables import table_shape
from sepset.model.variables import Name
from sepset.runtime.arrays import Floats, Ints
from sepset.temporal.template import unlagged

_SAMPLED_ROWS = 2000
_ROUNDS = 10
# Each centre is the best of this many draws.
_DRAWS = 6
# EM goes on from the tightest of each so many clusterings.
_CLUSTERINGS_PER_START = 4
# Up to this many states may differ in their spread alone, and so get a start in which they do.
_MOST_BY_SPREAD = 4


def component_starts(fit: ComponentFit, hidden: Collection[Name], most: int, seed: int) -> list[Floats]:
    """Distinct vectors to start from. If the given numbers tell the hidden states apart, just those."""
    random, (means, sds) = np.random.default_rng(seed), fit.arrays(fit.given())
    groups: dict[tuple[Name, ...], dict[int, list[int]]] = defaultdict(dict)
    for number, own in fit.places.items():
        names = fit.variables.named(fit.tables.scope(number)[:-1])
        # Of a hidden variable and its lags, the latest counts.
        axes = {
            unlagged(name): axis
            for axis, name in sorted(enumerate(names), key=lambda pair: pair[1] in hidden)
        }
        chosen = sorted((name for name in axes if name in hidden), key=str)
        if chosen and np.ptp(means[own]) == 0 and np.ptp(sds[own]) == 0:
            groups[tuple(chosen)][number] = [axes[name] for name in chosen]
    if not groups:
        return [fit.given()]
    count = math.ceil(most / _CLUSTERINGS_PER_START) + (most > 1)
    starts = np.tile([means, sds], (count, 1, 1))
    for names, factors in groups.items():
        extents = [len(fit.variables[name]) for name in names]
        children = [fit.tables.scope(number)[-1] for number in factors]
        values = np.column_stack([fit.values[child] for child in children])
        values = random.permutation(values[~np.isnan(values).all(axis=1)])[:_SAMPLED_ROWS]
        found = _clusterings(values, math.prod(extents), most, random)
        for start, clusters in zip(starts, [*found, *found[:1] * count], strict=False):
            for column, (number, hidden_axes) in zip(values.T, factors.items(), strict=True):
                shape = table_shape(fit.variables, fit.tables.scope(number)[:-1])
                rows = np.ravel_multi_index(tuple(np.indices(shape)[hidden_axes]), extents).ravel()
                start[:, fit.places[number]] = _summaries(column, clusters, math.prod(extents))[:, rows]
    return [*{(vector := fit.vector(*start)).tobytes(): vector for start in starts}.values()]


def _clusterings(values: Floats, count: int, most: int, random: np.random.Generator) -> list[Ints]:
    """Each row's cluster, in the tightest few of `most` clusterings, and perhaps in one by spread."""
    centred = np.ma.masked_invalid(values).anom(axis=0)
    points = (centred / centred.std(axis=0)).filled(0)
    by_cost = dict(_k_means(points, count, random) for _ in range(most))
    found = [by_cost[cost] for cost in sorted(by_cost)][: math.ceil(most / _CLUSTERINGS_PER_START)]
    if most > 1 and count <= _MOST_BY_SPREAD:
        found.append(np.argsort(np.argsort((points**2).sum(axis=1))) * count // len(points))
    return found


def _k_means(points: Floats, count: int, random: np.random.Generator) -> tuple[float, Ints]:
    """Lloyd's algorithm from greedy k-means++. Returns the rounded sum of squares, and the clusters."""
    lengths = (points**2).sum(axis=1)

    def distances(centres: Floats) -> Floats:
        return np.asarray(
            abs(lengths - 2 * np.einsum("cd,pd->cp", centres, points) + (centres**2).sum(axis=1)[:, None])
        )

    centres = points[random.integers(len(points), size=count)]
    nearest = distances(centres[:1])[0]
    for at in range(1, count):
        drawn = (
            np.cumsum(nearest).searchsorted(random.random(_DRAWS) * nearest.sum()).clip(max=len(points) - 1)
        )
        best = (trials := np.minimum(nearest, distances(points[drawn]))).sum(axis=1).argmin()
        centres[at], nearest = points[drawn[best]], trials[best]
    clusters = np.zeros(0, np.int64)
    for _ in range(_ROUNDS):
        if np.array_equal(clusters, clusters := distances(centres).argmin(axis=0)):
            break
        sizes = np.bincount(clusters, minlength=count)
        sums = [np.bincount(clusters, own, count) for own in points.T]
        np.divide(sums, sizes, out=centres.T, where=sizes > 0)
    return float(f"{((points - centres[clusters]) ** 2).sum():.3g}"), clusters


def _summaries(values: Floats, clusters: Ints, count: int) -> Floats:
    """Each cluster's mean and sd, or NaN if it has too few values to show them."""
    values, clusters = values[~np.isnan(values)], clusters[~np.isnan(values)]
    with np.errstate(invalid="ignore"):
        means = np.bincount(clusters, values, count) / (sizes := np.bincount(clusters, minlength=count))
        variances = np.bincount(clusters, (values - means[clusters]) ** 2, count) / sizes
    return np.array([means, np.where(variances > 0, np.sqrt(variances), np.nan)])
