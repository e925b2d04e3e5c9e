"""Write out some steps of a dynamic model as an ordinary Bayesian network."""

from sepset.model.factor import Factor
from sepset.model.model import Model
from sepset.model.tables import labelled
from sepset.model.variables import Index, Variables
from sepset.runtime.errors import ModelError
from sepset.runtime.memory import require_for_answer
from sepset.temporal.steps import entries_of
from sepset.temporal.template import Node, Template

# About what a variable and its factor take as Python objects, while they are made.
_BYTES_PER_FACTOR = 1000


def unroll(template: Template, steps: int) -> Model:
    """The static variables come first, and then each step's."""
    if not steps:
        raise ModelError("steps must be at least 1")
    own, factors, static = template.variables, list(template.network.factors), template.static
    tables = [template.tables_at(step) for step in range(template.order + 1)]
    entries = sum(entries_of(template, template.families[number]) for number in tables[-1])
    needed = steps * (_BYTES_PER_FACTOR * len(own) + 24 * entries)
    require_for_answer(needed, None, f"Unrolling {steps:,} steps", "Unroll fewer.")
    nodes = [
        *map(Node, sorted(static)),
        *(Node(at, step) for step in range(steps) for at in template.temporal),
    ]
    names = Index(tuple(own.names[at] if at in static else (own.names[at], step) for at, step in nodes))
    if repeated := names.repeated():
        raise ModelError(f"the static variable {repeated[0]!r} has the name of another variable at some step")
    sources, position = [node.variable for node in nodes], {node: at for at, node in enumerate(nodes)}
    variables = Variables(names, [own.labels[at] for at in sources], own.cardinalities[sources])

    def table(child: int, step: int) -> Factor:
        factor = factors[number := tables[min(step, template.order)][child]]
        scope = [
            position[Node(at, 0 if at in static else step + time)] for at, time in template.families[number]
        ]
        if factor.is_blank:
            return Factor.blank(variables.named(scope))
        return labelled(
            variables, scope, factor.log_values if factor.is_log else factor.values, factor.is_log
        )

    network, named = template.network, dict(zip(variables, own.named(sources), strict=True))
    comments = {
        name: network.comments[source] for name, source in named.items() if source in network.comments
    }
    unrolled = Model.bayesian(variables, [table(*node) for node in nodes])
    return unrolled.annotate(title=network.title, comment=network.comment, comments=comments)
