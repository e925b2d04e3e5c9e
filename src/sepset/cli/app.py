"""The list of commands."""

from typing import Annotated, Any

from typer import Exit, Option, Typer

from sepset import __version__
from sepset.cli import (
    compiling,
    deciding,
    decoding,
    files,
    fitting,
    learning,
    planning,
    questions,
    serving,
    showing,
    tracking,
)
from sepset.cli.overwriting import sparing_inputs
from sepset.cli.query import with_shared_arguments

app = Typer(
    help="Exact inference in Markov networks, factor graphs and Bayesian networks.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"sepset {__version__}")
        raise Exit


@app.callback()
def _options(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


_PANELS: dict[str, list[Any]] = {
    "Probabilities": [questions.marginals, questions.joint, questions.probability, questions.z],
    "Best assignments": [decoding.decode, decoding.top, decoding.max_marginals, decoding.marginal_map],
    "Diagnosis": [questions.information, questions.impacts, questions.sensitivity],
    "Decisions": [deciding.decide],
    "Sequences": [tracking.track],
    "Structure": [planning.plan, planning.treewidth],
    "Showing the work": [serving.serve, showing.explain, showing.draw],
    "Files": [
        files.score,
        files.impute,
        fitting.fit,
        files.sample,
        files.convert,
        learning.learn,
        files.denoise,
    ],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(sparing_inputs(with_shared_arguments(_command)))
app.command(rich_help_panel="Setting up")(compiling.compile)
