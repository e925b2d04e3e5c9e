"""The list of commands."""

from importlib import import_module
from typing import Annotated

from typer import Exit, Option, Typer

from sepset import __version__
from sepset.cli.overwriting import refuse_unsafe_outputs
from sepset.cli.query import with_shared_arguments


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"sepset {__version__}")
        raise Exit


def _options(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


_PANELS = {
    "Probabilities": ["marginals", "joint", "probability", "z"],
    "Best assignments": ["decode", "top", "max_marginals", "marginal_map"],
    "Diagnosis": ["information", "impacts", "sensitivity"],
    "Reviewing": ["tornado", "compare"],
    "Fault trees": ["importance", "cut_sets"],
    "Decisions": ["decide"],
    "Sequences": ["track"],
    "Structure": ["plan", "treewidth"],
    "Showing the work": ["serve", "explain", "draw"],
    "Tables of cases": ["score", "impute", "fit", "learn"],
    "Files": ["sample", "convert", "denoise"],
    "Setting up": ["compile"],
}


def application(typed: str | None = None) -> Typer:
    """The application with the command that was typed, or else with all, since each takes time to import."""
    app = Typer(
        help="Exact inference in Markov networks, factor graphs and Bayesian networks.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    panel_of = {name: panel for panel, names in _PANELS.items() for name in names}
    for name in [name for name in panel_of if name.replace("_", "-") == typed] or panel_of:
        command = getattr(import_module(f"sepset.cli.commands.{name}"), name)
        app.command(rich_help_panel=panel_of[name])(refuse_unsafe_outputs(with_shared_arguments(command)))
    return app
