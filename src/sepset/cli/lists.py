"""Read an argument that is a list with commas between its items."""

import csv
from collections.abc import Iterator

from sepset.runtime.errors import ModelError


def items_of(text: str) -> list[str]:
    """Split a comma-separated list, and trim its items. Quotes protect a comma."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), [])]


def lists_by_name(arguments: list[str] | None, form: str) -> Iterator[tuple[str, list[str]]]:
    """The name and the items of each argument of a `form` such as COLUMN=LABEL."""
    for argument in arguments or ():
        name, equals, listed = argument.partition("=")
        if not (equals and listed):
            raise ModelError(f"expected {form},..., not {argument!r}")
        yield name.strip(), items_of(listed)
