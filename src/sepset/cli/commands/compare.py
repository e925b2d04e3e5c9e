"""The command `sepset compare`."""

from pathlib import Path
from typing import Annotated, Any

from sepset.cli.options import AsJson, Count, Plot, save_plot
from sepset.cli.query import LoadOptions
from sepset.cli.signatures import Argument
from sepset.formats import load, options_of
from sepset.inference.settings import check_count
from sepset.learning import differences
from sepset.views import reviews


def compare(
    old: Annotated[Path, Argument(metavar="OLD", help="A model file.")],
    new: Annotated[Path, Argument(metavar="NEW", help="Another, of the same kind of model.")],
    options: LoadOptions,
    count: Count = 10,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """The edges that differ between two models, and the rows of their tables that moved most."""
    found = differences.compare(_load(old, new, options), _load(new, old, options))
    save_plot(plot, found)
    show = reviews.comparison_json if as_json else reviews.show_comparison
    print(show(found, check_count(count, "--count")))


def _load(path: Path, other: Path, options: LoadOptions) -> Any:
    """Read a file, without the options that only the other file's format has."""
    foreign = options_of(other) - options_of(path)
    return load(path, **{name: value for name, value in options._asdict().items() if name not in foreign})
