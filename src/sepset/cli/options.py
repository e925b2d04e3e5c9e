"""The options that several commands have, so that each is spelled alike in all."""

from pathlib import Path
from typing import Annotated, Any, Literal

import sepset
from sepset.cli.signatures import Option

Style = Literal["text", "json", "uai"]
Styled = Annotated[Style, Option("--format", help="uai prints a result as the UAI competitions do.")]

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

Target = Annotated[str, Option("--target", "-t", metavar="VAR", help="The variable of interest.")]

SEVERAL_TARGETS = Option("--target", "-t", metavar="VAR", help="A variable to ask about. May be repeated.")

Confidence = Annotated[
    float | None,
    Option(metavar="COUNT", help="Draw each row of the tables as if it came from so many cases."),
]

DrawSeed = Annotated[int, Option("--seed", metavar="NUMBER", help="Chooses the draws of the tables.")]

Count = Annotated[int, Option("--count", "-k", metavar="COUNT", help="How many to list.")]

Output = Annotated[
    Path | None, Option("--output", "-o", metavar="OUT", help="A file, in place of CSV on standard output.")
]


def picture_file(text: str) -> Path:
    """Check a picture's extension and that Graphviz is installed, before a long run."""
    from sepset.views.graphviz import require_graphviz
    from sepset.views.pictures import check_extension

    check_extension(path := Path(text))
    require_graphviz()
    return path


def save_plot(path: Path | None, subject: Any, **options: Any) -> None:
    """Draw a subject, with the options of `draw`, if `--plot` named a file."""
    if path:
        sepset.draw(subject, **options).save(path)


Plot = Annotated[
    Path | None, Option(metavar="FILE", type=picture_file, help="Also draw it, as SVG, PNG or DOT.")
]

Around = Annotated[
    list[str] | None, Option(metavar="VAR", help="Where to centre, if not all is shown. May be repeated.")
]

SequenceColumn = Annotated[
    str | None, Option("--sequence", metavar="COLUMN", help="Says which sequence each row is of.")
]
TimeColumn = Annotated[
    str | None,
    Option("--time", metavar="COLUMN", help="Numbers, dates or times that put the steps in order."),
]


def _prior(text: str) -> float | str:
    try:
        return "auto" if text.lower() == "auto" else float(text)
    except ValueError:
        raise ValueError(f"expected auto or a number, not {text!r}") from None


Prior = Annotated[
    Any,
    Option(
        metavar="auto|COUNT",
        type=_prior,
        help="Added to each count of a Bayesian network. With auto, sparse rows borrow from their table.",
        panel="Fitting",
    ),
]


def planning_option(metavar: str, help: str) -> Any:
    """An option in the same panel of the help as the limits."""
    return Option(metavar=metavar, help=help, panel="Planning and limits")


Memory = Annotated[str | None, planning_option("SIZE", "Such as 2GB. By default, half of what is free.")]
Threads = Annotated[int | None, planning_option("COUNT", "By default, one for each core, up to 8.")]
WorkLimit = Annotated[float, planning_option("SECONDS", "Refuse work that is estimated to take longer.")]
