"""Find the two tones of a noisy picture, and which one each pixel really has."""

import numpy as np
from numpy.typing import NDArray

from sepset.inference.decoding.grids import decode_grid
from sepset.runtime.arrays import Flags, Floats

DEFAULT_SMOOTHNESS = 1.3
# However rare the noise, a lone pixel then gives way to its four neighbours, and a thin line does not.
_MOST_TRUST = 3.5 * DEFAULT_SMOOTHNESS

_BINS, _ROUNDS, _MOST_SAMPLED = 32, 2, 250_000


def two_tones(pixels: NDArray[np.generic], smoothness: float = DEFAULT_SMOOTHNESS) -> NDArray[np.generic]:
    """A picture of shape (H, W, channels) with each pixel set to one of two colours.

    The noise may have any form. How often each shade occurs in each tone is counted from a first
    guess, which gives the scores for a cut, and that cut is the next guess.
    """
    shades = _shades(pixels)
    if shades.min() == shades.max():
        return pixels
    low, high = (
        np.quantile(shades, [0.001, 0.999])
        if len(np.unique(shades[::7, ::7])) > 2
        else (shades.min(), shades.max())
    )
    bins = np.clip((shades - low) * (_BINS / max(high - low, 1e-30)), 0, _BINS - 1).astype(np.intp)
    is_light = _split(_blurred(bins.astype(float)))
    for _ in range(_ROUNDS):
        counts = np.bincount((2 * bins + is_light).ravel(), minlength=2 * _BINS).reshape(_BINS, 2) + 0.5
        logs = np.log(counts / counts.sum(axis=0))
        scores = np.maximum(logs - logs.max(axis=1, keepdims=True), -_MOST_TRUST)
        is_light = decode_grid(scores[bins], smoothness).states == 1
    tones = [
        np.median(pixels[is_light == tone] if (is_light == tone).any() else pixels[0], axis=0)
        for tone in (False, True)
    ]
    return np.array(tones).astype(pixels.dtype)[is_light.astype(np.intp)]


def _shades(pixels: NDArray[np.generic]) -> Floats:
    """Each pixel's place along the line through colour space on which the picture varies most."""
    colours = pixels.reshape(-1, pixels.shape[-1])
    sample = colours[:: 1 + len(colours) // _MOST_SAMPLED].astype(float)
    centred = sample - sample.mean(axis=0)
    return np.asarray(pixels @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1], float)


def _blurred(shades: Floats) -> Floats:
    padded = np.pad(shades, 1, mode="edge")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return np.asarray(rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:])


def _split(sums: Floats) -> Flags:
    """Otsu's threshold, for whole numbers: the one that most separates the means of the two sides."""
    counts = np.bincount(sums.astype(np.intp).ravel()).astype(float)
    below, mass = np.cumsum(counts), np.cumsum(counts * np.arange(len(counts)))
    separation = (mass[-1] * below - mass * below[-1]) ** 2 / np.maximum(below * (below[-1] - below), 1)
    return np.asarray(sums > separation.argmax())
