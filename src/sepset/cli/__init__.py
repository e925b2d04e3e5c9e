"""The `sepset` command: arguments in, output out."""

from sepset.cli.interrupts import quiet_interrupts
from sepset.runtime.collector import collector_paused


def main() -> None:
    """Run a command."""
    with quiet_interrupts():
        with collector_paused():
            from sepset.cli.running import run  # Most of a short command's time, and so where Ctrl-C lands.

        run()
