"""The `sepset` command: arguments in, output out."""

import io
import sys
import warnings

from sepset.cli.app import app
from sepset.model.printing import printable
from sepset.runtime.errors import ImpossibleEvidenceError, SepsetError, TooWideError

_BAD_INPUT, _IMPOSSIBLE, _TOO_WIDE = 2, 3, 4


def main() -> None:
    """Run a command. Expected errors become one line on standard error and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _tell("warning", message)
        try:
            app(prog_name="sepset")
        except SepsetError as error:
            _tell("error", error)
            sys.exit(
                {ImpossibleEvidenceError: _IMPOSSIBLE, TooWideError: _TOO_WIDE}.get(type(error), _BAD_INPUT)
            )
        except MemoryError:
            _tell("error", "out of memory")
            sys.exit(_TOO_WIDE)


def _tell(kind: str, message: object) -> None:
    print(f"sepset: {kind}: {printable(message)}", file=sys.stderr)
