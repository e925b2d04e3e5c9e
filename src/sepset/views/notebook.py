"""What a notebook shows: a picture of what is small, a table of what is not, and never a long wait."""

from base64 import b64encode
from html import escape
from itertools import islice

from sepset.decisions.network import DecisionNetwork
from sepset.decisions.policy import Policy
from sepset.decisions.strategy import Strategy
from sepset.inference.answers import Marginals
from sepset.inference.junction_tree import JunctionTree
from sepset.inference.orders import estimate
from sepset.inference.posterior import Posterior, infer
from sepset.inference.stepwise.elimination import Elimination
from sepset.inference.stepwise.messages import Messages
from sepset.model.display import Displayed
from sepset.model.factor import Factor, GateFactor
from sepset.model.gaussian import Gaussian
from sepset.model.model import Model, as_structure, scopes_of
from sepset.model.printing import joined, printable, short
from sepset.model.results import Tabular
from sepset.runtime.errors import SepsetError
from sepset.temporal.dynamic_model import DynamicModel
from sepset.views.cluster_pictures import entries
from sepset.views.graphviz import has_graphviz
from sepset.views.network_pictures import evidence_marks
from sepset.views.outline import Outline
from sepset.views.pictures import Subject, draw
from sepset.views.strategies import policy_table
from sepset.views.text_tables import (
    MOST_ROWS,
    TextTable,
    factor_table,
    marginals_table,
    results_table,
    rows_shown,
    screenful,
)

_MOST_DRAWN = 50
# Past these, a display plans nothing, or runs nothing. The first is counted over all factors' scopes.
_MOST_TO_PLAN, _MOST_LOG2_OPERATIONS = 20_000, 27
_MOST_MARGINAL_ROWS = 100


def display(subject: Displayed) -> str:
    """HTML for any of the classes that notebooks show."""
    try:
        if isinstance(subject, Factor) and not isinstance(subject, GateFactor | Gaussian):
            parts = [factor_table(subject, across=-1).html()]
        elif isinstance(subject, Gaussian):
            parts = [f"<pre>{escape(repr(subject))}</pre>"]
        elif isinstance(subject, Marginals):
            parts = [marginals_table(subject, {}, _MOST_MARGINAL_ROWS, subject.is_log).html()]
        elif isinstance(subject, Model):
            parts = [_heading(subject), _model(as_structure(subject))]
        elif isinstance(subject, Posterior):
            parts = _posterior(subject)
        elif isinstance(subject, JunctionTree | Elimination):
            parts = _steps(subject)
        elif isinstance(subject, DecisionNetwork | DynamicModel):
            is_drawn = len(subject.variables) <= _MOST_DRAWN and has_graphviz()
            parts = [_heading(subject), *([_picture(subject)] if is_drawn else [])]
        elif isinstance(subject, Strategy):
            policies = islice(subject.policy.values(), MOST_ROWS)
            parts = [_heading(subject), *(policy_table(policy).html() for policy in policies)]
        elif isinstance(subject, Policy):
            parts = [policy_table(subject).html()]
        elif isinstance(subject, Tabular):
            parts = _results(subject)
        else:
            parts = [_heading(subject)]
    except SepsetError as error:
        parts = [_heading(subject), _note(f"Nothing to show: {error}")]
    # The classes keep MathJax from reading the text between two dollar signs as TeX.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _results(result: Tabular) -> list[str]:
    if isinstance(result, list | tuple | dict):
        return [results_table(result).html()]
    if isinstance(result, Messages):  # Each takes a query.
        return [_note(f"{len(result):,} messages, each computed on demand. Call .to_frame() for all.")]
    return [_heading(result), results_table(result).html()]


def _model(model: Model) -> str:
    if _suits_a_picture(model):
        return _picture(model)
    variables = scopes_of(model).variables
    shown = screenful(len(variables))
    rows = [
        [
            short(variables.names[at]),
            "real" if variables.labels[at].is_real else joined(variables.labels[at].values, 6),
            f"{variables.cardinalities[at]:,}",
        ]
        for at in shown
    ]
    table = TextTable(["variable", "labels", "states"], rows, 2, rows_shown(shown, len(variables)))
    return table.html()


def _posterior(posterior: Posterior) -> list[str]:
    model, evidence, likelihoods = posterior.model, posterior.evidence, posterior.likelihoods
    logs = posterior.log_likelihoods
    if not _is_quick_to_plan(model) or (
        estimate(
            model, evidence, likelihoods=likelihoods, log_likelihoods=logs, order="min-fill"
        ).log2_operations
        > _MOST_LOG2_OPERATIONS
    ):
        return [_heading(posterior), _note("This may take a while, so nothing was run. Call .marginals().")]
    # The plan that was just judged quick, in place of the posterior's own, which may have any order.
    quick = infer(model, evidence, likelihoods, log_likelihoods=logs, order="min-fill")
    if _suits_a_picture(model):
        return [_heading(posterior), _picture(quick)]
    table = marginals_table(quick.marginals(), evidence_marks(quick), _MOST_MARGINAL_ROWS)
    return [_heading(posterior), table.html()]


def _steps(source: JunctionTree | Elimination) -> list[str]:
    if not _is_quick_to_plan(source.model):
        return [_heading(source), _note("This is too large to list at once. sepset.draw shows part of it.")]
    outline = Outline(source)
    if isinstance(source, JunctionTree) and _suits_a_picture(source.model):
        return [_heading(source), _picture(source)]
    by_size = sorted(range(len(outline.buckets)), key=outline.sizes.__getitem__, reverse=True)
    rows = []
    for index in sorted(by_size[:MOST_ROWS]):
        bucket = outline.buckets[index]
        inputs = [f"φ{number + 1}" for number in bucket.factors] + [f"τ{at + 1}" for at in bucket.senders]
        names = [[bucket.variable], bucket.cluster, bucket.separator]
        removes, cluster, separator = (joined(outline.variables.named(scope)) for scope in names)
        size = entries(outline.sizes[index])
        rows.append([str(index + 1), removes, joined(inputs), cluster, separator, size])
    footer = f"The {len(rows)} largest of {len(by_size):,} steps" if len(rows) < len(by_size) else ""
    header = ["step", "removes", "multiplies", "cluster", "τ over", "size"]
    return [_heading(source), TextTable(header, rows, 5, footer).html()]


def _is_quick_to_plan(model: Model) -> bool:
    variables, tables = scopes_of(model)
    return max(len(variables), len(tables.scopes)) <= _MOST_TO_PLAN


def _suits_a_picture(model: Model) -> bool:
    return 0 < len(model.variables) <= _MOST_DRAWN and _is_quick_to_plan(model) and has_graphviz()


def _picture(subject: Subject) -> str:
    """An image, since notebooks strip inline SVG from outputs that they do not trust."""
    source = "data:image/svg+xml;base64," + b64encode(draw(subject).svg().encode()).decode()
    return f'<img alt="{escape(repr(subject))}" style="max-width:100%" src="{source}">'


def _heading(subject: object) -> str:
    return f"<p><b>{escape(printable(repr(subject)[1:-1]))}</b></p>"


def _note(text: str) -> str:
    return f"<p>{escape(printable(text))}</p>"
