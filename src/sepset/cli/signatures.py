"""Make a Click command from a function whose parameters are annotated with their options.

A parameter whose type is a plain class, such as `Query`, is a group: it stands for the parameters that make
one. Typer reads such annotations too, but takes longer to import than NumPy does.
"""

import inspect
from collections.abc import Callable, Iterator
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import click

from sepset.cli.overwriting import refuse_unsafe_outputs


class Option:
    """An option's flags, its panel of the help, and any keywords of `click.Option`.

    The parameter gives its type, its default, and the flag if none is named. A list may be repeated.
    """

    def __init__(self, *flags: str, panel: str = "Options", **keywords: Any) -> None:
        self.flags, self.panel, self.keywords = flags, panel, keywords

    def for_click(self, name: str, kind: Any, default: Any) -> click.Parameter:
        """The option of a parameter."""
        kind = get_args(kind)[0] if NoneType in get_args(kind) else kind
        keywords: dict[str, Any] = {"type": kind}
        if kind is bool:
            # Other options must leave `is_flag` out, since False makes their value optional.
            keywords = {"is_flag": True}
        elif get_origin(kind) is list:
            keywords = {"type": get_args(kind)[0], "multiple": True}
        elif get_origin(kind) is Literal:
            keywords = {"type": click.Choice(get_args(kind))}
        if default is inspect.Parameter.empty:
            keywords["required"] = True
        elif default is not None:
            keywords |= {"default": default, "show_default": True}
        flags = self.flags or [f"--{name.replace('_', '-')}"]
        return click.Option([*flags, name], **keywords | self.keywords)


class Argument(Option):
    """A parameter that is given by its position."""

    def for_click(self, name: str, kind: Any, default: Any) -> click.Parameter:
        return click.Argument([name], type=kind, **self.keywords)


class Command(click.Command):
    """The command of a function's name, whose help is its docstring."""

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function.__name__.replace("_", "-"), help=function.__doc__)
        self._function, self._panels = function, dict[str | None, str]()
        for each in _parameters(function):
            kind, option = get_args(each.annotation)
            self.params.append(option.for_click(each.name, kind, each.default))
            self._panels[each.name] = option.panel

    def invoke(self, context: click.Context) -> None:
        # Click gives a tuple for an option that may be repeated.
        given = context.params.items()
        arguments = {name: list(own) or None if isinstance(own, tuple) else own for name, own in given}
        refuse_unsafe_outputs(arguments)
        _call(self._function, arguments)

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        panels: dict[str, list[Any]] = {"Options": []}
        for each in self.get_params(context):
            if isinstance(each, click.Option):
                panel = self._panels.get(each.name, "Options")
                panels.setdefault(panel, []).append(each.get_help_record(context))
        for panel, rows in panels.items():
            with formatter.section(panel):
                formatter.write_dl(rows)


def _parameters(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    """The parameters of a function and of its groups, whose files come first and options last."""
    parameters = inspect.signature(function).parameters.values()
    shared = [part for each in parameters if _is_group(each) for part in _parameters(each.annotation)]
    yield from (each for each in shared if each.default is each.empty)
    yield from (each for each in parameters if not _is_group(each))
    yield from (each for each in shared if each.default is not each.empty)


def _call(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Call a function with its own arguments, and with the groups that are made of the others."""
    parameters = inspect.signature(function).parameters.values()
    return function(
        *(
            _call(each.annotation, arguments) if _is_group(each) else arguments[each.name]
            for each in parameters
        )
    )


def _is_group(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.annotation, type)
