"""Find a table's decimal mark, from all the cells of its columns of numbers."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sepset.cases.table import POINT_MAY_BE_THOUSANDS, Table
from sepset.model.notation import Notation


def _pattern_proving(mark: str, other: str) -> str:
    """The pattern of the numbers that are readable only if `mark` is the decimal mark."""
    return (
        f"(?:0[0-9]*|[0-9]{{4,}}|[0-9]+(?:[{other}' \xa0\u202f][0-9]{{3}})+)?[{mark}][0-9]+"
        f"|[0-9]+[{mark}](?:[0-9]{{1,2}}|[0-9]{{4,}}|[0-9]+e[+-]?[0-9]+)"
        f"|[0-9]+(?:[{other}][0-9]{{3}}){{2,}}"
    )


_SIGN = "\\s*[-+\N{MINUS SIGN}]?"
_CLUES = {
    ".": rf"{_SIGN}(?:{_pattern_proving('.', ',')})\s*",
    ",": rf"{_SIGN}(?:{_pattern_proving(',', '.')})\s*",
    "grouping point": rf"{_SIGN}[0-9]+\.[0-9]{{3}}[.,][0-9.,]+\s*",
    "integer": rf"{_SIGN}[0-9]+\s*",
    "ambiguous point": POINT_MAY_BE_THOUSANDS,
    "ambiguous zero": rf"{_SIGN}[1-9][0-9]{{0,2}}\.[0-9]{{2}}0\s*",
}


class Decimals(NamedTuple):
    """A notation with its marks, and the columns of text that hold only `integers`.

    `is_evident` is False if some cell such as 61.000 is in thousands, but between commas would be a decimal.
    """

    notation: Notation
    integers: frozenset[int] = frozenset()
    is_evident: bool = True


def survey_decimals(table: Table, columns: Collection[int], notation: Notation, mark: str | None) -> Decimals:
    """Infer the decimal and thousands marks, unless `mark` is given. Ambiguous marks are left unknown."""
    clues: dict[int, set[str]] = defaultdict(set)
    for batch in table.batches() if columns else ():
        if not (texts := [at for at in columns if batch.columns[at].typed_numbers is None]):
            break
        for at in texts:
            column, found = batch.columns[at].without_repeats(), clues[at]
            found |= {clue for clue in _CLUES.keys() - found if column.matches(_CLUES[clue]).any()}
    every = set().union(*clues.values())
    shown = every & {".", ","}
    # A program that writes floats drops their last zeros, so 1.125 beside 0,5 is not enough to be thousands.
    has_thousands = "ambiguous point" not in every or bool(every & {"ambiguous zero", "grouping point"})
    shows_comma = shown == {","} and has_thousands
    # A program that keeps trailing zeros writes no bare integers, so 1.250 beside 950 is ambiguous.
    is_in_doubt = any(own >= {"integer", "ambiguous zero"} and "." not in own for own in clues.values())
    if mark is not None:
        notation = notation.with_decimal(mark)
    elif shows_comma or (shown == {","} and not table.expects_points):
        notation = notation.with_decimal(",")
    elif is_in_doubt or "," in shown or not (shown or table.expects_points):
        notation = notation._replace(decimal="", thousands="")
    elif shown:
        notation = notation.with_decimal(".")
    integers = frozenset(at for at, found in clues.items() if found == {"integer"})
    return Decimals(notation, integers, notation.thousands != "." or shows_comma)
