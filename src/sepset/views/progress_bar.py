"""A progress bar on standard error, if that is a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# A bar for less work than this would only flicker.
_QUIET_SECONDS = 0.4


@contextmanager
def progress_bar(title: str, hidden: bool = False) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done. The bar is cleared whenever that reaches 1."""
    is_shown, began = not hidden and sys.stderr.isatty(), time.monotonic()
    bar: Any = None

    def show(done: float) -> None:
        nonlocal bar
        if done >= 1 and bar is not None:
            bar.stop()
            bar = None
        elif done < 1 and is_shown and time.monotonic() > began + _QUIET_SECONDS:
            bar = bar or _started(title)
            bar.update(bar.task_ids[0], completed=done)

    try:
        yield show
    finally:
        show(1)


def _started(title: str) -> Any:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(title, total=1)
    bar.start()
    return bar
