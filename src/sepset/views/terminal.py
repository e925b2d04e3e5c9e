"""Answers as aligned text for a terminal."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import accumulate, chain, product, repeat
from typing import TYPE_CHECKING

from sepset.inference.answers import Marginals
from sepset.inference.diagnosis import Impact
from sepset.inference.sensitivity import Influence
from sepset.model.factor import Factor
from sepset.model.printing import format_probability, printable
from sepset.model.results import Tabular, entry_text
from sepset.model.variables import Name
from sepset.runtime.arrays import whole_power_of_two
from sepset.runtime.errors import format_seconds
from sepset.runtime.memory import format_bytes

if TYPE_CHECKING:
    from sepset.inference.approximation.result import Approximation
    from sepset.inference.comparison import Ordering
    from sepset.inference.decoding.assignments import Decoding
    from sepset.inference.orders import Cost
    from sepset.inference.treewidth import Treewidth

_BAR_CELLS = 24
_EIGHTHS = " ▏▎▍▌▋▊▉"
_MOST_NAMES, _LINE_LENGTH = 200, 60


def means_table(means: Mapping[Name, Mapping[str, float]], observed: Set[Name]) -> str:
    """A row for each real variable, with its mean and its sd, and then an empty line."""
    rows = [
        [printable(name) + " *" * (name in observed), f"{own['mean']:.6g}", f"{own['sd']:.6g}"]
        for name, own in means.items()
    ]
    return align([["variable", "mean", "sd"], *rows]) + "\n\n" if rows else ""


def marginals_table(
    marginals: Marginals, observed: Set[Name], unicode: bool, more_columns: Sequence[list[str]] = ()
) -> str:
    """A row for each label, with its probability as a number and as a bar, and then any legend."""
    labels, probabilities = marginals.columns()
    headings = [""] * len(probabilities)
    for name, row in zip(marginals, accumulate(map(len, labels), initial=0), strict=False):
        headings[row] = printable(name) + " *" * (name in observed)
    table = _align_columns(
        [
            ["variable", *headings],
            ["label", *map(printable, chain.from_iterable(labels))],
            ["probability", *map(format_probability, probabilities)],
            *more_columns,
            ["", *bars(probabilities, unicode)],
        ]
    )
    legend = "* evidence\n" if any(name in marginals for name in observed) else ""
    return f"{table}\n\n{legend}"


def show_z(log_z: float) -> str:
    """Z and its logs. Z is spelled from its log, since it may be beyond the range of a double."""
    log10_z = log_z / math.log(10)
    if abs(log10_z) < 300 or log_z == -math.inf:
        z = f"{math.exp(log_z):.10g}"
    else:
        z = f"{10 ** (log10_z % 1):.6g}e{math.floor(log10_z):+d}"
    return align([["Z", z], ["log Z", format_log(log_z)], ["log10 Z", format_log(log10_z)]])


def show_estimated_z(found: "Approximation") -> str:
    """Log Z with its interval and its bounds, and what kind of answer it is."""
    if found.exact:
        return f"log Z = {format_log(found.log_z)}\nThe answer is exact."
    low, high = map(format_log, found.log_z_bounds)
    decimals = min(10, max(0, 1 - math.floor(math.log10(found.log_z_error))))
    rows = [
        ["log Z", f"{found.log_z:.{decimals}f} +/- {found.log_z_error:.{decimals}f}"],
        ["certainly", f"{low} to {high}"],
    ]
    if found.reliable:
        return f"{align(rows)}\nThese are estimates, with 95% intervals."
    return f"{align(rows)}\nThese estimates are unreliable: only the certain bounds are known."


def show_decoding(decoding: "Decoding", observed: Set[Name]) -> str:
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


def show_top(decodings: Sequence["Decoding"]) -> str:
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


def show_joint(joint: Factor, unicode: bool) -> str:
    """A row for each joint state."""
    rows = [
        [*map(printable, labels), format_probability(probability), bar(probability, unicode)]
        for labels, probability in zip(product(*joint.labels), joint.values.ravel().tolist(), strict=True)
    ]
    return align([[*map(printable, joint.scope), "probability", ""], *rows])


def show_max_marginals(tables: Mapping[Name, Factor]) -> str:
    """A row for each label."""
    rows = [
        ["" if state else printable(name), printable(label), f"{log:.6f}"]
        for name, table in tables.items()
        for state, (label, log) in enumerate(zip(table.labels[0], table.log_values.tolist(), strict=True))
    ]
    return align([["variable", "label", "best log score"], *rows])


def show_information(ranked: Mapping[Name, float], unicode: bool) -> str:
    """A row for each variable, with bars in proportion to the first."""
    most = max([*ranked.values(), 1e-12])
    rows = [[printable(name), f"{nats:.6f}", bar(nats / most, unicode)] for name, nats in ranked.items()]
    return align([["variable", "nats", ""], *rows])


def show_impacts(impacts: Sequence[Impact], now: Factor) -> str:
    """The target's posterior under all the evidence, and without each finding, with what it adds."""
    headings = [format_findings({now.scope[0]: label}) for label in now.labels[0]]
    odds = [f"log-odds of {printable(found.label)}" for found in impacts[:1]] or ["log-odds"]
    rows = [["evidence", "distance", *(f"P({heading})" for heading in headings), *odds]]
    rows.append(["all", "", *map(format_probability, now.values.tolist()), ""])
    for found in impacts:
        shares = map(format_probability, found.without.values.tolist())
        name = f"without {printable(found.variable)}"
        rows.append([name, f"{found.distance:.6f}", *shares, f"{found.log_odds:+.4f}"])
    return align(rows)


def show_sensitivity(probability: float, entries: Sequence[Influence]) -> str:
    """A row for each of the most influential entries."""
    rows = [
        [f"{found.derivative:+.6g}", f"{found.value:.6g}", str(found.factor), format_findings(found.entry)]
        for found in entries
    ]
    return (
        align([["derivative", "value", "factor", "entry"], *rows])
        + f"\n\nprobability = {format_probability(probability)}"
    )


def show_rows(result: Tabular, count: int = 0) -> str:
    """A result as a table, and a note if it is only the start of `count` rows."""
    rows = [
        [f"{cell:.6g}" if isinstance(cell, float) else printable(cell) for cell in row]
        for row in result._rows()
    ]
    note = (
        f"\n\nThese are the first {len(rows):,} of {count:,}; see more with --count."
        if count > len(rows)
        else ""
    )
    return align([[*map(printable, result._headings)], *rows]) + note


def format_findings(labels: Mapping[Name, object]) -> str:
    """Labels by name, as they would be typed."""
    return printable(entry_text(labels.items()))


def show_cost(cost: "Cost") -> str:
    """The figures of a plan, and the start of its order."""
    count = f" = {cost.operations:,}" if cost.log2_operations < 50 else ""
    verdict = "" if cost.is_feasible else "; too wide for this budget and work limit"
    return align(
        [
            ["width", str(cost.width)],
            ["operations", f"2^{cost.log2_operations:.1f}{count} multiply-adds in a forward pass"],
            ["memory", f"{format_bytes(cost.bytes)} for all marginals"],
            ["slices", f"{cost.slices:,}"],
            ["time", f"about {format_seconds(cost.seconds)}{verdict}"],
            *_name_rows("order", cost.order),
        ]
    )


def show_treewidth(found: "Treewidth") -> str:
    """The bounds, and the start of the order."""
    bounds = f"{found.upper}, proven" if found.exact else f"at least {found.lower} and at most {found.upper}"
    return align([["treewidth", bounds], *_name_rows("order", found.order)])


def show_orderings(orderings: Sequence["Ordering"]) -> str:
    """A row of figures for each method, and then the variables of its costliest cluster."""
    figures = [["method", "width", "operations", "memory", "slices", "costliest cluster"]]
    members = [["method", "variables of the costliest cluster"]]
    for method, cost, cluster, log2_states in orderings:
        states = f"{whole_power_of_two(log2_states):,}" if log2_states < 30 else f"2^{log2_states:.1f}"
        operations, memory = f"2^{cost.log2_operations:.1f}", format_bytes(cost.bytes)
        costliest = f"{states} states" if cluster else "none"
        figures.append([method, str(cost.width), operations, memory, f"{cost.slices:,}", costliest])
        members += _name_rows(method, cluster)
    return f"{align(figures)}\n\n{align(members)}"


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


def format_log(value: float) -> str:
    """A log, to twelve digits."""
    return f"{round(value, 12) + 0.0:.12g}"  # Rounding error alone should not show as -1e-16.


def bar(probability: float, unicode: bool) -> str:
    """A bar as long as a probability."""
    whole, eighths = divmod(round(probability * _BAR_CELLS * 8), 8)
    return "█" * whole + _EIGHTHS[eighths] if unicode else "#" * round(probability * _BAR_CELLS)


def bars(probabilities: Sequence[float], unicode: bool) -> list[str]:
    """Many bars, of which only a few differ."""
    steps = _BAR_CELLS * (8 if unicode else 1)
    drawn = [bar(length / steps, unicode) for length in range(steps + 1)]
    return [drawn[round(probability * steps)] for probability in probabilities]


def align(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells, in columns."""
    return _align_columns(list(zip(*rows, strict=True)))


def _align_columns(columns: Sequence[Sequence[str]]) -> str:
    padded = [*map(_padded, columns[:-1]), *columns[-1:]]
    return "\n".join(map(str.rstrip, map("".join, zip(*padded, strict=True))))


def _padded(column: Sequence[str]) -> Iterator[str]:
    if all(map(str.isascii, column)):
        return map(str.ljust, column, repeat(max(map(len, column)) + 2))
    from rich.cells import cell_len

    cells = [len(text) if text.isascii() else cell_len(text) for text in column]
    width = max(cells) + 2
    return (text + " " * (width - count) for text, count in zip(column, cells, strict=True))
