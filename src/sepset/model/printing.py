"""Plain-text tables, for `print` and the Python prompt."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice, product

_MOST_ROWS = 64


def printable(value: object) -> str:
    r"""`value` as text, with control characters spelled out so that they cannot act on a terminal.

    >>> print(printable("red\x1b[31m"))
    red\x1b[31m
    """
    text = str(value)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def format_table(
    scope: Sequence[object], labels: Sequence[Sequence[object]], title: str, cells: Iterable[str]
) -> str:
    """One row for each entry of a table, up to a screenful."""
    keys = islice(product(*(axis[:_MOST_ROWS] for axis in labels)), _MOST_ROWS)
    rows = [[*map(printable, scope), printable(title)]]
    rows += [[*map(printable, key), printable(cell)] for key, cell in zip(keys, cells, strict=False)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([*map(str.ljust, row[:-1], widths), row[-1].rjust(widths[-1])]) for row in rows]
    if (hidden := math.prod(map(len, labels)) - _MOST_ROWS) > 0:
        lines.append(f"... and {hidden:,} more rows")
    return "\n".join(lines)
