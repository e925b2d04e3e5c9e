"""Treewidth, and ordering methods side by side, as text and as JSON."""

import json
from collections.abc import Sequence

from sepset.inference.comparison import Ordering
from sepset.inference.treewidth import Treewidth
from sepset.model.printing import printable
from sepset.model.variables import Name
from sepset.runtime.arrays import whole_power_of_two
from sepset.runtime.memory import format_bytes
from sepset.views.documents import cost_json, dump
from sepset.views.terminal import _align

_MOST_NAMES, _LINE_LENGTH = 200, 60


def show_treewidth(found: Treewidth) -> str:
    """The bounds, and the start of the order."""
    bounds = f"{found.upper}, proven" if found.exact else f"at least {found.lower} and at most {found.upper}"
    return _align([["treewidth", bounds], *_name_rows("order", found.order)])


def treewidth_json(found: Treewidth) -> str:
    """The bounds, and the whole order."""
    return dump(lower=found.lower, upper=found.upper, exact=found.exact, order=found.order)


def show_comparison(orderings: Sequence[Ordering]) -> str:
    """A row of figures for each method, and then the variables of its costliest cluster."""
    figures = [["method", "width", "operations", "memory", "costliest cluster"]]
    members = [["method", "variables of the costliest cluster"]]
    for method, cost, cluster, log2_states in orderings:
        states = f"{whole_power_of_two(log2_states):,}" if log2_states < 30 else f"2^{log2_states:.1f}"
        operations, memory = f"2^{cost.log2_operations:.1f}", format_bytes(cost.bytes)
        figures.append(
            [method, str(cost.width), operations, memory, f"{states} states" if cluster else "none"]
        )
        members += _name_rows(method, cluster)
    return f"{_align(figures)}\n\n{_align(members)}"


def comparison_json(orderings: Sequence[Ordering]) -> str:
    """Each method's plan as `cost_json` has it, with its costliest cluster."""
    return dump(
        methods=[
            {"method": method, **json.loads(cost_json(cost)), "cluster": cluster, "log2_states": log2_states}
            for method, cost, cluster, log2_states in orderings
        ]
    )


def _name_rows(heading: str, names: Sequence[Name]) -> list[list[str]]:
    """The first of some names under a heading. Lines break between names, never within one."""
    words = [f"{printable(name)}," for name in names[:_MOST_NAMES]]
    words += [f"and {len(names) - _MOST_NAMES:,} more,"] * (len(names) > _MOST_NAMES)
    rows = [[heading, ""]]
    for word in words:
        if rows[-1][1] and len(rows[-1][1] + word) > _LINE_LENGTH:
            rows.append(["", ""])
        rows[-1][1] += f"{word} "
    rows[-1][1] = rows[-1][1].removesuffix(", ")
    return rows
