"""Recover a noisy X three ways, after the graph-cut demo of Mark Schmidt's UGM. Needs the plot extra."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import sepset

SIZE, ZOOM, MARGIN = 32, 6, 14


class Panel(NamedTuple):
    picture: np.ndarray
    error_rate: float
    log_score: float


def main(path: Path) -> dict[str, Panel]:
    rows, columns = np.indices((SIZE, SIZE))
    inside = (np.minimum(rows, columns) >= 2) & (np.maximum(rows, columns) < SIZE - 2)
    original = ~(inside & ((abs(rows - columns) <= 3) | (abs(rows + columns - SIZE + 1) <= 3)))
    noisy = original + np.random.default_rng(0).normal(0, 0.5, original.shape)

    z = (noisy - noisy.mean()) / noisy.std()
    scores = np.stack([-1 - 2.5 * z, np.zeros_like(z)], axis=-1)
    smoothness = [1.8 + 0.3 / (1 + abs(np.diff(z, axis=axis))) for axis in (0, 1)]

    def panel(picture: np.ndarray, states: np.ndarray) -> Panel:
        # With every other label forbidden, the best score is that of these states.
        pinned = np.where(np.arange(2) == states[..., None], scores, -np.inf)
        return Panel(
            picture, float(np.mean(states != original)), sepset.decode_grid(pinned, smoothness).log_score
        )

    answers = {
        "Thresholding": scores.argmax(axis=-1),
        "ICM": sepset.decode_grid(scores, smoothness, method="icm").states,
        "Graph cut": sepset.decode_grid(scores, smoothness).states,
    }
    panels = {"Original": panel(original, original), "Noisy input": panel(noisy, noisy > 0.5)}
    panels |= {name: panel(states, states) for name, states in answers.items()}
    draw(panels).save(path)
    return panels


def draw(panels: dict[str, Panel]) -> Image.Image:
    side, font = SIZE * ZOOM, ImageFont.load_default(15)
    page = Image.new("L", (len(panels) * (side + MARGIN) + MARGIN, side + 90), "white")
    pen = ImageDraw.Draw(page)
    for at, (name, panel) in enumerate(panels.items()):
        left = MARGIN + at * (side + MARGIN)
        grey = (20 + 215 * np.clip(panel.picture, 0, 1)).astype(np.uint8)
        page.paste(Image.fromarray(grey.repeat(ZOOM, 0).repeat(ZOOM, 1)), (left, 34))
        pen.text((left, 10), name, font=font, fill="black")
        pen.text(
            (left, side + 42),
            f"{panel.error_rate:.1%} wrong\nlog score {panel.log_score:,.1f}",
            font=font,
            fill="black",
        )
    return page


if __name__ == "__main__":
    target = Path(sys.argv[1] if len(sys.argv) > 1 else "noisy-x.png")
    for name, panel in main(target).items():
        print(f"{name:16} {panel.error_rate:6.1%} wrong, log score {panel.log_score:,.1f}")
    print(f"Saved {target}")
