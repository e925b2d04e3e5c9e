"""XML as a tree whose elements know their lines. Entities are never expanded, and nothing else is opened."""

import re
from typing import NamedTuple
from xml.parsers import expat

from sepset.formats.source import MOST_DEPTH, Source
from sepset.runtime.errors import FormatError

# The text is decoded already, and XMLBIF 0.2 spells its declaration in a way that parsers reject.
_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>", re.IGNORECASE)
# pyAgrum 2.1 and 2.2 write one comment with a hyphen too few at each end.
_BAD_COMMENT = re.compile(r"<!- OUTCOME are not used in pyAgrum[^<>\n]*->")


class Element(NamedTuple):
    """Tags and the names of attributes are in lower case, with no namespace."""

    tag: str
    attributes: dict[str, str]
    children: list["Element"]
    pieces: list[str]
    source: Source
    line: int

    @property
    def text(self) -> str:
        """The element's own text, trimmed."""
        return "".join(self.pieces).strip()

    def fault(self, cause: str) -> FormatError:
        """An error at the element's start."""
        return self.source.error_on(self.line, cause)

    def all(self, *tags: str) -> list["Element"]:
        """The children that have one of some tags."""
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> "Element":
        """The only child with a tag."""
        if len(found := self.all(tag)) != 1:
            raise self.fault(f"<{self.tag}> needs one <{tag}>, and has {len(found)}")
        return found[0]

    def words(self, tag: str) -> list[str]:
        """The words of a child that may be absent."""
        return self.one(tag).text.split() if self.all(tag) else []

    def allow_only(self, *tags: str) -> None:
        """Refuse any other child, since it might bear on the answer."""
        for child in self.children:
            if child.tag not in tags:
                raise child.fault(f"<{child.tag}> within <{self.tag}> is not supported")


def read_xml(source: Source) -> Element:
    """The root element."""
    parser = expat.ParserCreate()
    parser.buffer_text = True
    open_elements = [Element("", {}, [], [], source, 1)]

    def start(tag: str, attributes: dict[str, str]) -> None:
        named = {name.lower(): value for name, value in attributes.items()}
        element = Element(tag.rpartition(":")[2].lower(), named, [], [], source, parser.CurrentLineNumber)
        open_elements[-1].children.append(element)
        open_elements.append(element)
        if len(open_elements) > MOST_DEPTH:
            raise element.fault(f"elements are nested more than the limit of {MOST_DEPTH} deep")

    def refuse_entity(name: str, *_: object) -> None:
        raise source.error_on(parser.CurrentLineNumber, f"the XML entity {name[:40]!r} is not allowed")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    text = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), source.text)
    try:
        parser.Parse(_BAD_COMMENT.sub("", text), True)
    except expat.ExpatError as error:
        raise source.error_on(
            error.lineno, f"is not well-formed XML: {expat.ErrorString(error.code)}"
        ) from None
    return open_elements[0].children[0]
