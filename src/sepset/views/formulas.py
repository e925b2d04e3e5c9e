"""The textbook's notation: φ for factors, λ for products and τ for messages, primed if sent back."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from sepset.model.printing import joined, short
from sepset.views.outline import Outline

# About how many letters may go to the tables at hand, to those that wait, and to the variables of a sum.
_INPUT_LETTERS, _WAITING_LETTERS, _SUM_LETTERS = 300, 120, 60
RETURNED = "τ\N{PRIME}"

Item = TypeVar("Item")


class Symbol(NamedTuple):
    """A piece of a formula. `role` is "input", "product" or "result" if the step at hand is about it."""

    symbol: str
    subscript: str = ""
    arguments: str = ""
    role: str = ""

    def __str__(self) -> str:
        is_operator = self.symbol in ("Σ", "max", "argmax")
        return self.symbol + (f"[{self.subscript}]" if is_operator else self.subscript) + self.arguments


Formula = list[Symbol]
EQUALS, PROPORTIONAL = Symbol("="), Symbol("∝")


class Formulas:
    """Terms and formulas for the steps of one order. Steps and factors are shown counted from 1."""

    def __init__(self, outline: Outline, maximize: bool, has_evidence: bool) -> None:
        self._outline, self._buckets = outline, outline.buckets
        self._operator = "max" if maximize else "Σ"
        self._given = " | e" if has_evidence else ""
        self.total = Symbol("Z*" if maximize else "Z")

    def names(self, scope: list[int], most: int = 12) -> str:
        """Some variables, with commas."""
        return joined(self._outline.variables.named(scope), most)

    def _table(self, symbol: str, index: int, scope: list[int], role: str) -> Symbol:
        return Symbol(symbol, str(index + 1), f"({self.names(scope)})" if scope else "", role)

    def probability(self, scope: list[int], role: str) -> Symbol:
        """A posterior."""
        return Symbol("P", "", f"({self.names(scope)}{self._given})", role)

    def factor(self, number: int, role: str = "") -> Symbol:
        """φ."""
        return self._table("φ", number, self._outline.tables.scope(number), role)

    def product(self, index: int, role: str) -> Symbol:
        """λ."""
        return self._table("λ", index, self._buckets[index].cluster, role)

    def message(self, index: int, role: str = "") -> Symbol:
        """τ."""
        return self._table("τ", index, self._buckets[index].separator, role)

    def returned(self, index: int, role: str) -> Symbol:
        """The message that answers τ."""
        return self._table(RETURNED, index, self._buckets[index].separator, role)

    def over(self, scope: list[int], role: str = "") -> Formula:
        """The sum or maximum over some variables, if there are any."""
        most = len(_fitting(map(short, self._outline.variables.named(scope)), _SUM_LETTERS))
        return [Symbol(self._operator, self.names(scope, most), role=role)] if scope else []

    def whole(self) -> Formula:
        """Z before any step."""
        count = len(self._outline.tables.sizes)
        factors = product_of(map(self.factor, range(count)), count)
        return [self.total, EQUALS, *self._over_steps_from(0), *factors]

    def shrinking(self, index: int) -> list[Formula]:
        """Z with a step's sum pushed in as far as it will go, and Z once that sum is done."""
        waiting: list[tuple[Callable[[int], Symbol], int]] = []
        for bucket in self._buckets[index + 1 :]:
            waiting += [(self.factor, number) for number in bucket.factors]
            waiting += [(self.message, sender) for sender in bucket.senders if sender < index]
        terms = (make(number) for make, number in waiting)
        others = product_of(terms, len(waiting), _WAITING_LETTERS) if waiting else []
        start = [self.total, EQUALS, *self._over_steps_from(index + 1), *others]
        bucket = self._buckets[index]
        inputs = [self.factor(number, "input") for number in bucket.factors]
        inputs += [self.message(sender, "input") for sender in bucket.senders]
        return [
            [*start, *self.over([bucket.variable], "input"), *product_of(inputs, len(inputs))],
            [*start, self.message(index, "result")],
        ]

    def _over_steps_from(self, index: int) -> Formula:
        return self.over([bucket.variable for bucket in self._buckets[index:]])


def product_of(terms: Iterable[Symbol], count: int, letters: int = _INPUT_LETTERS) -> Formula:
    """The first few of `count` terms. The product of none is 1."""
    shown = _fitting(terms, letters) or [Symbol("1")]
    return shown + [Symbol(f"[{count - len(shown):,} more]")] * (count > len(shown))


def _fitting(items: Iterable[Item], letters: int) -> list[Item]:
    """Items until they have used up some letters."""
    shown = []
    for item in items:
        shown.append(item)
        if (letters := letters - len(str(item)) - 1) <= 0:
            break
    return shown
