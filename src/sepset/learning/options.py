"""The options of fitting and learning, and their defaults."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from sepset.model.variables import Name

# Weights that add up to less than this are shares of a whole, and not numbers of cases.
SHARES_TOTAL = 1.5
PENALTY = 0.1
TOLERANCE, MAX_ITERATIONS, STARTS = 1e-6, 1000, 8
QUANTILES, MAX_TREEWIDTH, SAMPLE_SIZE = 5, 8, 1.0
STRUCTURES, SCORES = ("search", "tree", "naive", "tan", "auto"), ("bic", "bdeu")

# A position in `model.factors`, a scope, or the name of a child.
FactorName: TypeAlias = int | str | Iterable[Name]


class Options(NamedTuple):
    """The options of `fit`, whose docstring describes them."""

    fixed: Iterable[FactorName] = ()
    tied: Iterable[Iterable[FactorName]] = ()
    prior: float | str | None = None
    penalty: float | None = None
    tolerance: float = TOLERANCE
    max_iterations: int = MAX_ITERATIONS
    starts: int = STARTS
    seed: int = 0
    confidence: float | None = None
    update: bool = False
