"""An explanation as a list of scenes, which the page and the terminal both show."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sepset.model.factor import Factor
from sepset.model.printing import counted, joined, short
from sepset.model.variables import Name
from sepset.views.cluster_pictures import entries
from sepset.views.formulas import EQUALS, PROPORTIONAL, Formula, Symbol, product_of
from sepset.views.story import MOST_ENTRIES, MOST_STEPS, Story
from sepset.views.text_tables import (
    TextTable,
    factor_table,
    marginals_table,
    marked_name,
    rows_shown,
    screenful,
)

_MOST_INPUTS, _MOST_FILL_IN, _MOST_ANSWER_ROWS = 10, 6, 1000
_LARGEST_PLAIN_LOG = 700

Panel = tuple[Symbol, TextTable]
# A table is computed only if it is to be shown.
_Input = tuple[Symbol, Callable[[], Factor]]


class Scene(NamedTuple):
    """`phase` is "start", "forward", "back" or "end". In the middle two, `step` is the cluster at hand."""

    phase: str
    title: str
    text: list[str]
    formulas: list[Formula]
    panels: list[Panel]
    step: int | None = None


def scenes_of(story: Story) -> list[Scene]:
    """The model, the forward steps, the steps back, and the answer."""
    end = _end(story)  # First, so that impossible evidence is refused before any other work.
    go_back = _trace_back if story.maximize else _return
    forward = [_forward(story, index) for index in story.clusters.nodes]
    return [_start(story), *forward, *(go_back(story, index) for index in story.clusters.nodes[::-1]), end]


def _start(story: Story) -> Scene:
    outline, evidence, factors = story.outline, story.posterior.evidence, len(story.tree.model.factors)
    total = "Z* is the largest weight of any" if story.maximize else "Z is the sum of the weights of every"
    text = [
        f"{total} joint state of {counted(len(outline.buckets), 'variable')}, a weight being the product of "
        f"{counted(factors, 'factor')}. The order is {joined(story.tree.order, 20) or 'empty'}, "
        f"and has width {outline.width}."
    ]
    if observed := [name for name, mark in story.marks.items() if mark == "observed"]:
        findings = joined([f"{name}={evidence[name]}" for name in observed])
        text.append(f"Observed, and so fixed in every factor: {findings}.")
    if (own := len(story.posterior.model.factors)) < factors:
        text.append(f"From φ{own + 1} on, the factors are the evidence that leaves several states open.")
    for index in outline.largest:
        text.append(
            f"Over all clusters, the total cost is {entries(sum(outline.sizes))}. The largest cluster is "
            f"that of step {index + 1}, with {entries(outline.sizes[index])}, "
            f"over {story.notation.names(outline.buckets[index].cluster, 20)}."
        )
    if not story.clusters.is_whole:
        centre = f"those of {story.notation.names(story.around, 3)}" if story.around else "the costliest"
        text.append(
            f"Of {len(outline.buckets):,} steps, {len(story.clusters.nodes):,} are shown: "
            f"{centre}, and their neighbours in the tree."
        )
    if not story.has_numbers:
        text.append(f"Numbers are left out past {entries(MOST_ENTRIES)} or {MOST_STEPS:,} steps.")
    panels = _input_panels(story, [_factor(story, number, "") for number in range(factors)])
    if len(outline.buckets) > len(story.costliest):
        panels.insert(0, (Symbol("The costliest steps", role="product"), _cost_table(story)))
    return Scene("start", "The model", text, [story.notation.whole()], panels)


def _cost_table(story: Story) -> TextTable:
    rows = []
    for index in story.costliest:
        bucket, names = story.outline.buckets[index], story.notation.names
        size = entries(story.outline.sizes[index])
        rows.append([str(index + 1), names([bucket.variable]), str(len(bucket.cluster)), size])
    links = [
        f"#step=forward-{index + 1}" if index in story.clusters.nodes else "" for index in story.costliest
    ]
    return TextTable(["step", "removes", "variables", "size"], rows, 2, links=links)


def _forward(story: Story, index: int) -> Scene:
    notation, bucket = story.notation, story.outline.buckets[index]
    name, verb = notation.names([bucket.variable]), "maximise" if story.maximize else "sum"
    size = entries(story.outline.sizes[index])
    text = f"Multiply the tables that hold {name} into λ{index + 1}, of {size}, and {verb} {name} out."
    if bucket.receiver >= 0:
        text += f" The result τ{index + 1} goes to cluster {bucket.receiver + 1}."
    if added := [f"({notation.names(list(edge))})" for edge in story.graph.added_at(index)]:
        opening = "Fill-in joins" if story.graph.part.is_whole else "In the part that is drawn, fill-in joins"
        text += f" {opening} {', '.join(added[:_MOST_FILL_IN])}{' and more' * (len(added) > _MOST_FILL_IN)}."
    panels = _input_panels(story, _inputs(story, index))
    if story.has_numbers:
        panels += [_product_panel(story, index, "product"), _message_panel(story, index)]
    title = f"Step {index + 1}: {verb} out {name}"
    return Scene("forward", title, [text], notation.shrinking(index), panels, index)


def _return(story: Story, index: int) -> Scene:
    notation, bucket = story.notation, story.outline.buckets[index]
    joint = notation.probability(bucket.cluster, "product")
    marginal = notation.probability([bucket.variable], "result")
    belief = [joint if bucket.separator else marginal, PROPORTIONAL, notation.product(index, "input")]
    panels: list[Panel] = []
    if bucket.receiver < 0:
        text, formulas = "The root has heard from every other cluster.", [belief]
    else:
        text = (
            f"Cluster {bucket.receiver + 1} sends back the product of all that it has, except τ{index + 1}."
        )
        formula, panels = _returned_message(story, index)
        formulas = [formula, [*belief, formula[0]]]
    text += f" That gives this cluster's joint, and the marginal of {notation.names([bucket.variable])}."
    if bucket.separator:
        formulas.append([marginal, EQUALS, *notation.over(bucket.separator), joint])
    if story.has_numbers:
        panels.append(_product_panel(story, index, "input"))
        if bucket.separator:
            across = bucket.cluster.index(bucket.variable)
            panels.append((joint, factor_table(story.messages.joint(index), across)))
        panels.append((marginal, factor_table(story.posterior[story.tree.order[index]])))
    return Scene("back", f"Return to cluster {index + 1}", [text], formulas, panels, index)


def _returned_message(story: Story, index: int) -> tuple[Formula, list[Panel]]:
    notation, bucket = story.notation, story.outline.buckets[index]
    sender = story.outline.buckets[bucket.receiver]
    inputs = _inputs(story, bucket.receiver, but=index)
    if sender.receiver >= 0:
        from_above = partial(story.messages.__getitem__, (sender.receiver, bucket.receiver))
        inputs.append((notation.returned(bucket.receiver, "input"), from_above))
    returned, panels = notation.returned(index, "result"), _input_panels(story, inputs)
    if story.has_numbers:
        panels.append((returned, factor_table(story.messages[bucket.receiver, index])))
    summed = notation.over([variable for variable in sender.cluster if variable not in bucket.separator])
    return [returned, EQUALS, *summed, *product_of((term for term, _ in inputs), len(inputs))], panels


def _trace_back(story: Story, index: int) -> Scene:
    notation, bucket = story.notation, story.outline.buckets[index]
    name, product = notation.names([bucket.variable]), notation.product(index, "product")
    text = f"Look up the best {name}, as step {index + 1} recorded it"
    text += " for the labels that are chosen already." if bucket.separator else "."
    answer: Formula = []
    panels = []
    if story.has_numbers:
        states, step = story.best_states, story.steps[index]
        chosen = {at: f"{notation.names([at])}={_best_label(story, at)}" for at in bucket.separator}
        product = product._replace(arguments=f"({joined([chosen.get(at, name) for at in bucket.cluster])})")
        answer = [EQUALS, Symbol(_best_label(story, bucket.variable), role="result")]
        choice = story.choice(index)
        if tied := story.ties.get(index):
            labels = joined([choice.labels[0][state] for state in tied])
            text += f" There is a tie between the labels {labels}: each leads to a best assignment."
        row = np.ravel_multi_index([states[at] for at in chosen], np.shape(step.message)) if chosen else 0
        panels = [
            (product, factor_table(choice, marked=states[bucket.variable])),
            _message_panel(story, index, int(row)),
        ]
    formula = [Symbol(name, role="result"), EQUALS, Symbol("argmax", name), product, *answer]
    return Scene("back", f"Trace back to {name}", [text], [formula], panels, index)


def _end(story: Story) -> Scene:
    title = "The best assignment" if story.maximize else "The marginals"
    if not story.has_numbers:
        return Scene("end", title, ["This model is too large to show with its numbers."], [], [])
    text, names = [], list(story.posterior.model.variables)
    if not story.clusters.is_whole:
        shown = [*story.around, *(story.outline.buckets[index].variable for index in story.clusters.nodes)]
        names = list(dict.fromkeys(story.outline.variables.named(shown)))
        text.append(f"These are the {counted(len(names), 'variable')} whose steps are shown.")
    if story.maximize:
        log_total, table = story.posterior.decode("junction-tree").log_score, _assignment_table(story, names)
        if tied := [story.outline.buckets[index].variable for index in story.ties]:
            text.append(
                f"There is a tie at {story.notation.names(tied)}, so other assignments have the same weight, "
                "and decode may return one of those."
            )
    else:
        marginals = story.posterior.marginals()
        table = marginals_table({name: marginals[name] for name in names}, story.marks, _MOST_ANSWER_ROWS)
        log_total = story.posterior.log_z
    total = story.notation.total
    formulas = [[Symbol("log"), total, EQUALS, Symbol(f"{round(log_total, 12) + 0.0:.10g}")]]
    if abs(log_total) < _LARGEST_PLAIN_LOG:
        formulas.insert(0, [total, EQUALS, Symbol(f"{math.exp(log_total):.10g}")])
    heading = Symbol("Best labels" if story.maximize else "Posterior", role="result")
    return Scene("end", title, text, formulas, [(heading, table)])


def _assignment_table(story: Story, names: list[Name]) -> TextTable:
    labels = {name: short(label) for name, label in story.posterior.evidence.items()}
    labels |= {story.outline.variables.names[at]: _best_label(story, at) for at in story.best_states}
    rows = [[marked_name(name, story.marks), labels[name]] for name in names[:_MOST_ANSWER_ROWS]]
    return TextTable(["variable", "label"], rows, 2, rows_shown(range(len(rows)), len(names)))


def _best_label(story: Story, variable: int) -> str:
    return short(story.outline.variables.labels[variable].values[story.best_states[variable]])


def _factor(story: Story, number: int, role: str) -> _Input:
    return story.notation.factor(number, role), lambda: story.tree.model.factors[number]


def _message(story: Story, index: int) -> _Input:
    return story.notation.message(index, "input"), lambda: story.steps[index].message


def _inputs(story: Story, index: int, but: int | None = None) -> list[_Input]:
    bucket = story.outline.buckets[index]
    factors = [_factor(story, number, "input") for number in bucket.factors]
    return factors + [_message(story, sender) for sender in bucket.senders if sender != but]


def _input_panels(story: Story, inputs: list[_Input]) -> list[Panel]:
    shown = inputs[:_MOST_INPUTS] if story.has_numbers else []
    panels = [(term, factor_table(make(), across=-1)) for term, make in shown]
    if panels and (hidden := len(inputs) - len(panels)):
        panels.append((Symbol("…"), TextTable([], [], 0, counted(hidden, "more table"))))
    return panels


def _product_panel(story: Story, index: int, role: str) -> Panel:
    """With the variable across the top, each row of λ comes to one row of τ."""
    bucket = story.outline.buckets[index]
    table = factor_table(story.steps[index].product, across=bucket.cluster.index(bucket.variable))
    return story.notation.product(index, role), table


def _message_panel(story: Story, index: int, marked: int | None = None) -> Panel:
    """τ, and when maximising the best label beside each entry."""
    step = story.steps[index]
    table = factor_table(step.message, marked=marked)
    if (best := step.best) is not None:
        labels = story.outline.variables.labels[story.outline.buckets[index].variable].values
        states = best.states.ravel()[screenful(best.states.size, marked)]
        rows = [[*row, short(labels[state])] for row, state in zip(table.rows, states, strict=True)]
        table = table._replace(header=[*table.header, f"best {short(step.variable)}"], rows=rows)
    return story.notation.message(index, "result"), table
