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


# For each panel of the help, its modules in `commands`, and the commands in each.
_PANELS = {
    "Probabilities": {"probabilities": ["marginals", "joint", "probability", "z"]},
    "Best assignments": {"assignments": ["decode", "top", "max_marginals", "marginal_map"]},
    "Diagnosis": {"diagnosis": ["information", "impacts", "sensitivity"]},
    "Reviewing": {"reviewing": ["tornado", "compare"]},
    "Fault trees": {"fault_trees": ["importance", "cut_sets"]},
    "Decisions": {"decide": ["decide"]},
    "Sequences": {"track": ["track"]},
    "Structure": {"plan": ["plan"], "treewidth": ["treewidth"]},
    "Showing the work": {"serve": ["serve"], "explain": ["explain"], "draw": ["draw"]},
    "Tables of cases": {"scoring": ["score", "impute"], "fit": ["fit"], "learn": ["learn"]},
    "Files": {"sample": ["sample"], "convert": ["convert"], "denoise": ["denoise"]},
    "Setting up": {"compile": ["compile"]},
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
    places = {
        name: (panel, module)
        for panel, modules in _PANELS.items()
        for module, names in modules.items()
        for name in names
    }
    for name in [name for name in places if name.replace("_", "-") == typed] or places:
        panel, module = places[name]
        command = getattr(import_module(f"sepset.cli.commands.{module}"), name)
        app.command(rich_help_panel=panel)(refuse_unsafe_outputs(with_shared_arguments(command)))
    return app
