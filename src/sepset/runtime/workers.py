"""Tasks on the caller's own executor or Dask client, with what they share sent to each worker once."""

import os
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from sepset.runtime.errors import ModelError, SepsetError, WorkerError
from sepset.runtime.extras import require_extra
from sepset.runtime.memory import LEAST_BUDGET, budget_for, default_budget
from sepset.runtime.threads import CORES

Result = TypeVar("Result")

# Enough to even out tasks of unequal length, and few enough that sending them costs little.
TASKS_PER_WORKER = 4
# Tasks are submitted this far ahead for each worker. More would only pile up answers, and slow a Ctrl-C.
_AHEAD = 4
_CONNECT_SECONDS = 10
_MOST_UNPACKED = 4

# On a worker: the contents of the latest broadcasts, by key.
_unpacked: dict[str, Any] = {}


def connect(address: str) -> Any:
    """A client of the Dask scheduler at an address."""
    require_extra("distributed", "dask")
    from distributed import Client

    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WorkerError(f"no Dask scheduler answers at {address!r}: {error}") from None


def check_executor(executor: Any) -> None:
    """Refuse what is not an executor."""
    from concurrent.futures import Executor  # It is slow to import, and most jobs have no executor.

    if not (isinstance(executor, Executor) or _is_dask(executor)):
        raise ModelError(f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}")


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "scheduler_info") and hasattr(executor, "get_executor")


class Workers:
    """A snapshot of an executor: how many tasks it runs at once, and the memory that each may have."""

    def __init__(self, executor: Any) -> None:
        self.executor, self._limits = executor, []
        if not _is_dask(executor):
            self.count = int(getattr(executor, "_max_workers", None) or CORES)
            return
        with _blaming_workers():
            if executor.status != "running":
                raise WorkerError(f"the Dask client is {executor.status}")
            # Unless it is asked for all, Dask lists five workers.
            threads, workers = executor.nthreads(), executor.scheduler_info(n_workers=-1)["workers"]
        if not threads:
            # An adaptive cluster starts its workers only once it has tasks.
            warnings.warn("the Dask cluster has no workers, so tasks will wait for some", stacklevel=2)
        self.count = max(1, sum(threads.values()))
        self._limits = [
            worker["memory_limit"] // worker["nthreads"]
            for worker in workers.values()
            if worker["memory_limit"]
        ]

    def budget(self, memory: int | None) -> int:
        """One task's memory budget. A given `memory` is per process, so the threads of a pool share it."""
        if memory is not None:
            from concurrent.futures import ThreadPoolExecutor

            sharing = self.count if isinstance(self.executor, ThreadPoolExecutor) else 1
            return min(budget_for(0, memory), max(LEAST_BUDGET, memory // sharing))
        return int(min(self._limits) // 2 if self._limits else default_budget() // self.count)


def workers_of(executor: Any) -> Workers | None:
    """The executor's `Workers`, or None if there is no executor."""
    return None if executor is None else Workers(executor)


class Broadcast:
    """Data that many tasks share, sent to each worker once.

    Dask moves it to each worker that needs it, and makes it again if that worker dies. Other executors cannot
    address a worker, so it goes with a first task for each, and again only when one reports that it has none.
    """

    def __init__(self, workers: Workers, contents: object) -> None:
        self.workers, self._key = workers, os.urandom(16).hex()
        self._packed: Any = pickle.dumps(contents, protocol=4)  # Later protocols give read-only arrays.
        self._is_dask, self._owed = _is_dask(workers.executor), workers.count
        if self._is_dask:
            self._packed = workers.executor.submit(bytes, self._packed, key=f"sepset-plan-{self._key}")

    @contextmanager
    def results(
        self,
        function: Callable[..., Result],
        tasks: Sequence[tuple[Any, ...]],
        progress: Callable[[float], object] | None,
    ) -> Iterator[Iterator[Result]]:
        """Gives `function(contents, *task)` for each task in order. Leaving the block cancels the rest."""
        executor = self.workers.executor.get_executor(pure=False) if self._is_dask else self.workers.executor

        from concurrent.futures import Future

        running: deque[Future[tuple[Result] | None]] = deque()

        def submit(task: tuple[Any, ...], is_missed: bool = False) -> Future[tuple[Result] | None]:
            packed = self._packed if self._is_dask or is_missed or self._owed > 0 else None
            self._owed -= 1
            return executor.submit(_work, self._key, packed, function, task)  # type: ignore[no-any-return]

        def answers() -> Iterator[Result]:
            waiting = iter(tasks)
            for done, task in enumerate(tasks, 1):
                with _blaming_workers():
                    running.extend(map(submit, islice(waiting, _AHEAD * self.workers.count - len(running))))
                    while (answer := running[0].result()) is None:
                        running[0] = submit(task, is_missed=True)
                running.popleft()
                yield answer[0]
                if progress:
                    progress(done / len(tasks))

        try:
            yield answers()
        finally:
            if self._is_dask and self.workers.executor.status == "running":
                executor.shutdown(wait=False)  # This is our own view of the client, which stays open.
            elif not self._is_dask:
                for future in running:
                    future.cancel()

    def __del__(self) -> None:
        _unpacked.pop(self._key, None)  # The workers may be threads of this process.


@contextmanager
def _blaming_workers() -> Iterator[None]:
    try:
        yield
    except SepsetError:
        raise
    except Exception as error:
        raise WorkerError(f"the executor failed: {type(error).__name__}: {error}") from error


def _work(
    key: str, packed: bytes | None, function: Callable[..., Result], task: tuple[Any, ...]
) -> tuple[Result] | None:
    """Run a task on a worker. Returns its result in a tuple, or None if the worker lacks the broadcast."""
    if (contents := _unpacked.get(key)) is None:
        if packed is None:
            return None
        for old in list(_unpacked)[: 1 - _MOST_UNPACKED]:
            _unpacked.pop(old, None)
        contents = _unpacked[key] = pickle.loads(packed)
    return (function(contents, *task),)
