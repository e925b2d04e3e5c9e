"""Learn a Bayesian network from a raw table: its variables, its edges and its tables."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sepset.cases.observations import observations_in
from sepset.cases.reading import Reading
from sepset.engine.job import WORK_LIMIT
from sepset.inference.settings import Limits, Memory
from sepset.learning.columns import Binning
from sepset.learning.fitter import Fitter, require_room_to_fit
from sepset.learning.options import Options
from sepset.learning.panels import Panel
from sepset.learning.raw_table import LearnOptions, read_raw_table
from sepset.learning.structures import Edges, Structure
from sepset.model.factor import Factor
from sepset.model.model import Model
from sepset.model.variables import Name
from sepset.runtime.memory import parse_bytes
from sepset.temporal.dynamic_model import DynamicModel


def learn(
    frame: Any,
    structure: str | Edges = "search",
    target: Name = None,
    *,
    sequence: Any = None,
    time: Any = None,
    bins: int | None = None,
    cuts: Mapping[Name, Binning] | None = None,
    categorical: Iterable[Name] = (),
    labels: Mapping[Name, Iterable[Any]] | None = None,
    ignore: Iterable[Name] = (),
    missing: Any = None,
    decimal: str | None = None,
    weights: Any = None,
    score: str | None = None,
    equivalent_sample_size: float | None = None,
    max_treewidth: int | None = None,
    max_parents: int | None = None,
    required: Edges | None = None,
    forbidden: Edges | None = None,
    tiers: Iterable[Iterable[Name]] | None = None,
    prior: float | str | None = "auto",
    memory: Memory = None,
    threads: int | None = None,
    work_limit: float = WORK_LIMIT,
) -> Any:
    """Learn a Bayesian network from a raw table: its variables, its edges and its tables.

    Arrows do not imply causation. Columns of ids, dates or free text are dropped. The logger "sepset.cases"
    reports how each column is treated, with a warning if it is dropped.

    Parameters
    ----------
    frame
        A pandas, Polars or PyArrow table with a case in each row. Cells may be empty.
    structure
        "search" for a search over orders, "tree" for the Chow-Liu tree, "naive" for naive Bayes, "tan" for
        tree-augmented naive Bayes, "auto" for whichever predicts the target best in held-out cases, or a list
        of (parent, child).
    target
        The column to predict. Numeric columns are discretised to predict it, or without one into 5 quantiles.
    sequence, time
        As for `DynamicModel.infer`. With either, each row is a step, and a parent may be a `Lag` of one step.
    bins
        Discretise numeric columns into this many quantiles, with or without a target.
    cuts
        For some columns, the edges between their intervals, or `Intervals`, or a number of quantiles.
    categorical, labels, ignore
        Columns whose cells are labels whatever they look like, the labels of some columns in order, and
        columns to leave out.
    missing, decimal, weights, prior
        As for `fit`.
    score, equivalent_sample_size
        What the search maximises: "bic" by default, or "bdeu" with a prior of this many cases, by default 1.
    max_treewidth, max_parents
        The search keeps the treewidth within the first, which is 8 by default, and each variable's parents
        within the second.
    required, forbidden
        Lists of (parent, child) that the search must and must not have.
    tiers
        Lists of columns, earliest first. No edge leads to an earlier tier. A column in none is free.
    memory, threads, work_limit
        As for `fit`.

    Returns
    -------
    Model or DynamicModel
        The fitted network, which reads the same raw table.

    Examples
    --------
    >>> import pandas as pd
    >>> days = pd.DataFrame({"sky": ["grey", "blue"] * 20, "rain": [7.5, 0.0] * 20})
    >>> learn(days, "naive", target="sky", prior=1).table("rain").values.round(2)
    array([[0.95, 0.05],
           [0.05, 0.95]])
    """
    arguments = locals()
    options = LearnOptions(*map(arguments.__getitem__, LearnOptions._fields))
    return learn_from(*read_raw_table(frame, options), options)


def learn_from(reading: Reading, wanted: Structure, options: LearnOptions) -> Model | DynamicModel:
    """Find the edges and fit the tables, once the columns are chosen."""
    prior, memory = options.prior, options.memory
    limits = Limits(memory=memory, threads=options.threads, work_limit=options.work_limit)
    random = np.random.default_rng(0)
    if wanted.is_dynamic:
        panel = Panel(reading, wanted.given_parents)
        fitter = Fitter(panel.blank_model(wanted, random), Options(prior=prior), None, **limits)
        return fitter.fit_sequences(panel.sequences, None)
    variables, (cases, rows, _) = reading.schema.variables, observations_in(reading)
    parents = wanted.parents(variables, cases, random)
    # Even a blank table takes its room in a model, so the budget comes first.
    sizes = (math.prod(variables.cardinalities[[*own, child]].tolist()) for child, own in enumerate(parents))
    require_room_to_fit(sum(sizes), "counting", parse_bytes(memory))
    blanks = [Factor.blank(variables.named([*own, child])) for child, own in enumerate(parents)]
    fitter = Fitter(Model.bayesian(variables, blanks), Options(prior=prior), None, **limits)
    return fitter.fit_observations(reading, cases, rows, {}, None)
