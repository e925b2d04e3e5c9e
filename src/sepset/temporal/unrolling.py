"""Write out some steps of a dynamic model as an ordinary Bayesian network."""

import numpy as np

from sepset.model.factor import Factor
from sepset.model.model import Model, assemble, blanks_of, outline_of
from sepset.model.tables import runs
from sepset.model.variables import Index, Variables
from sepset.runtime.errors import ModelError
from sepset.runtime.memory import require_for_answer
from sepset.temporal.template import Template

# About what a variable and its factor take beside their entries, while they are made.
_BYTES_PER_FACTOR = 500


def unroll(template: Template, steps: int) -> Model:
    """The static variables come first, and then each step's."""
    if not steps:
        raise ModelError("steps must be at least 1")
    own, static, temporal = template.variables, sorted(template.static), template.temporal
    given, blanks = outline_of(template.network).tables, blanks_of(template.network)
    order = template.within(steps).order
    in_use = np.array([template.tables_at(step) for step in range(order + 1)])
    needed = steps * (_BYTES_PER_FACTOR * len(own) + 40 * int(given.sizes[in_use[-1]].sum()))
    require_for_answer(needed, None, f"Unrolling {steps:,} steps", "Unroll fewer.")
    repeated = own.named(temporal)
    names = Index((*own.named(static), *((name, step) for step in range(steps) for name in repeated)))
    if clashes := names.repeated():
        raise ModelError(f"the static variable {clashes[0]!r} has the name of another variable at some step")
    sources = static + temporal * steps
    variables = Variables(names, [own.labels[at] for at in sources], own.cardinalities[sources])

    times = np.append(np.zeros(len(static), np.int64), np.repeat(np.arange(steps), len(temporal)))
    numbers = in_use[np.minimum(times, order), sources]
    tables = given.take(numbers).end_to_end()
    nodes = np.array([(at, max(time, -steps)) for family in template.families for at, time in family])
    arities = np.diff(tables.scope_starts)
    members, lags = nodes[runs(given.scope_starts[numbers], arities)].T
    firsts = np.argsort(static + temporal)[members]
    later = (np.repeat(times, arities) + lags) * len(temporal) * (firsts >= len(static))
    unrolled = assemble(variables, tables._replace(scopes=firsts + later), bayesian=True)
    if blanks:
        pairs = zip(numbers.tolist(), unrolled.factors, strict=True)
        unrolled = Model.bayesian(
            variables,
            [Factor.blank(factor.scope) if number in blanks else factor for number, factor in pairs],
        )
    network, originals = template.network, zip(variables, own.named(sources), strict=True)
    known = network.comments
    comments = {name: known[original] for name, original in originals if original in known}
    return unrolled.annotate(title=network.title, comment=network.comment, comments=comments)
