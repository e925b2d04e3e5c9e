"""How far an answer moves when each entry of the tables is varied on its own."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sepset.inference.conditioned import Conditioned
from sepset.inference.sensitivity import slopes_of
from sepset.model.entries import Entries
from sepset.model.frames import library_named
from sepset.model.intervals import is_number
from sepset.model.model import gates_of
from sepset.model.results import ResultList, Row, Tabular, entry_text
from sepset.model.tables import OnDemand
from sepset.model.variables import Label, Name
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import ModelError

# If less than this share of Z is left at one end, the evidence is impossible there.
_LEAST_SHARE = 1e-12
_ROUNDING = 1e-14


class Swing(NamedTuple):
    """An entry with its `value`, and the answer when it is lowered (`low`) and raised (`high`).

    For a decision, `threshold` is the nearest value at which the best first action changes, or else NaN.
    """

    variable: Name
    given: dict[Name, Label]
    label: Label
    value: float
    low: float
    high: float
    threshold: float = math.nan

    def _row(self) -> Row:
        return self.variable, entry_text(self.given.items()), *self[2:]


class Tornado(OnDemand[Swing], Tabular):
    """A list of `Swing`, with the widest first. `answer` is what they vary from, and `by` how much."""

    def __init__(
        self, title: str, answer: float, by: float, entries: Entries, varied: Ints, ends: Floats
    ) -> None:
        """`ends` has three rows: the value of each entry that is `varied`, and the two answers."""
        self.title, self.answer, self.by, self._entries = title, answer, by, entries
        widths = np.nan_to_num(
            np.fmax(np.fmax(ends[1], ends[2]), answer) - np.fmin(np.fmin(ends[1], ends[2]), answer)
        )
        order = np.argsort(-widths, kind="stable")
        self._varied, self._ends = varied[order], ends[:, order]

    @property
    def _headings(self) -> tuple[str, ...]:
        return Swing._fields[:-1]

    def __len__(self) -> int:
        return len(self._varied)

    def __iter__(self) -> Iterator[Swing]:
        return map(self._make, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return ResultList(found, self._headings) if isinstance(index, slice) else found

    def _make(self, number: int) -> Swing:
        *given, (variable, label) = self._entries.labels_at(self._varied.item(number)) or [(None, None)]
        return Swing(variable, dict(given), label, *self._ends[:, number].tolist())

    def _rows(self) -> Iterable[Row]:
        return zip(*self._columns(), strict=True)

    def _columns(self) -> list[Any]:
        return [*self._entries.columns(self._varied), *self._ends]

    def to_frame(self, library: str = "pandas") -> Any:
        """The swings as a data frame of "pandas", "polars" or "pyarrow", with `given` as text."""
        return library_named(library).from_columns(dict(zip(self._headings, self._columns(), strict=True)))

    def __repr__(self) -> str:
        return f"<Tornado of {self.title} = {self.answer:.6g}, over {len(self):,} entries>"


def check_share(by: Any) -> float:
    if not (is_number(by) and 0 < by <= 1):
        raise ModelError(f"the share by= must be above 0 and at most 1, such as 0.2 for 20%, and not {by!r}")
    return float(by)


def tornado(given: Conditioned, target: int, state: int, by: float) -> Tornado:
    """The weight of the label and Z are both linear in an entry, so their slopes give the ends exactly."""
    entries, probability, (slopes, z_slopes) = slopes_of(given, target, state)
    slopes[entries.values == 0] = 0  # That by a zero may be infinite.
    model, values = entries.model, entries.values
    is_conditional = np.full(len(entries), model.is_bayesian)
    for number in gates_of(model):
        is_conditional[entries.of_factor(number)] = True
    varied = np.flatnonzero(
        (values > 0) & (abs(slopes * values) > _ROUNDING * probability) & ~(is_conditional & (values >= 1))
    )
    values, most = values[varied], np.where(is_conditional[varied], 1, np.inf)
    steps = np.array([-by * values, np.minimum(by * values, most - values)])
    shares = 1 + steps * z_slopes[varied]
    moves = np.divide(
        steps * slopes[varied], shares, out=np.full(steps.shape, np.nan), where=shares > _LEAST_SHARE
    )
    variables = given.planner.own_variables
    title = f"P({variables.names[target]}={variables.labels[target].values[state]})"
    return Tornado(
        title, probability, by, entries, varied, np.vstack([values, (probability + moves).clip(0, 1)])
    )
