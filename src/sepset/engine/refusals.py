"""Say why a job will not be run, and what would help."""

from sepset.engine.arranging import Arrangement
from sepset.engine.footprint import least_bytes
from sepset.engine.job import Demand
from sepset.planning.plan import Plan, width_of_plan
from sepset.runtime.errors import TooWideError, format_seconds
from sepset.runtime.memory import format_bytes


def refusal(whole: Plan, demand: Demand, found: Arrangement, work_limit: float) -> TooWideError:
    """The error for an arrangement that is not within the budget and the work limit."""
    budget, time, limit = (
        format_bytes(found.budget),
        format_seconds(found.seconds),
        format_seconds(work_limit),
    )
    if (least := least_bytes(whole, demand)) > found.budget:
        return TooWideError(
            f"However it is sliced, this needs over {format_bytes(least)} and the budget is {budget}. "
            "Raise memory= (--memory), which is in bytes unless it has a unit such as GB."
        )
    if found.bytes > found.budget:
        cost = (
            f"whole it needs {format_bytes(found.bytes)}, and slices that fit the budget of {budget} are far"
        )
    elif found.variables:
        cost = f"in {found.slices:,} slices that fit the budget of {budget} it needs about {time}, which is"
    else:
        cost = f"it needs about {time}, which is"
    return TooWideError(
        f"The model is too wide: the best plan found has width {width_of_plan(whole)} and "
        f"2^{whole.log2_operations:.0f} operations; {cost} over the work limit of {limit}. "
        "Observe more variables or ask about fewer; raise memory= (--memory) or work_limit= (--work-limit); "
        "or spread the slices with executor= (--scheduler)."
    )
