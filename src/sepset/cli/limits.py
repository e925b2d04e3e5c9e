"""The options that limit a command's work, so that every command spells them alike."""

from typing import Annotated, Any

from typer import Option


def planning_option(metavar: str, help: str) -> Any:
    """An option in the same panel of the help as the limits."""
    return Option(metavar=metavar, help=help, rich_help_panel="Planning and limits")


Memory = Annotated[str | None, planning_option("SIZE", "Such as 2GB. By default, half of what is free.")]
Threads = Annotated[int | None, planning_option("COUNT", "By default, one for each core, up to 8.")]
WorkLimit = Annotated[float, planning_option("SECONDS", "Refuse work that is estimated to take longer.")]
