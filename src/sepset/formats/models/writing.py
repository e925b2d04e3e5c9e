"""What writers share: a model as text, with whatever a format cannot hold replaced, refused or reported."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from sepset.formats.models.originals import PROPERTY, differences, encoded, key_of
from sepset.formats.models.validation import CHANCE, Notes
from sepset.model.annotations import Pair
from sepset.model.factor import Factor, GateFactor, gate_in
from sepset.model.gates import Gate, LargeGateError
from sepset.model.intervals import Intervals, as_intervals, spans_of
from sepset.model.model import Model, annotations_of
from sepset.model.variables import Name
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import FormatError, listing

_ADVICE = "sepset's own .json holds any model"
_NOT_IN_ID = re.compile(r"[^A-Za-z0-9]+")
_LONGEST_ID = 24


class Dialect(NamedTuple):
    """A format's title, patterns for the names and labels that it allows, and what it keeps of free text.

    `has_bounds` says which bounds it has a place of its own for, and `held_gate` how it holds a gate.
    """

    title: str
    name_pattern: str
    label_pattern: str
    shown: Callable[[str], str] | None = None
    has_bounds: Callable[[Intervals], bool] = lambda _: False
    held_gate: Callable[[Gate], Gate | None] = lambda _: None


class SpelledFamily(NamedTuple):
    """A node of a Bayesian network, in text, with its table or gate. `variable` is its name in the model."""

    variable: Name
    name: str
    labels: list[str]
    parents: list[str]
    table: Floats
    bounds: tuple[float, ...]
    notes: Notes
    gate: Gate | None
    kind: str = CHANCE


def spelled_families(model: Model, dialect: Dialect) -> list[SpelledFamily]:
    """The nodes of a Bayesian network in order, with ids for the names and labels that the format forbids."""
    title = dialect.title
    if not model.is_bayesian:
        raise FormatError(
            f"{title} holds only Bayesian networks, and this is a Markov network; use .json, .uai or .fg"
        )
    variables, annotations = model.variables, annotations_of(model)
    ids = dict(zip(variables, _spelled(list(variables), dialect.name_pattern, title), strict=True))
    families = []
    for name, labels in variables.items():
        factor, states = model.table(name), _spelled(labels, dialect.label_pattern, title)
        originals = differences("name", [ids[name]], [str(name)])
        originals |= differences("label", states, list(map(str, labels)))
        bounds: tuple[float, ...] = ()
        if intervals := as_intervals(labels):
            exact = " ".join(map(str, intervals.bounds))
            if not dialect.has_bounds(intervals):
                originals |= {"closed": "right"} if intervals.closed == "right" else {}
                originals[key_of("bounds", *states)] = exact
            elif intervals.closed == "right":
                # Hugin and Netica put a number on a bound in the interval above, so inner bounds move up.
                first, *inner, last = map(float, intervals.bounds)
                bounds = (first, *(math.nextafter(bound, math.inf) for bound in inner), last)
                originals[key_of("levels", *map(str, bounds))] = exact
            else:
                bounds = intervals.bounds
        elif spans_of(labels):
            warnings.warn(
                f"{title} holds only intervals that adjoin, so {name!r} loses its bounds; {_ADVICE}",
                stacklevel=2,
            )
        heading = annotations.titles.get(name, str(name) if dialect.shown else "")
        notes = _notes(dialect, heading, annotations.comments.get(name, ""), originals)
        parents = [ids[parent] for parent in factor.scope[:-1]]
        gate = dialect.held_gate(gate_in(factor)) if isinstance(factor, GateFactor) else None
        table = np.empty(0) if gate else plain_values(factor, title)
        families.append(SpelledFamily(name, ids[name], states, parents, table, bounds, notes, gate))
    if not all(isinstance(each, str) for name, labels in variables.items() for each in (name, *labels)):
        warnings.warn(
            f"{title} has only text, so other names and labels become text; {_ADVICE}", stacklevel=2
        )
    return families


def parents_first(families: list[SpelledFamily]) -> list[SpelledFamily]:
    """The nodes, each after its parents. An order that is already so is kept."""
    at = {family.name: number for number, family in enumerate(families)}
    if all(at[parent] < at[family.name] for family in families for parent in family.parents):
        return families
    order = TopologicalSorter({family.name: family.parents for family in families}).static_order()
    return [families[at[name]] for name in order]


def spelled_notes(model: Model, dialect: Dialect) -> Notes:
    """The network's own title and comment."""
    return _notes(dialect, model.title, model.comment, {})


def _notes(dialect: Dialect, title: str, comment: str, originals: dict[str, str]) -> Notes:
    shown = [dialect.shown(text) if dialect.shown else "" for text in (title, comment)]
    changed = differences("title", shown[:1], [title]) | differences("comment", shown[1:], [comment])
    return Notes(shown[0], shown[1], encoded(originals | changed))


def visible(text: str) -> str:
    """Trimmed, with a space for each character that does not print, apart from line feeds."""
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)
    return text.strip()


def properties_of(notes: Notes, position: Pair | None = None) -> list[str]:
    """The `key = value` properties of BIF and XMLBIF."""
    properties = [f"position = ({position[0]}, {position[1]})"] if position else []
    return [*properties, f'{PROPERTY} = "{notes.originals}"'] if notes.originals else properties


def _spelled(values: Sequence[object], pattern: str, title: str) -> list[str]:
    texts = list(map(str, values))
    if len(set(texts)) < len(texts):
        raise FormatError(f"in {title}, two of {listing(values)} would be spelled alike; {_ADVICE}")
    allowed = {text for text in texts if text.isprintable() and re.fullmatch(pattern, text)}
    taken, counts = set(map(str.casefold, allowed)), Counter[str]()
    for at, text in enumerate(texts):
        if text not in allowed:
            stem = _NOT_IN_ID.sub("_", normalize("NFKD", text).encode("ascii", "ignore").decode()).strip("_")
            stem = stem if stem[:1].isalpha() and re.fullmatch(pattern, stem[:_LONGEST_ID]) else f"x{stem}"
            texts[at] = stem = stem[:_LONGEST_ID]
            while texts[at].casefold() in taken:
                counts[stem] += 1
                texts[at] = f"{stem[: _LONGEST_ID - 2]}_{counts[stem] + 1}"
            taken.add(texts[at].casefold())
    return texts


def numbered_factors(model: Model, title: str, numbers: Iterable[int]) -> list[tuple[list[int], Floats]]:
    """Each factor's scope and table, for a format that has only numbers for variables and states."""
    number_of = dict(zip(model.variables, numbers, strict=True))
    pairs = [
        *number_of.items(),
        *((label, at) for labels in model.variables.values() for at, label in enumerate(labels)),
    ]
    if any(type(given) is not int or given != number for given, number in pairs):
        warnings.warn(
            f"{title} has no names or labels, so they become their positions; {_ADVICE}", stacklevel=2
        )
    return [
        ([number_of[name] for name in factor.scope], plain_values(factor, title)) for factor in model.factors
    ]


def plain_values(factor: Factor, title: str) -> Floats:
    """A factor's weights, unless it is kept as logs that doubles cannot hold, or is a large gate."""
    if factor.is_log and (abs(factor.log_values[np.isfinite(factor.log_values)]) > 708).any():
        raise FormatError(
            f"the factor over ({listing(factor.scope)}) has weights beyond the range of {title}; {_ADVICE}"
        )
    try:
        return factor.values
    except LargeGateError as error:
        raise LargeGateError(f"{error}. {title} has no such gate; {_ADVICE}") from None


def number_text(table: Floats, separator: str = " ") -> str:
    """Every entry, with the digits that give it back exactly."""
    return separator.join(map(repr, table.ravel().tolist()))


def bracketed(table: Floats, comma: str = "") -> str:
    """A table's entries as exact text, with nested brackets for its axes."""
    if table.ndim <= 1:
        return f"({number_text(table, comma + ' ')})"
    return "(" + f"{comma}\n    ".join(bracketed(part, comma) for part in table) + ")"
