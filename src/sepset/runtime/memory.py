"""Memory budgets: what the caller asked for, or half of what the process can really have."""

import math
import re
import time
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from pathlib import Path

from sepset.runtime.errors import ModelError, TooWideError

_UNITS = ("B", "KB", "MB", "GB", "TB", "PB")
# Asking the system takes longer than a small job does, and any process that runs Python can spare this.
ALWAYS_AVAILABLE = 32 * 2**20
# Tables are padded to whole cache lines, so even the smallest job takes about half of the least budget.
# A number far smaller still was meant as gigabytes, and is better refused than met by endless slices.
LEAST_BUDGET, _LACKS_A_UNIT = 4096, 128
# Not a control group's whole "file" or "cache" count, which takes in shared memory that cannot be dropped.
_RECLAIMABLE = ("active_file", "inactive_file", "slab_reclaimable")


# Ends a refusal's advice, unless the job needs more bytes than any machine has.
RAISE_MEMORY, _LARGEST_MACHINE = "Or raise memory=.", 2**42


def parse_bytes(size: float | str | None) -> int | None:
    """A number of bytes from a count or from text such as "2GB" or "512 MiB".

    >>> parse_bytes("1.5 kB"), parse_bytes("2KiB")
    (1500, 2048)
    """
    if size is None:
        return None
    count = size
    if isinstance(size, str) and (
        found := re.fullmatch(r"(\d+\.?\d*) *(?:([KMGTP])(I?))?B?", size.strip().upper())
    ):
        power = _UNITS.index(f"{found[2] or ''}B")
        count = float(found[1]) * (1024 if found[3] else 1000) ** power
    if not isinstance(count, Real) or isinstance(count, bool) or not 1 <= float(count) < math.inf:
        raise ModelError(f"memory must be a positive number of bytes or a size such as '2GB', not {size!r}")
    return int(count)


def format_bytes(count: int) -> str:
    """A size for people to read, however large.

    >>> format_bytes(1_500_000), format_bytes(2**90)
    ('1.5 MB', '2^90 bytes')
    """
    for power, unit in enumerate(_UNITS):
        if count < 999.5 * 1000**power:
            return f"{count / 1000**power:.3g} {unit}"
    return f"2^{math.log2(count):.0f} bytes"


def budget_for(needed: int, memory: int | None) -> int:
    """The budget that a job of `needed` bytes is held to."""
    if memory is not None:
        return memory if memory < _LACKS_A_UNIT else max(memory, LEAST_BUDGET)
    return ALWAYS_AVAILABLE if needed <= ALWAYS_AVAILABLE else default_budget()


def fits(needed: int, memory: int | None) -> bool:
    """Whether so many bytes are within the budget."""
    return needed <= budget_for(needed, memory)


def default_budget() -> int:
    """Half of what is available, rounded down so that small changes in that do not change a plan."""
    return _default_budget(int(time.monotonic() * 10))


@lru_cache(maxsize=1)
def _default_budget(moment: int) -> int:
    """Asking the system is slow, so one answer serves for a tenth of a second."""
    half = max(available_bytes() // 2, LEAST_BUDGET)
    return half >> (shift := half.bit_length() - 4) << shift


def require(needed: int, memory: int | None, job: str, advice: str) -> None:
    """Raise `TooWideError` unless `needed` bytes fit the budget."""
    budget = budget_for(needed, memory)
    if needed > budget:
        advice = advice.removesuffix(RAISE_MEMORY) if needed > _LARGEST_MACHINE else advice
        raise TooWideError(
            f"{job} needs at least {format_bytes(needed)} of memory "
            f"and the budget is {format_bytes(budget)}. {advice}".rstrip()
        )


def require_for_answer(needed: int, memory: int | None, job: str, advice: str) -> None:
    """Raise `TooWideError` unless an answer fits the budget. A tiny budget does not bar a small answer."""
    require(needed, memory and max(memory, ALWAYS_AVAILABLE), job, advice)


def available_bytes() -> int:
    """The least of free memory, the container's headroom and the process's own limits."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *_container_headroom(used.rss)]
    if hasattr(psutil, "RLIMIT_AS"):
        for resource, in_use in (
            (psutil.RLIMIT_AS, used.vms),
            (psutil.RLIMIT_DATA, getattr(used, "data", 0)),
        ):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - in_use)
    return max(0, int(min(room)))


def _container_headroom(own_bytes: int) -> list[int]:
    """What is left to this process's control group and to each group around it, in either version."""
    headroom = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controller else "memory.max"
            for ancestor in (Path(group), *Path(group).parents):
                folder = Path(f"/sys/fs/cgroup/{controller}{ancestor}")
                with suppress(OSError, ValueError):
                    limit = int((folder / name).read_text())
                    headroom.append(limit - _held_by_group(folder, bool(controller), own_bytes))
    return headroom


def _held_by_group(folder: Path, is_version_1: bool, own_bytes: int) -> int:
    """What all of a group's processes use, less the cache that the kernel drops when memory is short."""
    held = own_bytes  # Some sandboxes show only the limit.
    with suppress(OSError, ValueError):
        held = int((folder / ("memory.usage_in_bytes" if is_version_1 else "memory.current")).read_text())
        counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        prefix = "total_" if is_version_1 else ""  # The counts that take in the groups below.
        held -= sum(int(counts.get(prefix + name, 0)) for name in _RECLAIMABLE)
    return max(0, held)
