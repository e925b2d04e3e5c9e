"""What a model carries for people, and no answer depends on: titles, comments and a layout."""

import math
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self, TypeAlias

from sepset.model.intervals import as_float, is_number, plain
from sepset.model.variables import Name, Variables
from sepset.runtime.errors import ModelError

Pair: TypeAlias = tuple[float, float]

BY_VARIABLE = ("titles", "comments", "positions", "sizes")


class Annotations(NamedTuple):
    """The model's own title and comment, and those of some variables, with their boxes in a drawing.

    A position is the centre of a box, with y growing downwards. A size is its width and height.
    """

    title: str = ""
    comment: str = ""
    titles: Mapping[Name, str] = {}
    comments: Mapping[Name, str] = {}
    positions: Mapping[Name, Pair] = {}
    sizes: Mapping[Name, Pair] = {}

    def carried(self, variables: Variables, renamed: Mapping[Name, Name] | None = None) -> "Annotations":
        """For the variables of an edited model, of which some have new names."""
        new_names, parts = {} if renamed is None else dict(renamed), dict[str, Any]()
        for part in BY_VARIABLE:
            pairs = ((new_names.get(name, name), value) for name, value in getattr(self, part).items())
            parts[part] = {name: value for name, value in pairs if name in variables}
        return self._replace(**parts)

    def updated(self, variables: Variables, changes: Mapping[str, Any]) -> "Annotations":
        """With changes to some fields, checked. An empty text or None takes a variable's entry away."""
        parts: dict[str, Any] = {}
        for part, change in changes.items():
            if part not in BY_VARIABLE:
                parts[part] = _text(change, f"the model's {part}")
                continue
            if not hasattr(change, "items"):
                raise ModelError(f"{part} must be a mapping with variable names as keys")
            check = _text if part in ("titles", "comments") else _pair
            entries = dict(getattr(self, part))
            for name, value in change.items():
                own = variables.names[variables.position(name)]
                entries[own] = None if value is None else check(value, f"the {part[:-1]} of {name!r}")
            parts[part] = {name: value for name, value in entries.items() if value}
        return self._replace(**parts)


def _text(value: Any, place: str) -> str:
    if not isinstance(value, str):
        raise ModelError(f"{place} must be text, not {value!r}")
    return str(value)


def _pair(value: Any, place: str) -> Pair:
    numbers = list(value) if isinstance(value, Iterable) else []
    if len(numbers) != 2 or not all(is_number(each) and math.isfinite(as_float(each)) for each in numbers):
        raise ModelError(f"{place} must be two finite numbers, not {value!r}")
    return plain(float(numbers[0])), plain(float(numbers[1]))


class HasAnnotations:
    """The annotations of any kind of model. A node is a variable or a utility."""

    _annotations = Annotations()

    @property
    def title(self) -> str:
        """The model's own title, or nothing."""
        return self._annotations.title

    @property
    def comment(self) -> str:
        """The comment on the whole model, or nothing."""
        return self._annotations.comment

    @property
    def titles(self) -> Mapping[Name, str]:
        """The titles of the nodes that have one."""
        return MappingProxyType(self._annotations.titles)

    @property
    def comments(self) -> Mapping[Name, str]:
        """The comments on the nodes that have one."""
        return MappingProxyType(self._annotations.comments)

    @property
    def positions(self) -> Mapping[Name, Pair]:
        """Where nodes are drawn in an editor such as GeNIe, as (x, y) with y growing downwards."""
        return MappingProxyType(self._annotations.positions)

    def annotate(
        self,
        *,
        title: str | None = None,
        comment: str | None = None,
        titles: Mapping[Name, str | None] | None = None,
        comments: Mapping[Name, str | None] | None = None,
        positions: Mapping[Name, Pair | None] | None = None,
    ) -> Self:
        """A copy of the model with other titles, comments or positions. No answer depends on them.

        Parameters
        ----------
        title, comment
            Text for the whole model.
        titles, comments
            Text for some variables or utilities. The others keep theirs, and None removes an entry.
        positions
            Likewise the (x, y) of some nodes' centres, with y growing downwards.

        Examples
        --------
        >>> asia().model.annotate(titles={"xray": "Chest X-ray"}).titles["xray"]
        'Chest X-ray'
        """
        given = zip(Annotations._fields, (title, comment, titles, comments, positions), strict=False)
        edited: Self = self._annotated({part: change for part, change in given if change is not None})
        return edited

    def _annotated(self, changes: Mapping[str, Any]) -> Any:
        """A copy with changes to some parts."""
        raise NotImplementedError
