"""The list of commands."""

from importlib import import_module

import click

from sepset import __version__
from sepset.cli.signatures import Command

_PANELS = {
    "Probabilities": ["marginals", "joint", "probability", "z"],
    "Best assignments": ["decode", "top", "max-marginals", "marginal-map"],
    "Diagnosis": ["information", "impacts", "sensitivity"],
    "Reviewing": ["tornado", "compare"],
    "Fault trees": ["importance", "cut-sets"],
    "Decisions": ["decide"],
    "Sequences": ["track"],
    "Structure": ["plan", "treewidth"],
    "Showing the work": ["serve", "explain", "draw"],
    "Tables of cases": ["score", "impute", "fit", "learn"],
    "Files": ["sample", "convert", "denoise"],
    "Setting up": ["compile"],
}


class Application(click.Group):
    """The command `sepset`, which imports only the command that was typed."""

    def __init__(self) -> None:
        super().__init__(
            "sepset",
            help="Exact inference in Markov networks, factor graphs and Bayesian networks.",
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
        )
        click.version_option(__version__, message="sepset %(version)s")(self)

    def list_commands(self, context: click.Context) -> list[str]:
        return [name for names in _PANELS.values() for name in names]

    def get_command(self, context: click.Context, name: str) -> Command:
        if name not in (names := self.list_commands(context)):
            raise click.NoSuchCommand(name, possibilities=names, ctx=context)
        name = name.replace("-", "_")
        return Command(getattr(import_module(f"sepset.cli.commands.{name}"), name))

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        for panel, names in _PANELS.items():
            with formatter.section(panel):
                formatter.write_dl([(name, str(self.get_command(context, name).help)) for name in names])
