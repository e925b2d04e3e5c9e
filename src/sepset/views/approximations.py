"""Estimates and their errors, as text for a terminal and as JSON."""

import math
from collections.abc import Set
from typing import Any

from sepset.inference.answers import Marginals
from sepset.inference.approximation.result import Approximation
from sepset.model.variables import Name
from sepset.views.terminal import align, format_log, marginals_table


def show_marginals(found: Approximation, marginals: Marginals, observed: Set[Name], unicode: bool) -> str:
    """A row for each label of some of the marginals, with its error, and then log Z."""
    errors = [f"{error:.2g}" for name in marginals for error in found.error(name).values]
    return marginals_table(marginals, observed, unicode, [["+/-", *errors]]) + show_z(found)


def show_z(found: Approximation) -> str:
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


def z_fields(found: Approximation) -> dict[str, Any]:
    """Log Z with its error and its bounds, for JSON."""
    names = ("exact", "reliable", "log_z", "log_z_error", "log_z_bounds")
    return {name: getattr(found, name) for name in names}
