"""Tables over several variables at once."""

import math

import numpy as np

from sepset.engine.job import Job
from sepset.engine.precision import require_precision
from sepset.engine.questions import KeptTable
from sepset.engine.scaled import Scaled
from sepset.inference.conflicts import impossible
from sepset.inference.planner import Planner
from sepset.model.evidence import Evidence
from sepset.model.factor import Factor
from sepset.model.tables import labelled, table_shape
from sepset.runtime.memory import require

# The table is copied three times on its way to the caller.
_BYTES_PER_ENTRY = 4 * 8


def table_over(planner: Planner, job: Job | None, keep: list[int], maximize: bool = False) -> Scaled:
    """Run a job that keeps some variables, for the weight of every joint state of theirs."""
    shape = table_shape(planner.variables, keep)
    needed = _BYTES_PER_ENTRY * math.prod(shape)
    require(needed, planner.settings.memory, f"A table over {len(shape)} variables", "Ask for fewer.")
    return KeptTable(keep, maximize)(job).value if job else Scaled(np.zeros(shape), in_logs=False)


def joint(planner: Planner, evidence: Evidence, keep: list[int]) -> Factor:
    """The joint posterior of some variables."""
    table = table_over(planner, planner.planned_job(evidence, keep, targets=keep), keep)
    if table.log_total(maximize=True) == -math.inf:
        raise impossible(planner, evidence)
    return labelled(planner.variables, keep, table.probabilities(), False)


def unnormalized(planner: Planner, table: Scaled, keep: list[int], maximize: bool) -> Factor:
    """A table of weights as a factor, unless their scale would round their differences away."""
    if table.entries.size > 1:
        require_precision(table.log_total(maximize=True), maximize)
    return labelled(planner.variables, keep, *table.unscaled())
