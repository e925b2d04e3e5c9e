"""Treewidth, and ordering methods side by side, as text and as JSON."""

from collections.abc import Sequence

from sepset.inference.comparison import Ordering
from sepset.inference.treewidth import Treewidth
from sepset.runtime.arrays import whole_power_of_two
from sepset.runtime.memory import format_bytes
from sepset.views.json_documents import cost_fields, dump
from sepset.views.terminal import align, name_rows


def show_treewidth(found: Treewidth) -> str:
    """The bounds, and the start of the order."""
    bounds = f"{found.upper}, proven" if found.exact else f"at least {found.lower} and at most {found.upper}"
    return align([["treewidth", bounds], *name_rows("order", found.order)])


def show_comparison(orderings: Sequence[Ordering]) -> str:
    """A row of figures for each method, and then the variables of its costliest cluster."""
    figures = [["method", "width", "operations", "memory", "slices", "costliest cluster"]]
    members = [["method", "variables of the costliest cluster"]]
    for method, cost, cluster, log2_states in orderings:
        states = f"{whole_power_of_two(log2_states):,}" if log2_states < 30 else f"2^{log2_states:.1f}"
        operations, memory = f"2^{cost.log2_operations:.1f}", format_bytes(cost.bytes)
        costliest = f"{states} states" if cluster else "none"
        figures.append([method, str(cost.width), operations, memory, f"{cost.slices:,}", costliest])
        members += name_rows(method, cluster)
    return f"{align(figures)}\n\n{align(members)}"


def comparison_json(orderings: Sequence[Ordering]) -> str:
    """Each method's plan as `cost_json` has it, with its costliest cluster."""
    return dump(
        methods=[
            {"method": method, **cost_fields(cost), "cluster": cluster, "log2_states": log2_states}
            for method, cost, cluster, log2_states in orderings
        ]
    )
