"""A search of a model under evidence: its limits, its progress, and its results as decodings."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from sepset.engine.domain import allowed_states
from sepset.engine.precision import is_precise, require_precision
from sepset.inference.conditioned import Conditioned
from sepset.inference.conflicts import impossible
from sepset.inference.decoding.assignments import Decoding
from sepset.inference.decoding.remainders import solve_remainder
from sepset.inference.simplify import apply_evidence
from sepset.model.tables import Tables
from sepset.runtime.arrays import Ints
from sepset.runtime.errors import TooWideError, format_seconds
from sepset.runtime.kernels import clock
from sepset.runtime.memory import budget_for, default_budget, format_bytes
from sepset.runtime.properties import cached_property
from sepset.search.solver import Search, bytes_to_search

# Where elimination is out of reach, search has this share of the work limit.
SEARCH_SHARE = 1 / 60
# Most proofs take less effort than this, and local search would only hold them up.
_HEAD_START = 0.15
# However little time is left, this much effort may go to finding an assignment that the zeros allow.
_GRACE = 0.1
_LEAST_REPORTED = 0.002


class AnytimeSearch:
    """Looks for the best `count` assignments, from any `hints`, and allocates nothing until it is asked to.

    With `seconds` it stops that long after it was `started`. Otherwise it reads no clock, so results repeat.
    """

    _search: Search | None = None
    _set_aside: Decoding | None = None
    # The effort of searches that were released, and of any planning and elimination.
    spent_besides = 0.0

    def __init__(
        self,
        given: Conditioned,
        count: int,
        seconds: float | None = None,
        started: float = 0.0,
        hints: Sequence[Ints] = (),
    ) -> None:
        self.given, self.count, self.seconds = given, count, seconds
        self._started, self._hints, self._reported = started, hints, 0.0
        self.limit = SEARCH_SHARE * given.planner.settings.work_limit

    @property
    def has_begun(self) -> bool:
        """Whether any searching has been done."""
        return self._search is not None

    @property
    def spent(self) -> float:
        """All the effort so far, in rough seconds."""
        return self.spent_besides + (self._search.spent if self._search else 0.0)

    def seconds_left(self) -> float:
        """Infinite, if no time was given."""
        return self._started + self.seconds - clock() if self.seconds else math.inf

    def report(self, share: float) -> None:
        """Tell the caller's callback of progress, which never goes back."""
        progress = self.given.planner.settings.progress
        if progress and share >= min(1, self._reported + _LEAST_REPORTED) > self._reported:
            progress(share)
            self._reported = share

    def try_for(self, effort: float, then: float) -> list[Decoding] | None:
        """Search until the effort so far is so much, if elimination that takes `then` is to follow."""
        search = self._advance(
            min(effort, self.limit), effort + then if then < self.limit / SEARCH_SHARE else self.limit
        )
        # Elimination may still tell apart what huge penalties have made equal here.
        if search and search.is_proven and (not search.ranked or is_precise(search.loss, maximize=True)):
            return self._proven(search)
        return None

    def finish(self, too_wide: TooWideError | None = None) -> list[Decoding]:
        """Search to the end of the time or the limit. `too_wide` is why elimination was refused."""
        effort = math.inf if self.seconds else self.limit
        is_over = self._set_aside and self.seconds_left() <= 0
        if not is_over and (search := self._advance(effort, effort)) and search.is_proven:
            return self._proven(search)
        best = self.best_so_far()
        if best and self.seconds:
            self.report(1.0)
            return [best]
        error = TooWideError(f"{too_wide or ''} {self._outcome(best)}".lstrip())
        error.best = best
        raise error

    def best_so_far(self) -> Decoding | None:
        """The best assignment found, which is not exact."""
        if search := self._search:
            return next(self._scored(search.ranked[:1], False, search.upper_bound), self._set_aside)
        return self._set_aside

    def release(self) -> None:
        """Give up the search's memory, and keep only its best assignment."""
        if search := self._search:
            self._set_aside, self._hints, self._search = self.best_so_far(), search.ranked, None
            self.spent_besides += search.spent
            search.close()

    @cached_property
    def _tables(self) -> Tables:
        tables, evidence = self.given.planner.tables, self.given.evidence
        return tables.extend(evidence.likelihood_tables()) if evidence.likelihoods else tables

    @cached_property
    def _budget(self) -> int:
        memory = self.given.planner.settings.memory
        return default_budget() if memory is None else budget_for(0, memory)

    def _needed(self) -> int:
        return bytes_to_search(self._tables, self.given.planner.variables.cardinalities)

    def _begin(self) -> Search | None:
        planner, evidence = self.given.planner, self.given.evidence
        if (domain := apply_evidence(planner.variables, evidence)) is None:
            raise impossible(planner, evidence)
        if (spare := self._budget - self._needed()) < 0:
            return None
        solver = partial(solve_remainder, planner.settings)
        allowed, head_start = allowed_states(domain), min(_HEAD_START, (self.seconds or self.limit) / 20)
        return Search(
            self._tables, domain.cardinalities, allowed, self.count, spare, solver, self._hints, head_start
        )

    def _advance(self, effort: float, whole: float) -> Search | None:
        """At least one assignment is tried. There is no search if it does not fit the budget."""
        search = self._search = self._search or self._begin()
        if search is None:
            return None
        for _ in search:
            left, is_stuck = self.seconds_left(), search.is_short_of_memory and not self.seconds
            is_late = left <= 0 and (search.has_assignment or search.spent > _GRACE)
            if search.has_tried and (search.spent >= effort or is_late or is_stuck):
                break
            self.report(min(0.999, 1 - left / self.seconds if self.seconds else search.spent / whole))
        return search

    def _proven(self, search: Search) -> list[Decoding]:
        if not search.ranked:
            raise impossible(self.given.planner, self.given.evidence)
        require_precision(search.loss, maximize=True)
        self.report(1.0)
        return sorted(self._scored(search.ranked, True, math.inf), key=lambda found: -found.log_score)

    def _scored(self, ranked: list[Ints], exact: bool, bound: float) -> Iterator[Decoding]:
        variables = self.given.planner.variables
        for states in ranked:
            log_score = self._tables.log_score(variables.cardinalities, states)
            yield Decoding(variables, states, log_score, "search", exact, _upper_bound=bound)

    def _outcome(self, best: Decoding | None) -> str:
        budget, time = format_bytes(self._budget), format_seconds(self.seconds or self.limit)
        if self._search is None:
            return f"Search needs {format_bytes(self._needed())} and the budget is {budget}: raise memory=."
        if self._search.is_short_of_memory:
            outcome = f"Search ran out of its budget of {budget} with no proof: raise memory=."
        elif best is None:
            outcome = (
                f"In {time}, search found no assignment that the zeros allow, and no proof that there is "
                f"none: raise {'seconds' if self.seconds else 'work_limit'}=."
            )
        else:
            outcome = f"Search found no proof in {time}, which is a sixtieth of the work limit."
        if best and self.count == 1:
            outcome += (
                f" Its best assignment has a log score of {best.log_score:.8g}, and none is above "
                f"{best.upper_bound:.8g}. To take the best found, proven or not, give seconds=."
            )
        return outcome
