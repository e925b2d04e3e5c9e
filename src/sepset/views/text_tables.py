"""Small tables of text, cut to a screenful, for notebooks and explanations."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from sepset.model.factor import Factor
from sepset.model.printing import format_probability, printable, short
from sepset.model.results import Tabular
from sepset.model.variables import Name

MOST_ROWS = 32
_MOST_ACROSS = 6
_MOST_COLUMNS = 20
_BAR_PIXELS = 80


class TextTable(NamedTuple):
    """Cells of printable text. The first `keys` columns say what a row is, and the rest are its numbers.

    `across` is a heading over those numbers, `marked` is a row to point out, and `bars`, if given, has a
    probability for each row. `links`, if given, has an address for the keys of each row, or else "".
    """

    header: list[str]
    rows: list[list[str]]
    keys: int
    footer: str = ""
    across: str | None = None
    marked: int | None = None
    bars: Sequence[float] = ()
    links: Sequence[str] = ()

    def html(self) -> str:
        """What style it needs is inline, since a notebook has no style sheet of ours."""
        rows = [
            self._cells("td", row, link) for row, link in zip_longest(self.rows, self.links, fillvalue="")
        ]
        for at, probability in enumerate(self.bars):
            style = f"display:block;height:.8em;width:{probability * _BAR_PIXELS:.1f}px;background:#2f6fb3"
            rows[at] += f'<td style="min-width:{_BAR_PIXELS}px"><span style="{style}"></span></td>'
        head = f"<tr>{self._cells('th', self.header + [''] * bool(self.bars))}</tr>"
        if self.across is not None:
            span = f'colspan="{len(self.header) - self.keys}" style="text-align:center"'
            head = f'<tr><td colspan="{self.keys}"></td><th {span}>{escape(self.across)}</th></tr>{head}'
        body = "".join(
            f'<tr class="marked">{row}</tr>' if at == self.marked else f"<tr>{row}</tr>"
            for at, row in enumerate(rows)
        )
        footer = f"<p><small>{escape(self.footer)}</small></p>" if self.footer else ""
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{footer}"

    def _cells(self, tag: str, row: Sequence[str], link: str = "") -> str:
        key = f'<a href="{link}">{{}}</a>' if link else "{}"
        return "".join(
            f'<{tag} style="text-align:left">{key.format(escape(cell))}</{tag}>'
            if at < self.keys
            else f'<{tag} style="text-align:right">{escape(cell)}</{tag}>'
            for at, cell in enumerate(row)
        )


def screenful(total: int, marked: int | None = None) -> range:
    """The rows to show: the first few, or the few that hold a marked one."""
    start = (marked or 0) // MOST_ROWS * MOST_ROWS
    return range(start, min(total, start + MOST_ROWS))


def rows_shown(rows: range, total: int) -> str:
    """A footer that says which rows a table has, unless it has them all."""
    return f"Rows {rows.start + 1:,} to {rows.stop:,} of {total:,}" if len(rows) < total else ""


def factor_table(factor: Factor, across: int | None = None, marked: int | None = None) -> TextTable:
    """A row for each entry, or with one axis across the top if that is short and not the only one."""
    names, labels = list(factor.scope), list(factor.labels)
    values = factor.log_values if factor.is_log else factor.values
    if across is not None and values.ndim > 1 and values.shape[across] <= _MOST_ACROSS:
        heading, columns = short(names.pop(across)), list(map(short, labels.pop(across)))
        values = np.moveaxis(values, across, -1)
    else:
        heading, columns, values = None, ["value"], values[..., np.newaxis]
    total = math.prod(values.shape[:-1])
    shown = screenful(total, marked)
    rows = []
    for row in shown:
        states = np.unravel_index(row, values.shape[:-1])
        key = [short(axis[state]) for axis, state in zip(labels, states, strict=True)]
        rows.append(key + [f"{value:.6g}" for value in values[states]])
    notes = ["Natural logs of the weights" * factor.is_log, rows_shown(shown, total)]
    footer = ". ".join(filter(None, notes))
    return TextTable(
        [*map(short, names), *columns], rows, len(names), footer, heading, marked and marked - shown.start
    )


def results_table(result: Tabular) -> TextTable:
    """The first rows of a result. Of a wide one, it has the first columns and the last, with the scores."""
    rows, headings = list(islice(result._rows(), MOST_ROWS + 1)), result._headings
    every = range(len(headings))
    shown = sorted({*every[: _MOST_COLUMNS - 2], *every[-2:]})
    cells = [[_cell(row[at]) for at in shown] for row in rows[:MOST_ROWS]]
    is_cut = len(cells) < len(rows) or len(shown) < len(headings)
    footer = f"{len(cells)} rows and {len(shown)} columns are shown. to_frame() has all." if is_cut else ""
    return TextTable([short(headings[at]) for at in shown], cells, 1, footer)


def _cell(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else printable(value)


def marked_name(name: Name, marks: Mapping[Name, str]) -> str:
    """A variable, with the kind of evidence on it if `marks` has any."""
    return f"{short(name)} ({marks[name]})" if name in marks else short(name)


def marginals_table(
    marginals: Mapping[Name, Factor], marks: Mapping[Name, str], most_rows: int, is_log: bool = False
) -> TextTable:
    """A row and a bar for each label. Log scores get no bars."""
    entries = (
        (name, state, label, value)
        for name, marginal in marginals.items()
        for state, (label, value) in enumerate(
            zip(marginal.labels[0], marginal.log_values if is_log else marginal.values, strict=True)
        )
    )
    rows, bars = [], []
    for name, state, label, value in islice(entries, most_rows):
        number = f"{value:.6g}" if is_log else format_probability(value)
        rows.append(["" if state else marked_name(name, marks), short(label), number])
        bars.append(value)
    footer = rows_shown(range(len(rows)), sum(marginal.values.size for marginal in marginals.values()))
    header = ["variable", "label", "log score" if is_log else "probability"]
    return TextTable(header, rows, 2, footer, bars=() if is_log else bars)
