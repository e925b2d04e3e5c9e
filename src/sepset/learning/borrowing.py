"""The automatic prior, by which each row of a conditional table borrows from the rest of the table.

A row's pseudo-counts are a *strength* times its *centre*, plus a *flat* count for each entry. The centre is a
multinomial logistic regression of the child on its parents' main effects, which a gamma prior shrinks.
Intervals are in order, so they also have a linear trend. Each table's strength, flat count and shrinkage are
averaged over a grid, by how well they predict each case when it is left out. All the tables are handled at
once, as flat arrays.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from sepset.model.bayesian import row_lengths
from sepset.model.intervals import Intervals
from sepset.model.tables import Tables
from sepset.model.variables import Variables
from sepset.runtime.arrays import Flags, Floats, Ints, starts_of

# The pseudo-counts of each main effect, and of each state in the intercept.
_SHRINKAGES = (64.0, 16.0, 4.0, 1.0, 0.25)
_INTERCEPT_SHRINKAGE = 0.5
# The precision of the normal prior on a trend, and how much more the main effects beside a trend are shrunk.
_TREND_PRECISION = 2.0
_SHRINKAGE_BESIDE_TREND = 8.0
# Pairs of a strength and a flat count. Before any case is seen, their logs are normal about the likeliest.
_GRID = np.array(list(product(4.0 ** np.arange(-2, 5), 4.0 ** np.arange(-4, 2))))
_LIKELIEST = (6.0, 0.05)
_LOG_SPREAD = 2.0
_SWEEPS = 8
_ENTRIES_AT_ONCE = 1 << 18


class _Term(NamedTuple):
    """One term of the regressions: the entries that have it, and the effect that each of those takes.

    A main effect applies whole, and a trend is first multiplied by the entry's `positions` along it.
    """

    entries: Ints
    effects: Ints
    positions: Floats | None = None


class _Regressions:
    """Numbers the effects of some tables that lie end to end.

    Each variable of a scope has a term. The child's is the intercept, which a root does without. A lone
    parent has none either, since its effects would only repeat the rows.
    """

    def __init__(self, tables: Tables, variables: Variables) -> None:
        self._tables, self._arities = tables, np.diff(tables.scope_starts)
        children = tables.scope_starts[1:] - 1
        self._levels = variables.cardinalities[tables.scopes]
        self.states = self._levels[children]
        is_binned = [isinstance(variables.labels[at].values, Intervals) for at in tables.scopes.tolist()]
        self._is_ordered = (self._levels > 2) & is_binned
        self._levels[children] = 1
        sizes = self._levels * np.repeat(self.states, self._arities)
        self._effect_starts = starts_of(sizes)
        # The trends follow the main effects, in a second block of the same layout.
        owners = np.repeat(np.arange(len(self.states)), np.diff(self._effect_starts[tables.scope_starts]))
        self.owners = np.tile(owners, 2)
        self._is_intercept = np.repeat(np.isin(np.arange(len(sizes)), children), sizes)
        self._has_trend = self._is_ordered | np.repeat(self._is_ordered[children], self._arities)
        self._scales = np.repeat(np.where(self._has_trend, _SHRINKAGE_BESIDE_TREND, 1), sizes)

    def priors(self, shrinkage: float) -> Floats:
        """Each main effect's pseudo-count, and each trend's precision."""
        counts = np.where(self._is_intercept, _INTERCEPT_SHRINKAGE, shrinkage * self._scales)
        return np.append(counts, np.full(len(counts), _TREND_PRECISION))

    def tables_of(self, entries: Ints) -> Ints:
        return self._tables.value_starts.searchsorted(entries, "right") - 1

    def terms(self, entries: Ints) -> Iterator[_Term]:
        """The intercepts, and then the last parents' effects, and so on."""
        tables = self.tables_of(entries)
        rows, states = np.divmod(entries - self._tables.value_starts[tables], self.states[tables])
        for back in range(self._arities.max()):
            kept = np.flatnonzero(self._arities[tables] > max(back, 1))
            own, state = tables[kept], states[kept]
            children, count = self._tables.scope_starts[own + 1] - 1, self.states[own]
            places = children - back
            rows[kept], levels = np.divmod(rows[kept], self._levels[places])
            if back and (has_trend := self._has_trend[places]).any():
                by_level, by_state = self._is_ordered[places], self._is_ordered[children]
                effects = self._effect_starts[places] + levels * ~by_level * count + state * ~by_state
                positions = np.where(by_level, _standardised(levels, self._levels[places]), 1)
                positions *= np.where(by_state, _standardised(state, count), 1)
                yield _Term(
                    kept[has_trend], effects[has_trend] + self._effect_starts[-1], positions[has_trend]
                )
            has_effect = (self._arities[own] > 2) | (not back)
            yield _Term(kept[has_effect], (self._effect_starts[places] + levels * count + state)[has_effect])


def _standardised(ranks: Ints, counts: Ints) -> Floats:
    """Ranks among `counts`, scaled to a mean of 0 and a variance of 1."""
    return np.asarray((ranks - (counts - 1) / 2) * np.sqrt(12 / np.maximum(counts**2 - 1, 1)))


def borrowed_counts(tables: Tables, variables: Variables, counts: Floats, is_live: Flags) -> Floats:
    """The pseudo-count of each entry of some tables that lie end to end, given the cases' `counts`."""
    regressions = _Regressions(tables, variables)
    lengths = row_lengths(variables, tables)
    row_starts = starts_of(lengths)[:-1]
    entries = np.flatnonzero(is_live & np.repeat(np.add.reduceat(counts, row_starts) > 0, lengths))
    rows = np.unique(row_starts.searchsorted(entries, "right"), return_inverse=True)[1]
    effects, (strengths, flats) = _averaged(regressions, entries, rows, counts[entries])
    centres = np.where(is_live, 0.0, -np.inf)
    for start in range(0, len(centres), _ENTRIES_AT_ONCE):
        part = centres[start : start + _ENTRIES_AT_ONCE]
        for term in regressions.terms(start + np.arange(len(part))):
            part[term.entries] += effects[term.effects] * (1 if term.positions is None else term.positions)
    centres -= np.repeat(np.maximum.reduceat(centres, row_starts), lengths)
    with np.errstate(under="ignore"):
        np.exp(centres, out=centres)
        centres /= np.repeat(np.add.reduceat(centres, row_starts), lengths)
        centres *= np.repeat(strengths, tables.sizes)
    centres += is_live * np.repeat(flats, tables.sizes)
    return centres


class _Fit:
    """The regressions' log effects, and the `centres` that they give, for the entries of rows with cases."""

    def __init__(self, regressions: _Regressions, entries: Ints, rows: Ints, counts: Floats) -> None:
        self._terms, self._rows = list(regressions.terms(entries)), rows
        self.totals, self._centres = np.bincount(rows, counts)[rows], 1 / np.bincount(rows)[rows]
        self._logs = np.zeros(len(regressions.owners))
        self._seen = [self._sums(term, counts, 1) for term in self._terms]

    def _sums(self, term: _Term, amounts: Floats, power: int) -> Floats:
        """Each effect's sum of the amounts, times the positions to some power."""
        weights = amounts[term.entries] * (1 if term.positions is None else term.positions**power)
        return np.asarray(np.bincount(term.effects, weights, len(self._logs)), np.float64)

    def refit(self, priors: Floats) -> Floats:
        """Go on from the last fit: by proportional fitting for main effects, and Newton steps for trends."""
        for term, seen in [*zip(self._terms, self._seen, strict=True)] * _SWEEPS:
            expected, at = self.totals * self._centres, term.effects
            if term.positions is None:
                steps = np.log(
                    (seen + priors) / (self._sums(term, expected, 1) + priors * np.exp(self._logs))
                )
                self._centres[term.entries] *= np.exp(steps)[at]
            else:
                gradients = seen - self._sums(term, expected, 1) - priors * self._logs
                steps = (gradients / (self._sums(term, expected, 2) + priors)).clip(-0.5, 0.5)
                self._centres[term.entries] *= np.exp(steps[at] * term.positions)
            self._logs[at] += steps[at]
            self._centres /= np.bincount(self._rows, self._centres)[self._rows]
        return self._logs.copy()

    def without(self, left_out: Floats, priors: Floats) -> Floats:
        """About what each entry's centre would be without some of its own cases."""
        reduced = self._centres.copy()
        for term, seen in zip(self._terms, self._seen, strict=True):
            if term.positions is None:
                reduced[term.entries] *= 1 - left_out[term.entries] / (seen + priors)[term.effects]
            else:
                curvatures = (self._sums(term, self.totals * self._centres, 2) + priors)[term.effects]
                reduced[term.entries] *= np.exp(-left_out[term.entries] * term.positions**2 / curvatures)
        return np.asarray(reduced / (reduced + (1 - self._centres)))


def _averaged(regressions: _Regressions, entries: Ints, rows: Ints, counts: Floats) -> tuple[Floats, Floats]:
    """The log effects, and each table's strength and flat count, from the `rows` that have cases."""
    owners, count = regressions.tables_of(entries), len(regressions.states)
    regression, lengths = _Fit(regressions, entries, rows, counts), np.bincount(rows)
    left_out, met = np.minimum(counts, 1), np.flatnonzero(counts)
    rest, others, lengths = (counts - left_out)[met], (regression.totals - left_out)[met], lengths[rows[met]]
    fits, scores = [], []
    for shrinkage in _SHRINKAGES:
        fits.append(regression.refit(priors := regressions.priors(shrinkage)))
        reduced = regression.without(left_out, priors)
        for strength, flat in _GRID:
            chances = (rest + strength * reduced[met] + flat) / (others + strength + flat * lengths)
            scores.append(np.bincount(owners[met], counts[met] * np.log(chances), count))
    logs = np.reshape(scores, (len(_SHRINKAGES), len(_GRID), count))
    logs = logs - ((np.log(_GRID / _LIKELIEST) / _LOG_SPREAD) ** 2).sum(axis=1, keepdims=True) / 2
    with np.errstate(under="ignore"):
        weights = np.exp(logs - logs.max(axis=(0, 1)))
        weights /= weights.sum(axis=(0, 1))
        effects = (weights.sum(axis=1)[:, regressions.owners] * fits).sum(axis=0)
        return effects, np.exp(np.log(_GRID).T @ weights.sum(axis=0))
