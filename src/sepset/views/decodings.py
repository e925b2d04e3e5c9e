"""Best assignments, as text for a terminal and as JSON."""

import math
from collections.abc import Sequence, Set

from sepset.inference.decoding.assignments import Decoding
from sepset.model.printing import format_probability, printable
from sepset.model.variables import Name
from sepset.views.terminal import align, format_findings, format_log


def show_decoding(decoding: Decoding, observed: Set[Name]) -> str:
    """A row for each variable."""
    rows = [
        [printable(name) + " *" * (name in observed), printable(label)]
        for name, label in decoding.assignment.items()
    ]
    legend = "* evidence\n" if observed & decoding.assignment.keys() else ""
    proof = "exact" if decoding.exact else "not proven best"
    score = f"log score = {format_log(decoding.log_score)} ({decoding.method}, {proof})"
    if not decoding.exact and decoding.upper_bound < math.inf:
        score += f"\nupper bound = {format_log(decoding.upper_bound)}"
    if decoding.probability is not None:
        score += f"\nprobability = {format_probability(decoding.probability)}"
    return align([["variable", "label"], *rows]) + f"\n\n{legend}{score}"


def show_top(decodings: Sequence[Decoding]) -> str:
    """The best assignment in full, and each other by where it differs from the best."""
    rows = [["rank", "probability", "log score", "assignment"]]
    for rank, decoding in enumerate(decodings, 1):
        best = decodings[0].assignment
        changes = {
            name: label for name, label in decoding.assignment.items() if rank == 1 or label != best[name]
        }
        described = "as 1, but " * (rank > 1) + format_findings(changes)
        probability = "-" if decoding.probability is None else format_probability(decoding.probability)
        rows.append([str(rank), probability, f"{decoding.log_score:.6f}", described])
    return align(rows)


def decoding_fields(decoding: Decoding) -> dict[str, object]:
    """The assignment and how it was found, for JSON."""
    names = ("assignment", "log_score", "method", "exact", "upper_bound", "probability")
    return {name: value for name in names if (value := getattr(decoding, name)) not in (None, math.inf)}
