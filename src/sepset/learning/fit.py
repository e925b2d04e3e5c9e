"""Fit a model's tables to a table of cases."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from sepset.engine.job import WORK_LIMIT
from sepset.inference.settings import Limits, Memory, Order
from sepset.learning.options import MAX_ITERATIONS, STARTS, TOLERANCE, FactorName, Options
from sepset.model.fit_report import Iteration
from sepset.model.model import Model
from sepset.model.variables import Name
from sepset.runtime.errors import ModelError
from sepset.temporal.dynamic_model import DynamicModel

Fitted = TypeVar("Fitted", Model, DynamicModel)


def fit(
    model: Fitted,
    frame: Any,
    *,
    sequence: Any = None,
    time: Any = None,
    weights: Any = None,
    fixed: Iterable[FactorName] = (),
    tied: Iterable[Iterable[FactorName]] = (),
    prior: float | str | None = "auto",
    confidence: float | None = None,
    update: bool = False,
    penalty: float | None = None,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    starts: int = STARTS,
    seed: int = 0,
    progress: Callable[[Iteration], object] | None = None,
    columns: Mapping[Any, Name] | None = None,
    ignore: Iterable[Any] = (),
    missing: Any = None,
    decimal: str | None = None,
    order: Order = None,
    memory: Memory = None,
    threads: int | None = None,
    work_limit: float = WORK_LIMIT,
    executor: Any = None,
) -> Fitted:
    """Fit a model's tables to a table of cases.

    Parameters
    ----------
    model
        The structure. Its factors may be blank, and any zeros in them stay zeros.
    frame
        A pandas, Polars or PyArrow table with a case in each row. Cells may be empty, and a variable with no
        column is hidden. For a `DynamicModel` each row is a step, and a mapping of lists will do too.
    sequence, time
        For a `DynamicModel`, as for its `infer`.
    weights
        How many cases each row stands for: a column's name, or a number for each row.
    fixed
        The factors to leave as they are, each as a position in `model.factors`, a scope, or a child's name.
    tied
        Groups of factors, named likewise, that each get one table.
    prior
        For a Bayesian network, a pseudo-count to add to every entry. With "auto", each row borrows from the
        rest of its table as much as the cases support, unless `confidence` applies to that table.
    confidence
        Use a Bayesian network's tables as the prior, with this equivalent sample size for each row.
    update
        Add the cases to the counts that the model has kept from earlier fits. `prior` and `confidence` then
        apply only to tables that have no counts yet, and are refused if there are none.
    penalty
        For a Markov network, the strength of the L2 penalty on the log entries. It is 0.1 by default.
    tolerance, max_iterations
        The fit stops when its gradient is this small, or with a warning after this many iterations.
    starts, seed
        The number of random restarts, where hidden variables need them, and their random seed.
    progress
        A function to call with each iteration, such as `print`.
    columns, ignore, missing, decimal
        As for `JunctionTree.score`.
    order, memory, threads, work_limit, executor
        As for `infer`. They apply to each query that the fit makes.

    Returns
    -------
    Model or DynamicModel
        A new model of the same structure. Its `fit_report` says how the fit went.

    Examples
    --------
    >>> import pandas as pd
    >>> from sepset import Factor
    >>> coin = Model.bayesian({"Side": ["heads", "tails"]}, [Factor.blank(["Side"])])
    >>> fit(coin, pd.DataFrame({"Side": ["heads", "heads", "tails"]}), prior=1).factors[0]
    Side   value
    heads    0.6
    tails    0.4
    """
    # Imported on use, so that programs that only ask questions start no slower.
    from sepset.cases.matching import TableOptions
    from sepset.learning.fitter import Fitter

    if not (progress is None or callable(progress)):
        raise ModelError(f"progress must be a function, such as print, not {progress!r}")
    options = Options(
        fixed, tied, prior, penalty, tolerance, max_iterations, starts, seed, confidence, update
    )
    limits = Limits(memory=memory, threads=threads, work_limit=work_limit, executor=executor)
    given = TableOptions(columns, ignore, missing, decimal, weights, sequence, time)
    return cast(Fitted, Fitter(model, options, order, **limits).fit(frame, given, progress))
