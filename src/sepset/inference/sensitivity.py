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
from sepset.model.bayesian import children_of
from sepset.model.evidence import Evidence
from sepset.model.model import (
    Model,
    decomposed_with_noise,
    gates_of,
    graph_of,
    scopes_of,
    undefined_of,
    with_tables,
)
from sepset.model.results import ResultList, Row, Tabular, entry_text
from sepset.model.tables import OnDemand, Tables, table_shape
from sepset.model.undefined import with_placeholders
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.arrays import Floats, Ints, read_only, starts_of
from sepset.runtime.errors import ModelError, listing
from sepset.runtime.memory import require_for_answer

# About this many arrays with an entry for each derivative are held at once.
_COPIES = 10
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

    def __init__(self, model: Model, probability: float, derivatives: Floats, sizes: Ints) -> None:
        self.probability = probability
        self._model, self._derivatives, self._starts = model, derivatives, starts_of(sizes)

    def top(self, k: int = 10) -> ResultList[Influence]:
        """The `k` entries with the largest derivatives, of either sign."""
        largest = np.argsort(-abs(self._derivatives), kind="stable")[: check_count(k, "k")]
        return ResultList(map(self._influence, largest.tolist()), self._headings)

    def _rows(self) -> Iterable[Row]:
        return (self._influence(at)._row() for at in range(len(self._derivatives)))

    def _influence(self, at: int) -> Influence:
        number = int(np.searchsorted(self._starts, at, side="right")) - 1
        factor, index = self._model.factors[number], at - self._starts.item(number)
        if gate := gates_of(self._model).get(number):
            states, value = gate.states_of_parameter(index), gate.parameters().flat[index]
        else:
            states = dict(enumerate(map(int, np.unravel_index(index, factor.values.shape))))
            value = factor.values.flat[index]
        entry = {factor.scope[axis]: factor.labels[axis][state] for axis, state in states.items()}
        return Influence(number, entry, float(value), float(self._derivatives[at]))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, Integral | slice):
            if not self._model.is_bayesian:
                raise ModelError(f"the factors of a Markov network go by position, not by {index!r}")
            index = graph_of(self._model).table_of(scopes_of(self._model).variables.position(index))
        return super().__getitem__(index if isinstance(index, slice) else int(index))

    def _make(self, number: int) -> Floats:
        (variables, tables), gate = scopes_of(self._model), gates_of(self._model).get(number)
        shape = gate.parameters().shape if gate else table_shape(variables, tables.scope(number))
        own = self._derivatives[self._starts[number] : self._starts[number + 1]]
        return read_only(own.reshape(shape) if len(own) else own)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __repr__(self) -> str:
        return f"<Sensitivity of {self.probability:.6g} to {len(self._derivatives):,} entries>"


def sensitivity(given: Conditioned, target: int, state: int) -> Sensitivity:
    """In a Bayesian network, and in a gate, the rest of an entry's row varies with it."""
    planner = given.planner
    whole = found = _sensitivity(given, target, state)
    if real := planner.variables.real:  # A Gaussian has no entries.
        is_kept = ~scopes_of(planner.model).tables.touching(np.isin(np.arange(len(planner.variables)), real))
        sizes = np.diff(found._starts)
        found = Sensitivity(
            planner.model, found.probability, found._derivatives[np.repeat(is_kept, sizes)], sizes * is_kept
        )
    if undefined := undefined_of(model := planner.model):
        # Raising a zero can make an undefined row arise. The derivative then changes with the placeholder.
        variables, tables = scopes_of(model)
        other = with_placeholders(variables, tables, undefined, np.random.default_rng(0).random)
        refilled = Conditioned(Planner(with_tables(model, other), planner.settings), given.evidence)
        again = _sensitivity(refilled, target, state)._derivatives
        if not np.allclose(whole._derivatives, again, rtol=1e-9, atol=1e-12 * found.probability):
            names = variables.named(children_of(tables)[list(undefined)].tolist())
            raise ModelError(
                f"some derivatives depend on rows that have no numbers, in the table of {listing(names)}; "
                "replace it with a whole table"
            )
    return found


def _sensitivity(given: Conditioned, target: int, state: int) -> Sensitivity:
    planner, model = given.planner, given.planner.model
    if planner.gates:
        return _with_gates(given, target, state)
    probability, derivatives = _derivatives(given, target, state)
    if model.is_bayesian:
        derivatives = _covaried(planner.variables, planner.tables, derivatives)
    return Sensitivity(model, probability, derivatives, planner.tables.sizes)


def _with_gates(given: Conditioned, target: int, state: int) -> Sensitivity:
    model, observed = given.planner.model, dict(given.evidence.observed)
    plain, (variables, tables, places, _) = decomposed_with_noise(
        model, given.planner.decomposition.shares_inputs
    )
    for number, gate in gates_of(model).items():
        # A child at its lowest level settles every helper, whatever the parameters are.
        if gate.is_noisy and observed.get(tables.scope(number)[-1]) == gate.outputs[0]:
            observed |= dict.fromkeys(range(len(variables))[places[number].helpers], 0)
    given.log_normalizer()  # Impossible evidence is explained in the model's own variables.
    planner = Planner(plain, given.planner.settings._replace(order=None))
    probability, derivatives = _derivatives(
        Conditioned(planner, given.evidence._replace(observed=observed)), target, state
    )
    is_conditional = np.full(len(tables.sizes), model.is_bayesian)
    is_conditional[len(model.factors) :] = True
    entries = np.repeat(is_conditional, tables.sizes)
    derivatives[entries] = _covaried(
        variables, tables.select(is_conditional).end_to_end(), derivatives[entries]
    )
    parts = np.split(derivatives, tables.value_starts[1 : len(model.factors) + 1])[:-1]
    for number, gate in gates_of(model).items():
        parts[number] = np.empty(0)
        if gate.is_noisy:
            own = derivatives[tables.value_starts[places[number].factors.start] :]
            parts[number] = gate.with_numbers(own).parameters().ravel()
    return Sensitivity(model, probability, np.concatenate(parts), np.array([*map(len, parts)]))


def _derivatives(given: Conditioned, target: int, state: int) -> tuple[float, Floats]:
    """With A the weight that has the state and B the rest, the derivative is (A'B - AB') / (A + B)^2."""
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
    derivatives, is_used = np.zeros(size), np.ones(len(tables.sizes), np.bool_)
    if planner.model.is_bayesian:
        is_used = ancestors(tables, [target, *evidence.variables()])[children_of(tables)]
    derivatives[np.repeat(is_used, tables.sizes)] = exp_difference(
        with_slopes + log_without - 2 * log_z, without_slopes + log_with - 2 * log_z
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


def _covaried(variables: Variables, tables: Tables, derivatives: Floats) -> Floats:
    """Let the rest of each entry's row vary in proportion, or evenly if it is all zeros."""
    with np.errstate(under="ignore"):
        values = np.exp(tables.log_values()) if tables.is_log.any() else tables.values
    lengths = np.repeat(variables.cardinalities[children_of(tables)], tables.sizes)
    covaried = np.zeros(len(derivatives))
    for length in np.unique(lengths[lengths > 1]).tolist():
        rows, slopes = (array[lengths == length].reshape(-1, length) for array in (values, derivatives))
        rest = _sum_of_others(rows)
        evenly = _sum_of_others(slopes) / (length - 1)
        shrinking = np.divide(_sum_of_others(rows * slopes), rest, out=evenly, where=rest > 0)
        covaried[lengths == length] = (slopes - shrinking).ravel()
    return covaried


def _sum_of_others(rows: Floats) -> Floats:
    """By running sums from both ends, since taking an entry from the total would cancel."""
    others = np.zeros(rows.shape)
    others[:, 1:] += np.cumsum(rows[:, :-1], axis=1)
    others[:, :-1] += np.cumsum(rows[:, :0:-1], axis=1)[:, ::-1]
    return others
