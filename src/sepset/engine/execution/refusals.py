"""Build the `TooWideError` for work that is over a limit, with advice on what would help."""

from sepset.engine.execution.arranging import Arrangement, arrange
from sepset.engine.job import BOTH_WAYS, Demand, Job, Settings
from sepset.engine.tape.footprint import least_bytes
from sepset.planning.contraction_tree import width_of_plan, with_extents
from sepset.planning.cost import run_seconds
from sepset.runtime.errors import TooWideError, format_seconds
from sepset.runtime.memory import format_bytes

# The most that a user might wait, and the most workers that they might have.
_LONGEST_WAIT, _LARGEST_CLUSTER = 30 * 86_400, 1000


def require_time(seconds: float, settings: Settings, work: str) -> None:
    """Raise `TooWideError` if `seconds` is over the work limit. `work` names the task in the message."""
    if seconds > settings.work_limit:
        raise TooWideError(
            f"{work} would take about {format_seconds(seconds)}, which is over the work limit of "
            f"{format_seconds(settings.work_limit)}."
            + (" Raise work_limit=." if seconds <= _LONGEST_WAIT else "")
        )


def require_runs(job: Job | None, count: float, work: str) -> None:
    """Raise `TooWideError` if `count` forward and backward runs of a job would exceed the limits."""
    if job:
        demand = BOTH_WAYS._replace(drops_states=False)  # The runs may be for gradients.
        found = arrange(job, demand)
        if not found.is_within(job.settings.work_limit):
            raise refusal(job, demand, found)
        require_time(count * found.seconds, job.settings, work)


def refusal(job: Job, demand: Demand, found: Arrangement) -> TooWideError:
    """The error for an arrangement that is not within the budget and the work limit."""
    whole, limit = with_extents(job.plan, job.domain.extents), job.settings.work_limit
    budget, time = format_bytes(found.budget), format_seconds(found.seconds)
    unsliced = run_seconds(whole.work, demand.passes, job.settings.threads, job.weights.linear is None)
    if (least := least_bytes(whole, demand)) > found.budget and unsliced <= _LONGEST_WAIT:
        return TooWideError(
            f"However it is sliced, this needs over {format_bytes(least)} and the budget is {budget}. "
            "Raise memory=, which is in bytes unless it has a unit such as GB."
        )
    if found.bytes > found.budget:
        cost = (
            f"whole it needs {format_bytes(found.bytes)}, and slices that fit the budget of {budget} are far"
        )
    elif found.variables:
        cost = f"in {found.slices:,} slices that fit the budget of {budget} it needs about {time}, which is"
    else:
        cost = f"it needs about {time}, which is"
    is_short_of_memory = found.bytes > found.budget or found.seconds > 2 * unsliced
    could_work = {
        "observe more variables, or take links out of the model": True,
        "in a Bayesian network, ask about fewer variables": not demand.maximize,
        # Memory saves only the cost of slicing, so it cannot help if the job is over the limit even whole.
        "raise memory=": is_short_of_memory and unsliced <= limit,
        "raise work_limit=": (unsliced if found.bytes > found.budget else found.seconds) <= _LONGEST_WAIT,
        "spread slices over a cluster with executor=": unsliced <= _LARGEST_CLUSTER * _LONGEST_WAIT,
        "estimate marginals and Z with approximate()": not demand.maximize,
    }
    return TooWideError(
        f"The model is too wide: the best plan found has width {width_of_plan(whole)} and "
        f"2^{whole.log2_operations:.0f} operations; {cost} over the work limit of {format_seconds(limit)}. "
        f"You can {'; '.join(remedy for remedy, helps in could_work.items() if helps)}."
    )
