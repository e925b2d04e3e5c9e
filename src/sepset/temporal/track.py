"""A dynamic model given whole sequences of evidence."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepset.engine.job import Settings
from sepset.inference.answers import Samples
from sepset.inference.batch.scoring import probability_headings, with_means
from sepset.inference.settings import check_count, pickled_limits
from sepset.model.cells import UNOBSERVED
from sepset.model.frames import library_named
from sepset.model.means import mean_given, mean_of
from sepset.model.printing import counted
from sepset.model.results import ResultDict, Row, Tabular
from sepset.model.variables import Label, Name, Variables
from sepset.runtime.arrays import Floats, Ints, read_only
from sepset.runtime.errors import ModelError
from sepset.runtime.memory import require_for_answer
from sepset.runtime.pickles import Pickled
from sepset.runtime.properties import cached_property
from sepset.temporal.forward_step import Belief, StepEvidence
from sepset.temporal.online import Filter
from sepset.temporal.passes import PassOutcome
from sepset.temporal.program_layout import Columns
from sepset.temporal.programs import Programs, programs_for, require_possible
from sepset.temporal.sequences import Sequences
from sepset.temporal.steps import Goal
from sepset.temporal.template import Node, Template

# Sequences of up to so many steps are quicker to filter together than to resume one by one.
_SHORT = 1000


@dataclass(frozen=True, eq=False)
class Path(Tabular):
    """The most probable states of all variables at all steps.

    Attributes
    ----------
    log_score
        The natural log of the joint probability of the path and the evidence, likelihoods included. A
        real variable's gap is summed out, and has its mean given its parents on the path.
    """

    _variables: Variables
    _temporal: int
    _states: Ints
    log_score: float
    _values: Mapping[int, Floats] | None = None

    @property
    def states(self) -> Ints:
        """A (steps, variables that are not static) array of the positions of labels, in the model's order."""
        return read_only(self._states[:, : self._temporal])

    def __getitem__(self, name: Name) -> list[Label]:
        """A variable's label at each step. A static one has the same throughout its sequence."""
        column = self._variables.position(name)
        if self._values and column in self._values:
            return list(self._values[column].tolist())
        return list(map(self._variables.labels[column].values.__getitem__, self._states[:, column].tolist()))

    __iter__ = None  # Python would otherwise iterate by asking for the names 0, 1, 2...

    def to_frame(self, library: str = "pandas") -> Any:
        """The labels, in a data frame of "pandas", "polars" or "pyarrow", with the static variables last."""
        return Samples(self._variables, self._states.astype(np.int32), self._values).to_frame(library)

    @property
    def _headings(self) -> Sequence[Name]:
        return self._variables.names

    def _rows(self) -> Iterable[Row]:
        return zip(*map(self.__getitem__, self._variables), strict=True)

    def __repr__(self) -> str:
        return f"<Path of {len(self._states):,} steps: log score {self.log_score:.6g}>"


class Track(Pickled):
    """A dynamic model conditioned on one or more sequences. `DynamicModel.infer` makes one.

    Arrays have a row for each step, in the order that the rows were given in.

    Examples
    --------
    >>> import sepset
    >>> track = sepset.load("examples/umbrella.json").infer({"umbrella": ["yes", None, "yes", "no"]})
    >>> track.smoothed("rain")[:, 0].round(2)
    array([0.84, 0.7 , 0.74, 0.18])
    >>> track.decode()["rain"]
    ['yes', 'yes', 'yes', 'no']
    >>> track.forecast("rain", 2).shape
    (2, 2)
    """

    def __init__(self, programs: Programs, sequences: Sequences, settings: Settings) -> None:
        self._programs, self._sequences, self._settings = programs, sequences, settings
        self._variables = programs.template.variables

    def _state(self) -> dict[str, Any]:
        return self._released_state(vars(self))

    @staticmethod
    def _released_state(attributes: dict[str, Any]) -> dict[str, Any]:
        sequences = attributes["_sequences"]
        return {
            "model": attributes["_programs"].state(),
            "sequences": sequences._asdict() | {"columns": tuple(sequences.columns)},
            "limits": pickled_limits(attributes["_settings"]),
        }

    def _restore(self, **state: Any) -> None:
        sequences = Sequences(**state["sequences"])._replace(columns=Columns(*state["sequences"]["columns"]))
        Track.__init__(self, programs_for(**state["model"]), sequences, Settings(None, **state["limits"]))

    @property
    def log_evidence(self) -> float:
        """The natural log of the probability of all the evidence, which is -inf if it is impossible."""
        return math.fsum(self._log_weights)

    @property
    def sequence_log_evidence(self) -> ResultDict[Any]:
        """Each sequence's log-likelihood by id, in order of appearance. With no ids, the key is None."""
        pairs = zip(self._sequences.ids or [None], self._log_weights, strict=True)
        return ResultDict(pairs, ("sequence", "log_evidence"))

    def filtered(self, name: Name) -> Floats:
        """A variable's distribution at each step, given the evidence up to that step: (steps, labels)."""
        return self._marginals(Goal.FILTER, [self._variables.discrete(self._variables.position(name))])

    def smoothed(self, name: Name) -> Floats:
        """A variable's distribution at each step, given its whole sequence: (steps, labels)."""
        return self._marginals(Goal.SMOOTH, [self._variables.discrete(self._variables.position(name))])

    def mean(self, name: Name, *, filtered: bool = False) -> Floats:
        """A variable's mean at each step, as for `Posterior.mean`. `filtered` is as for `to_frame`."""
        variable = self._variables.position(name)
        found = self._marginals(Goal.FILTER if filtered else Goal.SMOOTH, [variable])
        return mean_given(name, self._variables.labels[variable], found, self._values.get(variable))

    @cached_property
    def _values(self) -> dict[int, Floats]:
        return {at: self._sequences.as_given(own) for at, own in self._sequences.values.items()}

    def to_frame(self, targets: Name = (), library: str = "pandas", *, filtered: bool = False) -> Any:
        """Some variables' distributions from one pass, with a row for each step and a column for each label.

        If the sequences have ids, the first two columns are `sequence` and `step`.

        Parameters
        ----------
        targets
            A name, or a list of names. By default, each variable that has no column of labels.
        library
            "pandas", "polars" or "pyarrow".
        filtered
            Whether to use only the evidence up to each step, and not the whole sequence.

        Examples
        --------
        >>> import sepset
        >>> sepset.load("examples/umbrella.json").infer({"umbrella": ["yes"]}).to_frame(["rain"]).round(3)
           P(rain=yes)  P(rain=no)
        0        0.818       0.182
        """
        variables, sequences, maker = self._variables, self._sequences, library_named(library)
        wanted = variables.positions([targets] if targets in variables else targets, "the list of targets")
        wanted = wanted or default_targets(variables, [*sequences.columns.states, *sequences.values])
        columns: dict[str, Any] = {}
        if sequences.ids is not None:
            numbers = np.repeat(np.arange(len(sequences.ids)), np.diff(sequences.starts))
            columns["sequence"] = sequences.ids, sequences.as_given(numbers)
            columns["step"] = sequences.as_given(sequences.steps_of(np.arange(len(self))))
        found = self._marginals(Goal.FILTER if filtered else Goal.SMOOTH, wanted)
        return maker.from_columns(columns | probability_columns(variables, wanted, found, self._values))

    def decode(self) -> Path:
        """The best path, as the Viterbi algorithm finds it. It includes the missing observations."""
        template = self._programs.template
        columns = [*template.temporal, *sorted(template.static)]
        outcome = best_paths(self._programs, self._sequences, self._settings, columns)
        require_possible(outcome, self._sequences)
        states, score = self._sequences.as_given(outcome.path), math.fsum(outcome.log_weights)
        values = {
            column: values_on_path(self._variables, at, states[:, column], self._values)
            for column, at in enumerate(columns)
            if self._variables.labels[at].is_real
        }
        return Path(self._variables.select(columns), len(template.temporal), states, score, values)

    def forecast(self, name: Name, steps: int) -> Floats:
        """A variable's distribution at each of some steps after the last: (steps, labels).

        If the sequences have ids, there is such an array for each: (sequences, steps, labels). A real
        variable has its mean in place of the last axis.
        """
        template, sequences = self._programs.template, self._sequences
        variable = self._variables.position(name)
        count, steps = len(sequences.starts) - 1, check_count(steps, "steps")
        needed = 8 * count * steps * self._variables.cardinalities.item(variable)
        require_for_answer(needed, None, f"A forecast of {steps:,} steps", "Ask for fewer.")
        # With gaps at the end, an observed parent would count as hidden at every step.
        has_observed_parent = (template.parents - template.static).intersection(sequences.columns.states)
        if has_observed_parent or len(self) > _SHORT * count:
            forecasts = np.array([self._resumed(number).forecast(name, steps) for number in range(count)])
        else:
            longer = sequences.extended(steps, template.static)
            outcome = marginals(self._programs, longer, self._settings, Goal.FILTER, [variable])
            forecasts = require_possible(outcome, longer).marginals[
                longer.starts[1:, None] + np.arange(-steps, 0)
            ]
            if (labels := self._variables.labels[variable]).is_real:
                forecasts = mean_of(name, labels, forecasts)
        return forecasts[0] if sequences.ids is None else forecasts

    def filter(self, sequence: Any = None) -> Filter:
        """An online filter that goes on from the last step. Of several sequences, name one by its id."""
        ids = self._sequences.ids or (None,)
        if sequence not in ids and (sequence is not None or len(ids) > 1):
            raise ModelError(f"sequence must be the id of one of the sequences, not {sequence!r}")
        return self._resumed(0 if sequence is None else ids.index(sequence))

    def __len__(self) -> int:
        return len(self._sequences.states)

    def __repr__(self) -> str:
        count = len(self._sequences.starts) - 1
        sequences = f" in {count:,} sequences" if count > 1 else ""
        return f"<Track: {counted(len(self), 'step')}{sequences}>"

    @cached_property
    def _log_weights(self) -> list[float]:
        sequences = self._sequences.on_carriers(self._programs.template)
        query = self._programs.query(sequences, Goal.TOTAL)
        return list(self._programs.run(query, sequences, self._settings).log_weights.tolist())

    def _marginals(self, task: Goal, targets: list[int]) -> Floats:
        outcome = marginals(self._programs, self._sequences, self._settings, task, targets)
        require_possible(outcome, self._sequences)
        vars(self).setdefault("_log_weights", outcome.log_weights.tolist())
        return self._sequences.as_given(outcome.marginals)

    def _resumed(self, number: int) -> Filter:
        """All steps but the last are run at once. The filter takes the last, to answer questions on it."""
        programs, template, whole = self._programs, self._programs.template, self._sequences.only(number)
        (observed, soft), steps, belief = whole.columns, len(whole.states) - 1, Belief.initial(template)
        window = np.full((min(template.order, steps + 1) + 1, len(self._variables)), UNOBSERVED)
        window[-len(whole.states) :, list(observed)] = whole.states[-len(window) :]
        if steps:
            past = whole._replace(starts=np.array([0, steps]), states=whole.states[:-1], logs=whole.logs[:-1])
            query = programs.query(past, Goal.TOTAL, resumes=True)
            outcome = require_possible(programs.run(query, past, self._settings), past)
            recent, known = tuple(window[:-1].ravel().tolist()), template.aged(query.known & query.carried)
            belief = Belief(
                steps, (outcome.log_weights.item(), 0.0), outcome.message, outcome.in_logs, recent, known
            )
        seen = frozenset(np.flatnonzero(window[-1] != UNOBSERVED).tolist())
        evidence = StepEvidence(
            tuple(window[-1].tolist()),
            seen,
            soft,
            whole.logs[-1].copy(),
            {at: own.item(-1) for at, own in whole.values.items()},
        )
        return Filter(programs, self._settings.memory, belief, evidence, whole.place(steps))


def default_targets(variables: Variables, observed: Collection[int]) -> list[int]:
    """The variables that are not observed, or all of them if there is no such variable."""
    every = range(len(variables))
    return [at for at in every if at not in observed] or list(every)


def probability_columns(
    variables: Variables, targets: list[int], found: Floats, values: Mapping[int, Floats]
) -> dict[str, Floats]:
    """The marginals of some variables, which lie side by side, by the heading of each label's column."""
    columns = with_means(variables, targets, found, values).T
    return dict(zip(probability_headings(variables, targets), columns, strict=True))


def values_on_path(variables: Variables, variable: int, states: Ints, values: Mapping[int, Floats]) -> Floats:
    """A real variable's measurements, with its component's mean in each gap."""
    means = variables.components(variable).means[states]
    return np.where(np.isnan(values[variable]), means, values[variable]) if variable in values else means


def marginals(
    programs: Programs, sequences: Sequences, settings: Settings, task: Goal, targets: list[int]
) -> PassOutcome:
    """The filtered or smoothed marginals of some variables, side by side."""
    sequences = sequences.as_seen() if task is Goal.FILTER else sequences
    sequences = sequences.on_carriers(programs.template, targets)
    query = programs.query(sequences, task, targets)
    outcome, column = programs.run(query, sequences, settings), 0
    for target in targets:
        extent = programs.template.variables.cardinalities.item(target)
        if Node(target) in query.known:
            states = sequences.states_of(target)
            outcome.marginals[:, column : column + extent] = states[:, None] == np.arange(extent)
        column += extent
    return outcome


def best_paths(
    programs: Programs, sequences: Sequences, settings: Settings, targets: list[int]
) -> PassOutcome:
    """Some variables' states on the best path of all the variables."""
    template, starts = programs.template, sequences.starts
    seen_leaves = template.leaves.intersection(targets, sequences.columns.states)
    gappy = [leaf for leaf in seen_leaves if sequences.states_of(leaf).min() < 0]
    families = [template.families[number] for leaf in gappy for number in template.tables_of(leaf)]
    needed = dict.fromkeys([*targets, *(node.variable for family in families for node in family)])
    query = programs.query(sequences, Goal.DECODE, needed)
    outcome = programs.run(query, sequences, settings)
    path = dict(zip(needed, outcome.path.T, strict=True))
    for variable, states in path.items():
        if Node(variable) in query.known:
            states[:] = sequences.states_of(variable)
        elif variable in template.static:
            states[:] = np.repeat(states[starts[:-1]], np.diff(starts))
    for leaf in gappy:
        _fill_gaps(template, sequences, path, leaf)
    return outcome._replace(path=outcome.path[:, : len(targets)])


def _fill_gaps(template: Template, sequences: Sequences, path: dict[int, Ints], leaf: int) -> None:
    """Give a variable with no children its likeliest state, given its parents on the path."""
    for number in reversed(template.tables_of(leaf)):
        rows = np.flatnonzero(path[leaf] < 0)
        rows = rows[sequences.steps_of(rows) >= template.orders[number]]
        parents = tuple(path[variable][rows + time] for variable, time in template.families[number][:-1])
        path[leaf][rows] = template.network.factors[number].log_values.argmax(axis=-1)[parents]
