"""The dynamic model: a Bayesian network that repeats in time."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from sepset.engine.job import WORK_LIMIT
from sepset.inference.answers import Samples, with_drawn_values
from sepset.inference.sampling import generator
from sepset.inference.settings import Memory, check_count, check_settings
from sepset.model.annotations import Annotations, HasAnnotations
from sepset.model.editing import listed_factors, renamed_variables
from sepset.model.factor import Factor
from sepset.model.fit_report import FitReport
from sepset.model.model import Compound, Model, annotated, annotations_of, arrays_of
from sepset.model.printing import counted
from sepset.model.rows import given_labels, with_row
from sepset.model.variables import Declared, Label, Name, Variables
from sepset.runtime.memory import parse_bytes, require_for_answer
from sepset.runtime.progress import Progress
from sepset.temporal.template import Lag, Template, unlagged

# The rest is imported on use, since every command imports this module to tell what a file holds.
if TYPE_CHECKING:
    from sepset.inference.sampling import Seed
    from sepset.temporal.online import Filter
    from sepset.temporal.programs import Programs
    from sepset.temporal.track import Track


class DynamicModel(HasAnnotations, Compound):
    """A hidden Markov model or a dynamic Bayesian network. It never changes once made.

    Parameters
    ----------
    variables
        The variables of one step, as for `Model`.
    factors
        Conditional tables, each with its child last. A parent may be a `Lag`. Every variable needs a table
        with no `Lag`. At each step it uses its table with the longest lags that exist by then. A gate is
        written out, and is an ordinary table from then on.
    static
        The variables that have one value for the whole sequence.
    normalize
        As for `Model.bayesian`.

    Examples
    --------
    >>> from sepset import Lag
    >>> hmm = DynamicModel({"rain": ["yes", "no"], "umbrella": ["yes", "no"]}, [
    ...     Factor(["rain"], [0.5, 0.5]),
    ...     Factor([Lag("rain"), "rain"], [[0.7, 0.3], [0.3, 0.7]]),
    ...     Factor(["rain", "umbrella"], [[0.9, 0.1], [0.2, 0.8]]),
    ... ])
    >>> hmm.infer({"umbrella": ["yes", "yes"]}).filtered("rain").round(3)
    array([[0.818, 0.182],
           [0.883, 0.117]])
    """

    _way_to_a_model = "ask about a sequence with model.infer(evidence), or pass model.unroll(steps)"

    def __init__(
        self,
        variables: Declared,
        factors: Iterable[Factor],
        static: Iterable[Name] = (),
        normalize: bool = False,
    ) -> None:
        from sepset.temporal.programs import Programs

        self._programs = Programs(Template(Variables.declare(variables), factors, static, normalize))

    def _state(self) -> dict[str, Any]:
        return self._programs.state()

    def _restore(self, **state: Any) -> None:
        from sepset.temporal.programs import programs_for

        self._programs = programs_for(**state)

    @staticmethod
    def _released_state(attributes: dict[str, Any]) -> dict[str, Any]:
        return dict(attributes["_programs"].state())

    @property
    def variables(self) -> Mapping[Name, tuple[Label, ...]]:
        """Each variable's labels, by name."""
        return self._programs.template.variables

    @property
    def factors(self) -> Sequence[Factor]:
        """The tables, in the order given."""
        return self._programs.template.network.factors

    @property
    def static(self) -> tuple[Name, ...]:
        """The static variables, in the model's order."""
        template = self._programs.template
        return template.variables.named(sorted(template.static))

    @property
    def fit_report(self) -> FitReport | None:
        """How the fit went, if `fit` made this model."""
        return self._programs.template.network.fit_report

    def table(self, name: Name, *, step: int | None = None) -> Factor:
        """A variable's conditional table at a step, counting from 0. By default, that of all later steps."""
        return self.factors[self._tables_at(step)[self._programs.template.variables.position(name)]]

    def parents(self, name: Name, *, step: int | None = None) -> tuple[Name, ...]:
        """The parents in a variable's `table`, in the order of its axes. One at an earlier step is a `Lag`.

        >>> import sepset
        >>> hmm = sepset.load("examples/umbrella.json")
        >>> hmm.parents("rain"), hmm.parents("rain", step=0), hmm.children(Lag("rain"))
        ((Lag('rain'),), (), ('rain',))
        """
        return self.table(name, step=step).scope[:-1]

    def children(self, name: Name, *, step: int | None = None) -> tuple[Name, ...]:
        """The variables that have a variable, or a `Lag`, among their `parents`, in the model's order."""
        template = self._programs.template
        own, time = (name.name, -name.steps) if isinstance(name, Lag) else (name, 0)
        parent = template.variables.position(own), time
        families = map(template.families.__getitem__, self._tables_at(step))
        return template.variables.named([child.variable for *parents, child in families if parent in parents])

    def replace(self, factors: Factor | Iterable[Factor], normalize: bool = False) -> "DynamicModel":
        """A copy of the model in which some tables are replaced, as by `Model.replace`.

        Each replaces its child's table with the same longest lag, so one with no `Lag` is for the first step.
        If the child has no such table, the new one applies at every step from which its lags exist.
        """
        template, added = self._programs.template, listed_factors(factors)
        sources, tables = template.sources_after(added), [*self.factors, *added]
        edited = DynamicModel(self.variables, [tables[at] for at in sources], self.static, normalize)
        annotated(edited._programs.template.network, self._annotations._asdict())
        return edited

    def set(self, name: Name, given: Mapping[Name, Label] | None, values: Any) -> "DynamicModel":
        """A copy with one row changed, as by `Model.set`, in the table whose parents are `given`."""
        template = self._programs.template
        tables = [self.factors[at] for at in template.tables_of(template.variables.position(name))]
        table = next(
            (each for each in tables if {*each.scope[:-1]} == given_labels(given).keys()), self.table(name)
        )
        return self.replace(with_row(table, template.network.variables, given, values))

    def rename(
        self,
        names: Mapping[Name, Name] | None = None,
        labels: Mapping[Name, Mapping[Label, Label]] | None = None,
    ) -> "DynamicModel":
        """A copy of the model with new names or labels, as by `Model.rename`. Each `Lag` follows suit."""
        template, edited = self._programs.template, copy(self)
        old, new = template.variables, renamed_variables(template.variables, names, labels)
        all_names, all_labels = {}, {}
        for name in template.network.variables:
            at = old.position(unlagged(name))
            all_names[name] = Lag(new.names[at], name.steps) if isinstance(name, Lag) else new.names[at]
            if new.labels[at] is not old.labels[at] and not old.labels[at].is_real:
                all_labels[name] = dict(zip(old.labels[at].values, new.labels[at].values, strict=True))
        network = template.network.rename(all_names, all_labels)
        edited._restore(variables=new, network=network, static=new.named(sorted(template.static)))
        return edited

    def _tables_at(self, step: int | None) -> list[int]:
        template = self._programs.template
        return template.tables_at(template.order if step is None else check_count(step, "step"))

    def infer(
        self,
        evidence: Any = None,
        likelihoods: Mapping[Name, ArrayLike] | None = None,
        *,
        log_likelihoods: Mapping[Name, ArrayLike] | None = None,
        sequence: Any = None,
        time: Any = None,
        columns: Mapping[Any, Name] | None = None,
        ignore: Iterable[Any] = (),
        missing: Any = None,
        decimal: str | None = None,
        memory: Memory = None,
        work_limit: float = WORK_LIMIT,
        progress: Progress | None = None,
    ) -> "Track":
        """Condition the model on one sequence, or on many. This call only reads and checks its arguments.

        Parameters
        ----------
        evidence
            A frame with a row for each step, or a mapping from each observed variable to a list or array of
            its labels. None and NaN are missing. A static variable takes a column, or just one label.
        likelihoods, log_likelihoods
            For some variables, a (steps, labels) array of weights, such as densities, or of their logs.
        sequence
            The column that says which sequence each row is of: its name, or its values.
        time
            The column of numbers, dates or times that puts each sequence in order: its name, or its values.
            Without it, the steps are in the order of the rows.
        columns, ignore, missing, decimal
            As for `JunctionTree.score`.
        memory, work_limit, progress
            As for `sepset.infer`. A sequence that does not fit in memory is recomputed from checkpoints.

        Returns
        -------
        Track
            Gives the filtered and smoothed distributions, the best path and forecasts.

        Examples
        --------
        >>> import sepset
        >>> days = {"office": ["north", "north", "south"], "umbrella": ["yes", None, "no"]}
        >>> sepset.load("examples/umbrella.json").infer(days, sequence="office")
        <Track: 3 steps in 2 sequences>
        """
        from sepset.cases.matching import TableOptions
        from sepset.temporal.sequence_reading import read_sequences
        from sepset.temporal.track import Track

        programs, template = self._programs, self._programs.template
        variables, _ = arrays_of(template.network)
        settings = check_settings(variables, None, memory=memory, work_limit=work_limit, progress=progress)
        options = TableOptions(columns, ignore, missing, decimal, sequence=sequence, time=time)
        sequences = read_sequences(template, evidence, options, likelihoods, log_likelihoods)
        return Track(programs, sequences, settings)

    def filter(self, *, memory: Memory = None) -> "Filter":
        """An online `Filter` that has seen no step yet. `memory` limits one step, as for `sepset.infer`."""
        from sepset.temporal.forward_step import Belief
        from sepset.temporal.online import Filter

        arrays_of(self._programs.template.network)
        return Filter(self._programs, parse_bytes(memory), Belief.initial(self._programs.template))

    def sample(self, steps: int, seed: "Seed" = None) -> Samples:
        """Simulate one sequence. The result has a row for each step, and a column for every variable.

        Examples
        --------
        >>> import sepset
        >>> sepset.load("examples/umbrella.json").sample(365, seed=0).to_frame().shape
        (365, 2)
        """
        from sepset.temporal.simulation import simulate

        template, steps = self._programs.template, check_count(steps, "steps")
        require_for_answer(4 * steps * len(self.variables), None, f"Holding {steps:,} steps", "Draw fewer.")
        states = simulate(template.within(steps), steps, random := generator(seed))
        return with_drawn_values(template.variables, states, random, {})

    def unroll(self, steps: int) -> Model:
        """Unroll into a Bayesian network, whose variables are named (name, step) unless they are static.

        Examples
        --------
        >>> import sepset
        >>> sepset.load("examples/umbrella.json").unroll(7).parents(("rain", 6))
        (('rain', 5),)
        """
        from sepset.temporal.unrolling import unroll

        return unroll(self._programs.template, check_count(steps, "steps"))

    def _annotated(self, changes: Mapping[str, Any]) -> "DynamicModel":
        template = self._programs.template
        network = template.network.annotate(**changes)
        # The network has the lags as variables too, and they take none.
        template.variables.positions(
            [*{**network.titles, **network.comments, **network.positions}], "annotate"
        )
        return with_network(self, network)

    @property
    def _annotations(self) -> Annotations:  # type: ignore[override]
        return annotations_of(self._programs.template.network)

    def __repr__(self) -> str:
        static = f", {len(self.static):,} static" if self.static else ""
        parts = f"{counted(len(self.variables), 'variable')}, {counted(len(self.factors), 'factor')}"
        return f"<Dynamic Bayesian network: {parts}{static}>"


def programs_of(model: DynamicModel) -> "Programs":
    """What is behind a dynamic model, for the other packages."""
    return model._programs


def with_network(model: DynamicModel, network: Model) -> DynamicModel:
    """A model of the same structure, with the numbers of another `Template.network`."""
    changed, template = copy(model), copy(model._programs.template)
    template.set_network(network)
    changed._programs = type(model._programs)(template)
    return changed
