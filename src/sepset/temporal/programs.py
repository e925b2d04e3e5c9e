"""Choose the program for each question on a dynamic model, and remember it."""

import math
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any
from weakref import WeakValueDictionary

from sepset.engine.job import Settings
from sepset.model.model import Model, arrays_of
from sepset.model.variables import Name, Variables
from sepset.runtime.errors import ImpossibleEvidenceError
from sepset.runtime.memory import RAISE_MEMORY, require
from sepset.runtime.properties import cached_property
from sepset.temporal.forward_step import ForwardStep
from sepset.temporal.passes import PassOutcome, StepEntries, run
from sepset.temporal.program_layout import Columns, ProgramLayout, ProgramWriter
from sepset.temporal.sequences import Sequences
from sepset.temporal.steps import Goal, StepQuery, plan_step
from sepset.temporal.template import Node, Template

_REMEMBERED, _ONLINE_RUNS = 64, 100
# A table, its gradient, and the source of each. Writing a program takes about as much again for a moment.
_BYTES_PER_ENTRY = 32


class Programs:
    """A template with what is worked out from it. A copy has only the template."""

    def __init__(self, template: Template) -> None:
        self.template = template
        self.layout = lru_cache(_REMEMBERED)(self._layout)
        self.forward_step = lru_cache(_REMEMBERED)(self._forward_step)

    @cached_property
    def entries(self) -> StepEntries:
        """The model's numbers."""
        return StepEntries(arrays_of(self.template.network).tables)

    def query(
        self, sequences: Sequences, task: Goal, targets: Iterable[int] = (), resumes: bool = False
    ) -> StepQuery:
        """The least that a task needs. One that `resumes` ends with the message that a `Filter` holds."""
        (observed, soft), wanted, steps = sequences.columns, tuple(targets), sequences.longest
        template = self.template if resumes else self.template.within(steps)
        seen = {variable: sequences.states[:, column] for column, variable in enumerate(observed)}
        complete = {variable for variable, states in seen.items() if states.min() >= 0}
        gappy = {variable for variable in seen.keys() - complete if seen[variable].max() >= 0}
        asked = range(len(template.variables)) if task is Goal.DECODE else wanted
        firsts, lasts = sequences.starts[:-1], sequences.starts[1:] - 1
        late = {at for at in gappy & template.static if (seen[at][firsts] < seen[at][lasts]).any()}
        # With no children, a gap sums to 1 or takes its row's largest entry, and so needs no axis either.
        childless = template.leaves if task is Goal.DECODE else gappy - template.parents - {*wanted, *late}
        known = (complete | (gappy & childless)) - set(soft)
        weighted = {*complete, *gappy, *soft} - known
        held = template.static.intersection([*soft, *late, *(() if task is Goal.DECODE else wanted)])
        used = template.ancestors(
            [*known, *weighted, *asked, *(template.parents | template.static if resumes else ())]
        )
        carried = template.whole_interface(steps) if resumes else template.carried(used, steps)
        lags = range(min(template.order, steps) + 1)
        return StepQuery(
            task,
            used,
            carried.union(map(Node, held)),
            frozenset(Node(variable, -lag) for variable in known for lag in lags),
            tuple(sorted(weighted)),
            wanted,
        )

    def run(
        self, query: StepQuery, sequences: Sequences, settings: Settings, entries: StepEntries | None = None
    ) -> PassOutcome:
        """One task over all sequences, with the model's own numbers unless others are given."""
        entries, template = entries or self.entries, self.template
        # Steps differ until every table that will apply does, and the interface has stopped growing.
        order = max([template.within(sequences.longest).order, *(1 - node.time for node in query.carried)])
        steps = range(min(order + 1, sequences.longest))
        runs = 100 ** int(math.log(len(sequences.states), 100))  # Rounded, so that plans are reused.
        layout = self.layout(query, sequences.columns, steps, runs, settings.memory)
        return run(layout, entries, sequences.rows(), settings)

    def _forward_step(self, process: int, memory: int | None, *pattern: Any) -> ForwardStep:
        """Each `process` has its own, since a fork may copy one while another thread holds its lock."""
        return ForwardStep(
            self.template, self.entries, partial(self._layout, runs=_ONLINE_RUNS, memory=memory), *pattern
        )

    def _layout(
        self, query: StepQuery, columns: Columns, numbers: range, runs: int, memory: int | None
    ) -> ProgramLayout:
        template, steps, entries = self.template, [], 0.0
        for number in reversed(numbers):  # The widest first, so that a refusal is quick.
            steps.append(plan_step(template, query, number, runs))
            entries += steps[-1].plan.work.entries
            require(
                math.ceil(_BYTES_PER_ENTRY * entries),
                memory,
                "One step of this model",
                f"Observe more variables at every step, or use fewer or shorter lags. {RAISE_MEMORY}",
            )
        return ProgramWriter(template, query, columns, steps[::-1]).layout()

    def state(self) -> dict[str, Any]:
        """The arguments of `programs_for`, for a pickle."""
        template = self.template
        static = template.variables.named(sorted(template.static))
        return {"variables": template.variables, "network": template.network, "static": static}


# By the identity of their network, so that filters which were pickled together share their plans again.
_IN_USE: WeakValueDictionary[int, Programs] = WeakValueDictionary()


def programs_for(variables: Variables, network: Model, static: tuple[Name, ...]) -> Programs:
    """The programs of the template that has this `Template.network`."""
    if (programs := _IN_USE.get(id(network))) is None:
        template = Template(variables, network.factors, static, normalize=False)
        template.set_network(network)
        programs = _IN_USE[id(network)] = Programs(template)
    return programs


def require_possible(outcome: PassOutcome, sequences: Sequences, advice: str = "") -> PassOutcome:
    """Raise `ImpossibleEvidenceError` for the first sequence that has weight zero."""
    if (failures := outcome.failures[outcome.failures >= 0]).size:
        raise impossible_at(sequences.place(int(failures[0])), advice)
    return outcome


def impossible_at(place: str, advice: str = "") -> ImpossibleEvidenceError:
    """The error for the first step at which the evidence has probability zero."""
    return ImpossibleEvidenceError(
        f"the evidence at {place} is impossible: given the steps before it, it has probability zero{advice}"
    )
