"""Words to table entries."""

import re
from itertools import compress

import numpy as np

from sepset.model.array_checks import WEIGHT_RULE, first_invalid
from sepset.runtime.arrays import Floats

_NOT_ZERO = re.compile(r"[^eE]*[1-9]")


def parse_weights(words: list[str]) -> tuple[Floats, str]:
    """The weights that some words spell. At a fault: the weights before it, and words that describe it."""
    try:
        values = np.fromiter(map(float, words), np.float64, len(words))
    except ValueError:
        index = next(at for at, word in enumerate(words) if not _is_number(word))
        return np.zeros(index), f"has {words[index][:40]!r}, which is not a number"
    if (index := first_invalid(values, False)) >= 0:
        return values[:index], f"has {words[index][:40]}; {WEIGHT_RULE}"
    # Reading 1e-400 as zero would turn an unlikely state into an impossible one.
    zeros = set(compress(words, (values == 0).tobytes()))
    if lost := {word for word in zeros if _NOT_ZERO.match(word)}:
        index = next(at for at, word in enumerate(words) if word in lost)
        return values[:index], f"has {words[index][:40]}, which is too small for a double but is not zero"
    return values, ""


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
