"""Put the rows of a table in order: each sequence's together, and those by their times."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from sepset.cases.reading import LOGGER
from sepset.model.frames import Coded
from sepset.model.notation import is_null
from sepset.runtime.arrays import Floats, Ints, starts_of
from sepset.runtime.errors import EvidenceError

# The longest gap may be this many times the shortest and still be even, as those between months are.
_EVEN_GAPS = 1.25


class Order(NamedTuple):
    """Where each sequence `starts`, its id, and the row that each step comes from, or None for its own."""

    starts: Ints
    ids: tuple[Any, ...] | None
    order: Ints | None


def by_sequence(ids: Coded | None, count: int, place: Callable[[int], str]) -> Order:
    """Sequences are in order of first appearance, and each keeps the order of its rows.

    Ids that are equal are one sequence, whatever their types and the spaces around them.
    """
    if ids is None:
        return Order(np.array([0, count]), None, None)
    firsts: dict[Any, int] = {}
    values = [normalize("NFC", value.strip()) if isinstance(value, str) else value for value in ids[0]]
    same = [-1 if is_null(own) or own == "" else firsts.setdefault(own, at) for at, own in enumerate(values)]
    codes = np.array([*same, -1])[ids[1]]
    if (codes < 0).any():
        raise EvidenceError(f"{place(int((codes < 0).argmax()))} does not say which sequence it is of")
    spellings: dict[str, Any] = {}
    for own in firsts:  # They stay apart, since in many codes letter case counts.
        if (
            other := spellings.setdefault(normalize("NFKC", str(own)).casefold().rstrip("."), own)
        ) is not own:
            LOGGER.warning("%r and %r are two sequences; if they are one, spell its id one way", other, own)
            break
    runs = codes[np.flatnonzero(np.diff(codes, prepend=-1))]
    met = runs[np.sort(np.unique(runs, return_index=True)[1])]
    ranks = np.empty(len(values), np.int64)
    ranks[met] = np.arange(len(met))
    order = None if len(runs) == len(met) else np.argsort(ranks[codes], kind="stable")
    return Order(starts_of(np.bincount(ranks[codes])), tuple(values[at] for at in met), order)


def by_time(given: Order, name: Any, readings: list[Floats], place: Callable[[int], str]) -> Order:
    """Sort each sequence by the column `name`, whose `readings` must all give one order."""
    if not readings:
        raise EvidenceError(
            f"the times in {name!r} must be numbers, or dates or times that are all written alike"
        )
    if (is_missing := np.isnan(readings[0])).any():
        raise EvidenceError(
            f"{place(int(is_missing.argmax()))} has no time in {name!r} that is written as the others are"
        )
    rows, sequences = _rows_and_sequences(given)
    first, *others = (rows[np.lexsort((times[rows], sequences))] for times in readings)
    if any((order != first).any() for order in others):
        raise EvidenceError(
            f"the dates in {name!r} may have the day or the month first, and that changes their order; "
            "write them as 2026-01-31"
        )
    found = given._replace(order=first)
    if (row := _first_out_of_order(found, name, readings, False)) is not None:
        raise EvidenceError(
            f"{place(row)}: its time in {name!r} comes twice in a sequence; name the ids with sequence="
        )
    return found


def require_rising(
    given: Order, times: Mapping[Any, list[Floats]], place: Callable[[int], str], may_repeat: bool
) -> None:
    """Refuse an order of the rows that some column of dates or times contradicts."""
    for name, readings in times.items():
        if not readings:
            LOGGER.warning("the times in %r cannot be read, so the rows are taken to be in order", name)
        elif (row := _first_out_of_order(given, name, readings, may_repeat)) is not None:
            raise EvidenceError(
                f"{place(row)}: {name!r} repeats or goes back, so the rows may not be steps in order. Name "
                "a column of ids with sequence=, sort by a column with time=, or pass over it with ignore="
            )


def _rows_and_sequences(given: Order) -> tuple[Ints, Ints]:
    rows = np.arange(given.starts[-1]) if given.order is None else given.order
    return rows, np.repeat(np.arange(len(given.starts) - 1), np.diff(given.starts))


def _first_out_of_order(given: Order, name: Any, readings: list[Floats], may_repeat: bool) -> int | None:
    """A row whose time is not after the one before, or None if the times rise in any of their readings."""
    rows, sequences = _rows_and_sequences(given)
    has_time = ~np.isnan(np.sum(readings, axis=0)[rows])
    follows = np.diff(sequences[has_time]) == 0
    # A row with no time is still a step, so each gap is for one step.
    steps, later = np.diff(np.flatnonzero(has_time))[follows], rows[has_time][1:][follows]
    gaps = [np.diff(times[rows][has_time])[follows] / steps for times in readings]
    is_after = np.greater_equal if may_repeat else np.greater
    if not (rising := [own for own in gaps if is_after(own, 0).all()]):
        return int(later[np.argmin(is_after(gaps[0], 0))])
    if len(later) and not may_repeat and all(own.max() > _EVEN_GAPS * own.min() for own in rising):
        LOGGER.warning(
            "the gaps in %r are uneven, but each row is one step; add a row for each skipped one", name
        )
    return None
