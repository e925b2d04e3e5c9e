"""Treewidth: the least width of any elimination order, proven or bounded."""

from dataclasses import dataclass, field

import numpy as np

from sepset.model.model import Model, outline_of
from sepset.model.variables import Name
from sepset.runtime.errors import ModelError

DEFAULT_SECONDS = 10.0


@dataclass(frozen=True)
class Treewidth:
    """What is known of a model's treewidth.

    Attributes
    ----------
    lower
        No order is narrower than this.
    upper
        The width of `order`.
    order
        The narrowest elimination order found.
    """

    lower: int
    upper: int
    order: tuple[Name, ...] = field(repr=False)

    @property
    def exact(self) -> bool:
        """Whether the bounds meet, which proves that `order` is as narrow as any."""
        return self.lower == self.upper

    def __str__(self) -> str:
        return f"treewidth {self.upper}" if self.exact else f"treewidth from {self.lower} to {self.upper}"


def treewidth(model: Model, seconds: float = DEFAULT_SECONDS) -> Treewidth:
    """Bound the treewidth of the graph that joins variables which share a factor.

    Parameters
    ----------
    model
        Any model. Its tables and its numbers of states play no part.
    seconds
        How long to search, unless the bounds meet sooner. `math.inf` waits for a proof.

    Examples
    --------
    >>> import sepset
    >>> asia = sepset.load("examples/asia.bif")
    >>> found = treewidth(asia)
    >>> found, found.exact, sepset.width(asia, found.order)
    (Treewidth(lower=2, upper=2), True, 2)
    """
    search = TreewidthSearch(model, seconds)
    search.run()
    return search.best()


class TreewidthSearch:
    """`treewidth` in two steps, for a caller who wants the bounds so far after an interrupt."""

    def __init__(self, model: Model, seconds: float) -> None:
        from sepset.planning.treewidth.bounds import (
            WidthSearch,  # Late, so that importing sepset stays quick.
        )

        self._variables, tables = outline_of(model)
        if not isinstance(seconds, int | float | np.integer | np.floating) or not seconds >= 0:
            raise ModelError(f"seconds must be a number of at least 0, not {seconds!r}")
        self._seconds = float(seconds)
        self._search = WidthSearch(tables, len(self._variables))

    def run(self) -> None:
        """Search until the bounds meet or the time is up."""
        self._search.run(self._seconds)

    def best(self) -> Treewidth:
        """The bounds so far."""
        lower, upper, order = self._search.best
        return Treewidth(lower, upper, self._variables.named(order.tolist()))
