"""An explanation as text for a terminal."""

import textwrap

from sepset.views.formulas import RETURNED
from sepset.views.scenes import Panel, Scene
from sepset.views.terminal import align, bar

_COLUMNS = 100
_SPELLED = str.maketrans(
    {"φ": "phi", "λ": "lambda", "τ": "tau", "Σ": "sum", "∝": "~", "…": "...", RETURNED[-1]: "'"}
)


def transcript(scenes: list[Scene], unicode: bool) -> str:
    """Each scene's title, words, formulas and tables, one below another."""
    blocks = []
    for scene in scenes:
        blocks.append(f"== {scene.title} ==")
        blocks += [textwrap.fill(paragraph, _COLUMNS, break_long_words=False) for paragraph in scene.text]
        blocks.append("\n".join("  " + " ".join(map(str, formula)) for formula in scene.formulas))
        blocks += [_panel(panel, unicode) for panel in scene.panels]
    text = "\n\n".join(filter(None, blocks))
    return text if unicode else text.translate(_SPELLED)


def _panel(panel: Panel, unicode: bool) -> str:
    term, table = panel
    remarks = [bar(probability, unicode) for probability in table.bars] or [
        "<-" * (at == table.marked) for at in range(len(table.rows))
    ]
    header = list(table.header)
    if table.across is not None:
        header[table.keys :] = [f"{table.across}={label}" for label in header[table.keys :]]
    rows = [[*row, remark] for row, remark in zip([header, *table.rows], ["", *remarks], strict=True)]
    body = "\n".join(filter(None, [align(rows), table.footer]))
    return f"  {term}\n{textwrap.indent(body, '    ')}"
