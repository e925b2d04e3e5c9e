"""What decoding returns: an assignment, its score, and how much is proven about it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from sepset.model.gaussian import with_components
from sepset.model.results import Row, Tabular
from sepset.model.variables import Components, Label, Name, Variables
from sepset.runtime.arrays import Ints, read_only
from sepset.runtime.properties import cached_property


@dataclass(frozen=True, eq=False)
class Decoding(Tabular):
    """An assignment of labels to variables, with its score and whether it is proven best.

    A real variable that was not measured is summed out, and has its mean given its parents' labels.

    Attributes
    ----------
    log_score
        The natural log of the assignment's unnormalised weight, likelihoods included.
    method
        How it was found.
    exact
        Whether it is proven that no assignment has a higher score.

    Examples
    --------
    >>> best = asia(dyspnoea="yes").decode()
    >>> best["bronchitis"], best.exact
    ('yes', True)
    """

    _variables: Variables | None
    _states: Ints
    log_score: float
    method: str = "junction-tree"
    exact: bool = True
    _probability: float | Callable[[float], float | None] | None = None
    _upper_bound: float = math.inf

    _headings = ("variable", "label")

    @property
    def upper_bound(self) -> float:
        """An upper bound on the log score of any assignment, except those that `top` lists earlier.

        It equals `log_score` if the result is exact."""
        return self.log_score if self.exact else max(self.log_score, self._upper_bound)

    @property
    def probability(self) -> float | None:
        """The assignment's posterior probability, from `top` and `marginal_map`.

        It needs Z, so it is None from `decode`, and on a model that is too wide to sum.
        """
        return self._probability(self.log_score) if callable(self._probability) else self._probability

    @property
    def states(self) -> Ints:
        """The position of each variable's label, in the model's order or in the shape of a grid."""
        return read_only(self._states)

    @cached_property
    def assignment(self) -> dict[Name, Label]:
        """Each variable's label, by name, observed ones included. A pixel's name is its index."""
        return dict(self._rows())

    def __getitem__(self, name: Name) -> Label:
        """One variable's label, or one pixel's."""
        if self._variables is None:
            return self._states.item(name)
        position = self._variables.position(name)
        return self._variables.labels[position].values[self._states.item(position)]

    __iter__ = None  # Python would otherwise iterate by asking for the variables 0, 1, 2...

    def _rows(self) -> Iterator[tuple[Name, Label]]:
        if self._variables is None:
            return zip(np.ndindex(self._states.shape), map(int, self._states.flat), strict=True)
        chosen = zip(self._variables.names, self._variables.labels, self._states.tolist(), strict=True)
        return ((name, labels.values[state]) for name, labels, state in chosen)

    def _given(self, measured: Mapping[int, float], log_scale: float) -> "Decoding":
        """A copy with the `measured` numbers in place of means, and `log_scale` added to its scores."""
        variables = self._variables
        assert variables is not None
        if variables.real:
            values = {at: np.full(variables.cardinalities[at], value) for at, value in measured.items()}
            variables = with_components(
                variables, {at: Components(own, 0 * own) for at, own in values.items()}
            )
        return replace(
            self,
            _variables=variables,
            log_score=self.log_score + log_scale,
            _probability=self.probability,
            _upper_bound=self._upper_bound + log_scale,
        )

    def _row(self) -> Row:
        """Its row in the frame of `top`."""
        probability = math.nan if self.probability is None else float(self.probability)
        return *(label for _, label in self._rows()), float(self.log_score), probability

    def __repr__(self) -> str:
        shown = [f"{name!r}: {label!r}" for name, label in islice(self._rows(), 20)]
        entries = ", ".join(shown + ["..."] * (self._states.size > 20))
        return f"<Decoding by {self.method}: log score {self.log_score:.6g}, {{{entries}}}>"


class SearchInterrupt(KeyboardInterrupt):
    """Ctrl-C, in a search that had found the assignment `best`."""

    def __init__(self, best: Decoding) -> None:
        super().__init__(best)
        self.best = best
