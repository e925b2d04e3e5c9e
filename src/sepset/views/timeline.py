"""Draw probabilities over time: a panel for each variable, with a line for each label."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from sepset.model.printing import short
from sepset.model.variables import Label, Name
from sepset.runtime.arrays import Floats
from sepset.views.graphviz import BLUE, GREY, INK, LINE, ORANGE, Dot, escaped, smaller
from sepset.views.pictures import Picture

_COLOURS = (BLUE, ORANGE, "#2e8555", "#8e44ad", "#b8860b", "#c2185b", "#00838f", INK)
# In points.
_WIDTH, _HEIGHT, _BETWEEN, _LEGEND_ROW = 560, 120, 70, 16
_MOST_POINTS, _MOST_PANELS = 560, 12


def timeline(panels: Mapping[Name, tuple[Sequence[Label], Floats]], caption: list[str]) -> Picture:
    """Each variable comes with its labels and a (steps, labels) array."""
    shown = list(panels.items())[:_MOST_PANELS]
    steps, notes = len(shown[0][1][1]), list(caption)
    if steps > _MOST_POINTS:
        notes.append(f"Each point is the mean of about {steps / _MOST_POINTS:,.1f} steps.")
    if any(len(labels) > len(_COLOURS) for _, (labels, _) in shown):
        notes.append(f"Only a variable's {len(_COLOURS)} most probable labels are drawn.")
    if len(panels) > len(shown):
        notes.append(f"Only the first {len(shown)} of {len(panels):,} variables are drawn.")
    canvas = _Canvas(notes)
    for number, (name, (labels, probabilities)) in enumerate(shown):
        _panel(canvas, -number * (_HEIGHT + _BETWEEN), name, labels, probabilities)
    return Picture(str(canvas.dot))


class _Canvas:
    """Lines and text at given places, which Graphviz only renders."""

    def __init__(self, caption: list[str]) -> None:
        self.dot, self._count = Dot(caption, {"layout": "nop2"}), 0

    def text(self, x: float, y: float, markup: str) -> str:
        self._count += 1
        self.dot.node(
            f"n{self._count}", markup, pos=f"{x:.1f},{y:.1f}", shape="plain", style="", width=0, height=0
        )
        return f"n{self._count}"

    def line(self, points: Sequence[tuple[float, float]], colour: str, width: float) -> None:
        spelled = [f"{x:.1f},{y:.1f}" for x, y in points]
        # A straight piece is a spline whose control points are its ends.
        spline = " ".join([spelled[0], *(f"{start} {end} {end}" for start, end in pairwise(spelled))])
        self.dot.edge(
            self.text(*points[0], ""), self.text(*points[-1], ""), pos=spline, color=colour, penwidth=width
        )


def _panel(
    canvas: _Canvas, bottom: float, name: Name, labels: Sequence[Label], probabilities: Floats
) -> None:
    steps = len(probabilities)
    canvas.text(_WIDTH / 2, bottom + _HEIGHT + 16, escaped(f"P({short(name)})"))
    for level in (0, 0.5, 1):
        y = bottom + level * _HEIGHT
        canvas.line([(0, y), (_WIDTH, y)], LINE, 0.3 if level else 1)
        canvas.text(-16, y, smaller(f"{level:g}", GREY))
    unit = 10 ** max(0, len(str(steps)) - 2)
    stride = next(unit * multiple for multiple in (1, 2, 5, 10, 20) if steps <= 10 * unit * multiple)
    for step in range(0, steps, stride):
        canvas.text(step / max(1, steps - 1) * _WIDTH, bottom - 12, smaller(f"{step:,}", GREY))
    canvas.text(_WIDTH / 2, bottom - 28, smaller("step", GREY))

    edges = np.linspace(0, steps, min(steps, _MOST_POINTS) + 1).astype(np.int64)
    means = np.add.reduceat(probabilities, edges[:-1]) / np.diff(edges)[:, None]
    across = (edges[:-1] + edges[1:] - 1) / 2 / max(1, steps - 1) * _WIDTH
    if steps == 1:
        means, across = means[[0, 0]], np.array([0, _WIDTH])
    for row, state in enumerate(
        np.sort(np.argsort(-means.sum(axis=0), kind="stable")[: len(_COLOURS)]).tolist()
    ):
        canvas.line(list(zip(across, bottom + means[:, state] * _HEIGHT, strict=True)), _COLOURS[row], 1.5)
        y, text = bottom + _HEIGHT - row * _LEGEND_ROW, short(labels[state])
        canvas.line([(_WIDTH + 14, y), (_WIDTH + 30, y)], _COLOURS[row], 2)
        canvas.text(_WIDTH + 38 + 3.4 * len(text), y, smaller(escaped(text)))
