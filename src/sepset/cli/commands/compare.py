"""The command `sepset compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from sepset.cli.case_options import Encoding
from sepset.cli.options import AsJson, Count, MissionTime, Plot
from sepset.formats import load
from sepset.inference.settings import check_count
from sepset.learning import differences
from sepset.views import reviews
from sepset.views.pictures import draw


def compare(
    old: Annotated[Path, Argument(metavar="OLD", help="A model file.")],
    new: Annotated[Path, Argument(metavar="NEW", help="Another, of the same kind of model.")],
    count: Count = 10,
    plot: Plot = None,
    encoding: Encoding = None,
    mission_time: MissionTime = None,
    as_json: AsJson = False,
) -> None:
    """The edges that differ between two models, and the rows of their tables that moved most."""
    found = differences.compare(
        *(load(path, encoding=encoding, mission_time=mission_time) for path in (old, new))
    )
    if plot:
        draw(found).save(plot)
    show = reviews.comparison_json if as_json else reviews.show_comparison
    print(show(found, check_count(count, "--count")))
