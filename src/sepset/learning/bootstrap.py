"""How often each edge is learned from resamples of the cases."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from sepset.cases.observations import observations_in
from sepset.cases.reading import Reading
from sepset.inference.settings import check_count
from sepset.learning.panels import Panel
from sepset.learning.parent_sets import Parents
from sepset.learning.raw_table import LearnOptions, read_raw_table
from sepset.learning.structures import Structure, require_counts_of_cases
from sepset.model.frames import library_named
from sepset.model.results import ResultList, Row
from sepset.runtime.errors import ModelError
from sepset.runtime.progress import Progress
from sepset.runtime.threads import in_waves, thread_count

# No more cases than this can be drawn at once.
_MOST_CASES = 2**62


class EdgeStrength(NamedTuple):
    """A row of `edge_strengths`."""

    parent: Any
    child: Any
    strength: float
    direction: float

    def _row(self) -> Row:
        return tuple(self)


def edge_strengths(
    frame: Any,
    resamples: int = 200,
    seed: int = 0,
    *,
    library: str = "pandas",
    progress: Progress | None = None,
    **options: Any,
) -> Any:
    """How sure each edge is, by learning a structure from each of many bootstrap resamples of the rows.

    Parameters
    ----------
    frame, options
        As for `learn`. The labels and intervals are chosen once, from all the rows.
    resamples, seed
        How many resamples to draw, and their random seed.
    library
        The kind of frame to return: "pandas", "polars" or "pyarrow".
    progress
        As for `infer`.

    Returns
    -------
    frame
        A row for each pair of variables that was ever joined, strongest first. `strength` is the share of the
        resamples that join them, and `direction` the share of those in which the edge is from `parent` to
        `child`, which is at least a half. Pass it to `draw` as `strengths`.

    Examples
    --------
    >>> cases = asia().sample(2000, seed=0).to_frame()[["smoker", "bronchitis"]]
    >>> edge_strengths(cases, 20, tiers=[["smoker"], ["bronchitis"]])
       parent       child  strength  direction
    0  smoker  bronchitis       1.0        1.0
    """
    library_named(library)
    for option in options.keys() - LearnOptions._fields:
        raise TypeError(f"edge_strengths() got an unexpected keyword argument {option!r}")
    reading, structure = read_raw_table(frame, LearnOptions(**options))
    return strengths_in(reading, structure, resamples, seed, options.get("threads"), progress).to_frame(
        library
    )


def strengths_in(
    reading: Reading,
    structure: Structure,
    resamples: int,
    seed: int,
    threads: int | None,
    progress: Progress | None,
) -> ResultList[EdgeStrength]:
    """The rows of `edge_strengths`, once the columns are chosen."""
    if not check_count(resamples, "resamples"):
        raise ModelError("resamples must be at least 1")
    if structure.kind == "auto":
        raise ModelError(
            "the structure 'auto' cannot be resampled, since copies of a row would be both fitted and held "
            "out; use 'search'"
        )
    streams = np.random.default_rng(check_count(seed, "seed")).spawn(resamples)
    variables, rules = reading.schema.variables, None
    if not structure.is_dynamic:
        cases, _, _ = observations_in(reading)
    else:
        panel = Panel(reading, structure.given_parents)
        variables, cases, rules = panel.variables, panel.transitions, panel.rules(structure)
    require_counts_of_cases(cases)
    total = float(cases.weights.sum())

    def resampled(random: np.random.Generator, _: Progress | None) -> Parents:
        counts = random.multinomial(min(max(1, round(total)), _MOST_CASES), cases.weights / total)
        drawn = cases._replace(weights=counts.astype(float)).take(counts > 0)
        return structure.parents(variables, drawn, random, rules)[: len(reading.schema.variables)]

    threads, met = thread_count(threads), Counter[tuple[int, int]]()
    for parents in in_waves(resampled, streams, threads, 4 * threads, progress):
        met.update((parent, child) for child, own in enumerate(parents) for parent in own)
    edges = [edge for edge in met if (met[edge], edge[1]) > (met[edge[::-1]], edge[0])]
    joined = Counter({edge: met[edge] + met[edge[::-1]] for edge in sorted(edges)})
    names = variables.names
    rows = (
        EdgeStrength(names[parent], names[child], count / resamples, met[parent, child] / count)
        for (parent, child), count in joined.most_common()
    )
    return ResultList(rows, EdgeStrength._fields)
