"""The derivative of one posterior probability with respect to every entry of every table."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sepset.engine.execution.driver import Answer
from sepset.engine.execution.refusals import require_runs
from sepset.engine.precision import require_precision
from sepset.engine.questions import LogGradients
from sepset.inference.conditioned import Conditioned, narrow
from sepset.inference.conflicts import impossible
from sepset.inference.planner import Planner, last_factors
from sepset.inference.settings import check_count
from sepset.inference.simplify import ancestors
from sepset.model.bayesian import children_of, row_lengths
from sepset.model.entries import Entries
from sepset.model.evidence import Evidence
from sepset.model.model import (
    Model,
    gates_of,
    graph_of,
    scopes_of,
    undefined_of,
    with_tables,
)
from sepset.model.results import ResultList, Row, Tabular, entry_text
from sepset.model.tables import OnDemand, Tables, runs, table_shape
from sepset.model.undefined import with_placeholders
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.arrays import Flags, Floats, read_only, starts_of
from sepset.runtime.errors import ModelError, listing
from sepset.runtime.memory import require_for_answer
from sepset.runtime.properties import cached_property

# About this many arrays with an entry for each derivative are held at once.
_COPIES = 10
_LARGEST_LOG = 690.0
_ROUNDING = 1e-15


class Influence(NamedTuple):
    """One entry of `model.factors[factor]`, its value, and the derivative with respect to it."""

    factor: int
    entry: dict[Name, Label]
    value: float
    derivative: float

    def _row(self) -> Row:
        return self.factor, entry_text(self.entry.items()), self.value, self.derivative


class Sensitivity(OnDemand[Floats], Tabular):
    """`sensitivity[f]` has the derivatives of `probability` with respect to `model.factors[f]`.

    They have the shape of the factor's table or, for a gate, of its `parameters`. In a Bayesian network a
    variable's name also selects its table, but an integer is always a position.

    Examples
    --------
    >>> asia().sensitivity("cancer", "yes")["smoker"].round(6)
    array([ 0.09, -0.09])
    """

    _headings = Influence._fields

    def __init__(self, model: Model, probability: float, derivatives: Floats) -> None:
        self.probability = probability
        self._model, self._derivatives = model, derivatives

    @cached_property
    def _entries(self) -> Entries:
        return Entries(self._model)

    def top(self, k: int = 10) -> ResultList[Influence]:
        """The `k` entries with the largest derivatives, of either sign."""
        largest = np.argsort(-abs(self._derivatives), kind="stable")[: check_count(k, "k")]
        return ResultList(map(self._influence, largest.tolist()), self._headings)

    def _rows(self) -> Iterable[Row]:
        return (self._influence(at)._row() for at in range(len(self._derivatives)))

    def _influence(self, at: int) -> Influence:
        entries = self._entries
        labels = dict(entries.labels_at(at))
        return Influence(entries.factor_of(at), labels, entries.values.item(at), self._derivatives.item(at))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, Integral | slice):
            if not self._model.is_bayesian:
                raise ModelError(f"the factors of a Markov network go by position, not by {index!r}")
            index = graph_of(self._model).table_of(scopes_of(self._model).variables.position(index))
        return super().__getitem__(index if isinstance(index, slice) else int(index))

    def _make(self, number: int) -> Floats:
        (variables, tables), gate = scopes_of(self._model), gates_of(self._model).get(number)
        shape = gate.parameters().shape if gate else table_shape(variables, tables.scope(number))
        own = self._derivatives[self._entries.of_factor(number)]
        return read_only(own.reshape(shape) if len(own) else own)

    def __len__(self) -> int:
        return len(self._entries.starts) - 1

    def __repr__(self) -> str:
        return f"<Sensitivity of {self.probability:.6g} to {len(self._derivatives):,} entries>"


def sensitivity(given: Conditioned, target: int, state: int) -> Sensitivity:
    """In a Bayesian network, and in a gate, the rest of an entry's row varies with it."""
    planner = given.planner
    entries, probability, (derivatives, _) = slopes_of(given, target, state)
    if undefined := undefined_of(model := planner.model):
        # Raising a zero can make an undefined row arise. The derivative then changes with the placeholder.
        variables, tables = scopes_of(model)
        other = with_placeholders(variables, tables, undefined, np.random.default_rng(0).random)
        refilled = Conditioned(Planner(with_tables(model, other), planner.settings), given.evidence)
        again = slopes_of(refilled, target, state)[2][0]
        if not np.allclose(derivatives, again, rtol=1e-9, atol=1e-12 * probability):
            names = variables.named(children_of(tables)[list(undefined)].tolist())
            raise ModelError(
                f"some derivatives depend on rows that have no numbers, in the table of {listing(names)}; "
                "replace it with a whole table"
            )
    return Sensitivity(entries.model, probability, derivatives)


def slopes_of(given: Conditioned, target: int, state: int) -> tuple[Entries, float, Floats]:
    """The entries, the probability, and two rows with the derivatives of that and of log Z by each entry."""
    model = given.planner.model
    entries = Entries(model, given.planner.decomposition.shares_inputs)
    variables, tables = scopes_of(entries.plain)
    if entries.plain is not model:
        observed = dict(given.evidence.observed)
        for number, gate in gates_of(model).items():
            # A child at its lowest level settles every helper, whatever the parameters are.
            if gate.is_noisy and observed.get(tables.scope(number)[-1]) == gate.outputs[0]:
                observed |= dict.fromkeys(range(len(variables))[entries.gate_places[number].helpers], 0)
        given.log_normalizer()  # Impossible evidence is explained in the model's own variables.
        planner = Planner(entries.plain, given.planner.settings._replace(order=None))
        given = Conditioned(planner, given.evidence._replace(observed=observed))
    probability, slopes = _derivatives(given, target, state)
    is_conditional = np.full(len(tables.sizes), model.is_bayesian)
    is_conditional[len(model.factors) :] = True
    _covary(variables, tables.end_to_end(), is_conditional, slopes)
    return entries, probability, slopes.take(entries.places, axis=1)


def _derivatives(given: Conditioned, target: int, state: int) -> tuple[float, Floats]:
    """With A the weight that has the state and B the rest, the derivative is (A'B - AB') / (A + B)^2.

    A second row has the derivatives of log Z.
    """
    planner, evidence, tables = given.planner, given.evidence, given.planner.tables
    size, memory = int(tables.sizes.sum()), planner.settings.memory
    needed = _COPIES * 8 * size
    require_for_answer(2 * needed, memory, f"The derivatives by {size:,} entries", "Raise memory=.")
    # States that zeros rule out are kept, since the derivative by such a zero need not be zero.
    job = planner.planned_job(evidence, targets=[target], drops_states=False)
    if job is None:
        raise impossible(planner, evidence)
    job = job._replace(settings=job.settings._replace(memory=memory and max(memory - needed, memory // 2)))
    require_runs(job, 2, "The derivatives")
    is_own = ~last_factors(job, len(evidence.likelihoods))
    nothing = -math.inf, np.full(job.weights.tables.sizes[is_own].sum(), -np.inf)
    others = [other for other in range(planner.variables.cardinalities[target]) if other != state]
    sides = [narrow(planner, job, Evidence({}, {target: states}, {})) for states in ([state], others)]
    (log_with, with_slopes), (log_without, without_slopes) = (
        LogGradients(is_own)(side) if side else nothing for side in sides
    )
    log_z = given.possible(Answer(float(np.logaddexp(log_with, log_without)), None)).log_weight
    require_precision(log_z)
    # The tables of a Bayesian network that the job leaves out have no effect, while their rows sum to 1.
    derivatives, is_used = np.zeros((2, size)), np.ones(len(tables.sizes), np.bool_)
    if planner.model.is_bayesian:
        is_used = ancestors(tables, [target, *evidence.variables()])[children_of(tables)]
    is_live = (with_slopes > -np.inf) | (without_slopes > -np.inf)
    with_slopes, without_slopes = with_slopes[is_live], without_slopes[is_live]
    places = np.flatnonzero(np.repeat(is_used, tables.sizes))[is_live]
    derivatives[0, places] = exp_difference(
        with_slopes + log_without - 2 * log_z, without_slopes + log_with - 2 * log_z
    )
    # Only the slope by a zero can overflow, and a zero is never varied in proportion.
    derivatives[1, places] = np.exp(
        np.minimum(np.logaddexp(with_slopes, without_slopes) - log_z, _LARGEST_LOG)
    )
    return math.exp(log_with - log_z), derivatives


def exp_difference(first: Floats, second: Floats) -> Floats:
    """exp(first) - exp(second), where either alone might overflow. Logs that agree to rounding give 0."""
    larger = np.maximum(first, second)
    with np.errstate(all="ignore"):
        magnitude = np.exp(larger + np.log(-np.expm1(-abs(first - second))))
        return np.where(
            (first == second) | (abs(first - second) < _ROUNDING * (1 + abs(larger))),
            0.0,
            np.sign(first - second) * magnitude,
        )


def _covary(variables: Variables, tables: Tables, is_conditional: Flags, slopes: Floats) -> None:
    """Change the `slopes` so that the rest of each row varies in proportion, or evenly if it is zeros."""
    if not is_conditional.any():
        return
    values, own = tables.plain_values(), tables.select(is_conditional)
    lengths = row_lengths(variables, own)
    starts = runs(tables.value_starts[is_conditional], own.sizes)[starts_of(lengths)[:-1]]
    sloping = starts_of(np.count_nonzero(slopes, axis=0))
    is_sloping = sloping[starts + lengths] > sloping[starts]
    for length in np.unique(lengths[is_sloping]).tolist():
        places = starts[is_sloping & (lengths == length)] + np.arange(length)[:, None]
        rows, own_slopes = values[places], slopes[:, places]
        rest, evenly = _sum_of_others(rows), _sum_of_others(own_slopes) / max(1, length - 1)
        shrinking = np.divide(_sum_of_others(rows * own_slopes), rest, out=evenly, where=rest > 0)
        slopes[:, places] = own_slopes - shrinking if length > 1 else 0


def _sum_of_others(rows: Floats) -> Floats:
    """Along the second last axis, by running sums from both ends, since subtracting would cancel."""
    others = np.zeros(rows.shape)
    others[..., 1:, :] += np.cumsum(rows[..., :-1, :], axis=-2)
    others[..., :-1, :] += np.cumsum(rows[..., :0:-1, :], axis=-2)[..., ::-1, :]
    return others
