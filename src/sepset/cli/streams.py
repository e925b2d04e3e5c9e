"""Standard output that is UTF-8 and is written whole or raises, and standard error that never raises."""

import errno
import io
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from sepset.runtime.files import write_error


class ClosedPipeError(Exception):
    """Standard output's reader has closed the pipe. Unlike an `OSError`, that is no fault."""


@contextmanager
def guarded_output() -> Iterator[None]:
    """Within this, and as it ends, a failed write to standard output raises an error that names it."""

    def fail(error: OSError) -> None:
        # Windows reports a closed pipe as an invalid argument.
        if isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL):
            raise ClosedPipeError from None
        raise write_error("standard output", error) from None

    is_terminal = sys.stdout is not None and sys.stdout.isatty()
    with redirect_stdout(_guarded(sys.stdout, fail, None if is_terminal else "utf-8")) as output:
        try:
            yield
        finally:
            output.flush()


def guarded_messages() -> redirect_stderr[TextIO]:
    """Within this, a message that cannot be written is dropped, so that the exit status still tells."""
    return redirect_stderr(_guarded(sys.stderr, lambda _: None, None))


def has_unicode() -> bool:
    """Whether any character may be used for decoration: the encoding that Python chose is the best guide."""
    return sys.__stdout__ is None or "utf" in sys.__stdout__.encoding.lower()


def _guarded(stream: TextIO | None, fail: Callable[[OSError], None], encoding: str | None) -> TextIO:
    if stream is None:  # The process was started with it closed.
        return io.TextIOWrapper(io.BufferedWriter(_Sink(None, fail)), "utf-8", "backslashreplace")
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.flush()
    # Always buffered, because an unbuffered text stream drops what is left of a partial write.
    return io.TextIOWrapper(
        io.BufferedWriter(_Sink(getattr(stream.buffer, "raw", stream.buffer), fail)),
        encoding or stream.encoding,
        "backslashreplace",
        newline="\n",
        line_buffering=stream.line_buffering or stream.write_through,
    )


class _Sink(io.RawIOBase):
    """Passes bytes on until a write fails, reports that once, and discards the rest."""

    def __init__(self, raw: Any, fail: Callable[[OSError], None]) -> None:
        self._raw, self._fail, self._has_failed = raw, fail, False

    def write(self, data: Any) -> int:
        if self._has_failed:
            return len(data)
        try:
            if self._raw is None:
                raise OSError("it is closed")
            while (count := self._raw.write(data)) is None:  # A full pipe that is set not to block.
                time.sleep(0.001)
            return int(count)
        except OSError as error:
            self._has_failed = True
            self._fail(error)
            return len(data)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._raw is not None and self._raw.isatty()

    def fileno(self) -> int:
        return super().fileno() if self._raw is None else int(self._raw.fileno())
