"""Run a command, and turn each expected error into one line on standard error and an exit status."""

import atexit
import gc
import sys
import warnings

from click import UsageError
from click.exceptions import Exit, NoArgsIsHelpError

from sepset.cli.app import Application
from sepset.cli.interrupts import INTERRUPTED
from sepset.cli.messages import tell, with_flags
from sepset.cli.streams import ClosedPipeError, guarded_messages, guarded_output
from sepset.runtime.errors import ImpossibleEvidenceError, SepsetError, TooWideError
from sepset.runtime.kernels import process

_FAILED, _IMPOSSIBLE, _TOO_WIDE = 2, 3, 4
_CLOSED_PIPE = 141  # What a shell reports for any other program that `head` cuts short.


def run() -> None:
    """Run the command that the arguments name."""
    process.is_command = True
    # Every file is closed by then, and collecting Numba's objects would take a tenth of a second.
    atexit.register(gc.freeze)
    with guarded_messages(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: tell(f"warning: {with_flags(str(message))}")
        try:
            # Click's own `main` would expand patterns such as '*+*' on Windows, and print after Ctrl-C.
            with (
                guarded_output(),
                Application().make_context("sepset", sys.argv[1:]) as context,
            ):
                context.command.invoke(context)
            sys.exit(0)
        except Exit as ending:
            sys.exit(ending.exit_code)
        except NoArgsIsHelpError as error:
            error.show()
            sys.exit(_FAILED)
        except UsageError as error:
            tell(f"error: {error.format_message()}")
            sys.exit(_FAILED)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except ClosedPipeError:
            sys.exit(_CLOSED_PIPE)
        except (SepsetError, OSError) as error:
            tell(f"error: {with_flags(str(error))}")
            sys.exit(
                {ImpossibleEvidenceError: _IMPOSSIBLE, TooWideError: _TOO_WIDE}.get(type(error), _FAILED)
            )
        except MemoryError:
            tell("error: out of memory")
            sys.exit(_TOO_WIDE)
