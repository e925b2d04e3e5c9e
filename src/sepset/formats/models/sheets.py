"""Which numbers of a model go on which sheet of a workbook, and under which labels.

A workbook holds the model's JSON document, in which each table has a sheet's name in place of numbers.
"""

import math
import re
from collections.abc import Iterator
from itertools import count, pairwise, product
from typing import Any, Literal, NamedTuple

import numpy as np

from sepset.formats.models.json import declared_variables
from sepset.formats.models.json_time import with_lags
from sepset.formats.models.json_values import value_of
from sepset.model.printing import printable
from sepset.model.variables import Name, Variables
from sepset.runtime.arrays import Floats
from sepset.temporal.template import unlagged

CONTENTS = "Contents"
STRUCTURE = "Structure"
HEADER_ROW = 2
_LEAK = "(leak)"
_LONGEST_NAME = 27

Kind = Literal["probabilities", "weights", "log weights", "payoffs", "Gaussian", "noisy_or", "noisy_max"]
# The keys of a JSON entry that hold each kind's numbers.
_KEYS: dict[Kind, tuple[str, ...]] = {
    "probabilities": ("table",),
    "weights": ("table",),
    "log weights": ("log_table",),
    "payoffs": ("values",),
    "Gaussian": ("mean", "sd"),
    "noisy_or": ("probabilities", "leak"),
    "noisy_max": ("probabilities", "leak"),
}


class Sheet(NamedTuple):
    """The table of a JSON `entry`. Each row has a label under each of the `keys`, and then its numbers.

    `axes` has the labels under each key. The rows are all their combinations, or else the ones `listed`.
    """

    entry: dict[str, Any]
    kind: Kind
    subject: str
    title: str
    keys: list[str]
    axes: list[list[str]]
    columns: list[str]
    listed: list[tuple[str, ...]] | None = None

    @property
    def length(self) -> int:
        return len(self.listed) if self.listed else math.prod(map(len, self.axes))

    @property
    def sums_to_one(self) -> bool:
        return self.kind in ("probabilities", "noisy_max")

    def rows(self) -> Iterator[tuple[str, ...]]:
        return iter(self.listed or product(*self.axes))

    def take_numbers(self) -> Floats:
        """Take the numbers out of the entry, as rows and columns with NaN for any that it lacks."""
        entry = self.entry
        if self.kind == "probabilities" and "log_table" in entry:
            entry["table"] = np.nan_to_num(np.exp(np.array(entry.pop("log_table"), float)))
        if _KEYS[self.kind][0] not in entry:
            entry["blank"] = True
            return np.full((self.length, len(self.columns)), np.nan)
        parts = [entry.pop(key) for key in _KEYS[self.kind]]
        if self.listed:
            parts = [np.vstack([*parts[0], parts[1]])]
        numbers = np.stack([np.array(part, float) for part in parts], axis=-1).reshape(self.length, -1)
        if self.kind == "probabilities":
            numbers[~numbers.any(axis=1)] = np.nan
        elif self.kind == "log weights":
            numbers[np.isnan(numbers)] = -np.inf
        if np.isnan(numbers).any():
            entry["gaps"] = True
        return numbers

    def put_numbers(self, numbers: Floats) -> None:
        """Make the entry whole again. A table that was blank stays so, if it is still empty."""
        entry, is_empty = self.entry, np.isnan(numbers)
        del entry["sheet"]
        for note in ("gaps", "kind"):
            entry.pop(note, None)
        if entry.pop("blank", False) and is_empty.all():
            return
        if self.sums_to_one:  # A row that is off by rounding alone keeps its digits.
            totals = numbers.sum(axis=1, keepdims=True)
            numbers = numbers / np.where(abs(totals - 1) < 1e-14, 1, totals)
        cells = np.where(
            is_empty | (numbers == -np.inf), np.array(0 if self.kind == "probabilities" else None), numbers
        )
        shape = [*map(len, self.axes)]
        if self.kind == "noisy_or":
            parts = [cells[:-1, 0].tolist(), cells[-1, 0]]
        elif self.listed:
            ends = [at for at, (one, other) in enumerate(pairwise(self.listed), 1) if one[0] != other[0]]
            parts = [[part.tolist() for part in np.split(cells, ends)[:-1]], cells[-1].tolist()]
        elif self.kind == "probabilities":
            parts = [cells.reshape(*shape, -1).tolist()]
        else:
            parts = [column.reshape(shape).tolist() for column in cells.T]
        entry.update(zip(_KEYS[self.kind], parts, strict=True))


def sheets_of(document: dict[str, Any]) -> Iterator[Sheet]:
    """A sheet for each factor and utility that has numbers. A gate of logic has none."""
    variables = declared_variables(document["variables"])
    for entry in document["factors"]:
        scope = value_of(with_lags(entry)["scope"])
        if entry.get("gate") in ("noisy_or", "noisy_max"):
            yield _gate_sheet(entry, variables, scope)
        elif "gate" not in entry:
            yield _factor_sheet(entry, variables, scope, document["kind"] != "markov")
    for entry in document.get("utilities", ()):
        name, keys = printable(value_of(entry["name"])), _keys(variables, value_of(entry["scope"]))
        yield Sheet(entry, "payoffs", name, f"Utility {name}", *keys, ["payoff"])


def _factor_sheet(
    entry: dict[str, Any], variables: Variables, scope: tuple[Name, ...], is_conditional: bool
) -> Sheet:
    is_real = bool(scope) and variables[unlagged(scope[-1])] is float
    if not (is_conditional or is_real):
        kind: Kind = entry.setdefault("kind", "log weights" if "log_table" in entry else "weights")
        names = ", ".join(map(printable, scope))
        return Sheet(entry, kind, names, f"The {kind} over ({names})", *_keys(variables, scope), [kind[:-1]])
    name, (keys, axes) = printable(scope[-1]), _keys(variables, scope[:-1])
    given = f" given {', '.join(keys)}" if keys else ""
    if is_real:
        return Sheet(
            entry, "Gaussian", name, f"The distribution of {name}{given}", keys, axes, ["mean", "sd"]
        )
    labels = [*map(printable, variables[scope[-1]])]
    return Sheet(entry, "probabilities", name, f"The probabilities of {name}{given}", keys, axes, labels)


def _gate_sheet(entry: dict[str, Any], variables: Variables, scope: tuple[Name, ...]) -> Sheet:
    name, (inputs, axes) = printable(scope[-1]), _keys(variables, scope[:-1])
    rows: list[tuple[str, ...]]
    if entry["gate"] == "noisy_or":
        keys, columns, rows = ["input"], ["probability"], [(each,) for each in [*inputs, _LEAK]]
    else:
        keys, columns = ["input", "label"], [*map(printable, value_of(entry["levels"]))]
        rows = [(each, label) for each, labels in zip(inputs, axes, strict=True) for label in labels]
        rows.append((_LEAK, ""))
    axes = [list(dict.fromkeys(column)) for column in zip(*rows, strict=True)]
    return Sheet(
        entry, entry["gate"], name, f"The effect on {name} of each input alone", keys, axes, columns, rows
    )


def _keys(variables: Variables, names: tuple[Name, ...]) -> tuple[list[str], list[list[str]]]:
    return [*map(printable, names)], [[*map(printable, variables[unlagged(name)])] for name in names]


def sheet_name(subject: str, taken: set[str]) -> str:
    """A name that spreadsheets allow, and whose lower case is not `taken`. That is then added."""
    stem = re.sub(r"[\[\]:*?/\\']|_x", "_", subject)[:_LONGEST_NAME].strip() or "table"
    names = (stem if number == 1 else f"{stem[: _LONGEST_NAME - 1]} {number}" for number in count(1))
    name = next(name for name in names if name.lower() not in taken)
    taken.add(name.lower())
    return name
