"""The counts that a Bayesian network's fit starts from, and those that the fitted model keeps."""

import numpy as np

from sepset.learning.borrowing import borrowed_counts
from sepset.learning.options import Options
from sepset.learning.parameters import Constraints
from sepset.model.fit_report import CaseCounts
from sepset.model.model import Model, case_counts_of, counts_of, gates_of, outline_of, with_counts
from sepset.model.tables import Tables
from sepset.runtime.arrays import Flags, Floats, starts_of
from sepset.runtime.errors import ModelError

# Replaces a zero that is due only to a lack of cases, so that it does not make new cases impossible.
_UNSEEN = float(np.finfo(float).tiny)


def check_update(model: Model, constraints: Constraints, options: Options) -> None:
    """Raise `ModelError` if an update would discard a table's numbers, or ignore `confidence` or `prior`."""
    known, gates = counts_of(model), gates_of(model)
    free = [
        at for at in np.flatnonzero(~constraints.is_fixed).tolist() if at not in gates or gates[at].is_noisy
    ]
    uncounted = [at for at in free if at not in known]
    if options.confidence is None and (discarded := set(uncounted) - constraints.blanks):
        raise ModelError(
            f"{constraints.describe(min(discarded))} has no counts to add to: a table has them from a fit, "
            "until it is replaced, or saved other than as JSON or a workbook. Weigh it with confidence=, or "
            "keep it with fixed="
        )
    if uncounted or not free:
        return
    if options.confidence is not None:
        raise ModelError(
            "every table has counts already, so confidence= would do nothing. Leave it out to add to those "
            "counts, or leave out update=True to weigh the tables afresh"
        )
    if options.prior is not None:
        raise ModelError(
            "every table's counts include a prior already, so prior= would do nothing; leave it out"
        )


class Prior:
    """A Dirichlet prior: the `counts` for each entry of the `tables` to fit, or one count for them all.

    `model` is the `given` model with tables for its gates. A table's counts are those that it kept, in an
    update, or else the prior plus `confidence` times its given numbers. With none of those it `is_auto`, and
    borrows counts to suit the cases. A row that ends with no count at all is in proportion to `fallback`.
    """

    def __init__(self, given: Model, model: Model, constraints: Constraints, options: Options) -> None:
        self._variables, self.tables = outline_of(model)
        self._given, self._constraints = given, constraints
        self._earlier_cases = case_counts_of(given) if options.update else {}
        self._kept = kept = counts_of(given) if options.update else {}
        self.is_auto = np.full(len(self.tables.sizes), options.prior is None)
        self.counts: Floats | float = float(options.prior or 0)
        self.fallback: Floats | float = 1.0
        confidence = options.confidence
        if confidence is None and not kept:
            return
        self.tables = tables = self.tables.end_to_end()
        is_given = np.full(len(tables.sizes), confidence is not None)
        is_given[list(constraints.blanks)], is_given[list(kept)] = False, True
        self.is_auto &= ~is_given
        is_given, numbers = np.repeat(is_given, tables.sizes), tables.plain_values()
        self.fallback = np.where(is_given, numbers, 1.0)
        self.counts = np.where(is_given, (confidence or 0.0) * numbers, 0) + self.counts
        for number, counts in kept.items():
            entries = slice(start := tables.value_starts[number], start + tables.sizes[number])
            cases = self._earlier_cases.get(number)
            self.is_auto[number] = bool(cases and cases.is_auto)
            self.counts[entries] = cases.counts if cases and cases.is_auto else np.nan_to_num(counts)
            if not constraints.is_fixed[number]:
                tables.values[entries][(counts == 0) & (numbers[entries] == 0)] = (
                    np.log(_UNSEEN) if tables.is_log[number] else _UNSEEN
                )
        self._require_shared(constraints, self.counts)

    def borrowing(self, cases: Floats, is_live: Flags, is_free: Flags) -> Floats | float:
        """The counts, with those that the free tables borrow, given each entry's count of new `cases`."""
        if not (is_chosen := self.is_auto & is_free & self._constraints.is_owner).any():
            return self.counts
        counts, entries = self.counts + np.zeros(len(cases)), np.repeat(is_chosen, self.tables.sizes)
        chosen = self.tables.select(is_chosen)
        chosen = chosen._replace(value_starts=starts_of(chosen.sizes)[:-1])
        seen = counts[entries] + cases[entries]
        counts[entries] += borrowed_counts(chosen, self._variables, seen, is_live[entries])
        return counts

    def _require_shared(self, constraints: Constraints, counts: Floats) -> None:
        """Raise `ModelError` if tied tables have different priors, since only one can be used."""
        starts, tied_to = starts_of(self.tables.sizes), constraints.tied_to
        for number in np.flatnonzero(~constraints.is_owner).tolist():
            own, shared = (counts[starts[at] : starts[at + 1]] for at in (number, tied_to[number]))
            if number not in constraints.blanks and not np.allclose(own, shared, rtol=1e-9, atol=0):
                raise ModelError(
                    f"{constraints.describe(number)} is tied to {constraints.describe(tied_to[number])} but "
                    "their numbers or counts differ, and only one prior can serve both. Make them equal"
                )

    def settled(self, fitted: Tables, is_free: Flags) -> Tables:
        """The fitted tables, with `_UNSEEN` turned back into zero in those that were not free."""
        fitted.values[np.repeat(~is_free, fitted.sizes) & (fitted.values == _UNSEEN)] = 0
        return fitted

    def keep_counts(self, fitted: Model, counts: Floats, cases: Floats, is_free: Flags) -> None:
        """Give the `fitted` model its `counts`, and those of the `cases`. Other tables keep theirs."""
        given, starts = self._given, starts_of(self.tables.sizes).tolist()
        totals, of_cases = {**counts_of(given)}, {**case_counts_of(given)}
        for number in np.flatnonzero(is_free[: len(outline_of(given).tables.sizes)]).tolist():
            entries, earlier = slice(starts[number], starts[number + 1]), self._earlier_cases.get(number)
            totals[number] = counts[entries]
            if earlier or number not in self._kept:
                own = cases[entries] + earlier.counts if earlier else cases[entries]
                of_cases[number] = CaseCounts(own, bool(self.is_auto[number]))
        # Tied tables share one array, so that a draw of one is a draw of all.
        totals |= {number: totals[self._constraints.tied_to[number]] for number in totals if is_free[number]}
        with_counts(fitted, totals, of_cases)
