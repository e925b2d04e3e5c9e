"""Names, numbers and tables as plain text, for `print` and for every view."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice, product

_MOST_ROWS = 64
_MOST_LETTERS = 48


def printable(value: object) -> str:
    r"""`value` as text, with control characters spelled out so that they cannot act on a terminal.

    >>> print(printable("red\x1b[31m"))
    red\x1b[31m
    """
    text = str(value)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def short(value: object) -> str:
    """As `printable`, but a blank name gets quotes, and a long one loses its middle, since ends differ more.

    >>> short(""), short("left" + "-" * 60 + "right")
    ("''", 'left--------------------…------------------right')
    """
    text, half = printable(value), _MOST_LETTERS // 2
    if not text.strip():
        text = repr(text)
    return text if len(text) <= _MOST_LETTERS else f"{text[:half]}…{text[1 - half :]}"


def joined(names: Sequence[object], most: int = 12) -> str:
    """The first few names.

    >>> joined("ABCDE", most=2)
    'A, B and 3 more'
    """
    shown = ", ".join(map(short, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A number of things, which may be far beyond the range of a double.

    >>> counted(1, "state"), counted(4096, "state"), counted(2**5000, "entry", "entries")
    ('1 state', '4,096 states', '2^5000.0 entries')
    """
    number = f"{count:,}" if count < 10**12 else f"2^{math.log2(count):.1f}"
    return f"{number} {noun if count == 1 else plural or noun + 's'}"


def format_probability(value: float, places: int = 6) -> str:
    """Never a plain 0 or 1 for what is merely close to it.

    >>> format_probability(1e-9), format_probability(0.9999, places=3)
    ('1.00e-09', '>0.999')
    """
    text = f"{value:.{places}f}"
    if 0 < value < max(5e-5, 10.0**-places):
        return f"{value:.2e}"
    return ">0." + "9" * places if text.startswith("1") and value < 1 - 1e-15 else text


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


def format_mean(mean: float, sd: float, digits: int = 6) -> str:
    """A mean with its standard deviation, or alone if it has none."""
    return f"{mean:.{digits}g} ± {sd:.{digits}g}" if sd else f"{mean:.{digits}g}"
