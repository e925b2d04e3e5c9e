"""The part of GeNIe's XDSL that repeats in time: nodes on the plate, and their tables of order 1."""

from sepset.formats.models.markup import Element
from sepset.formats.models.validation import deterministic_table, full_table
from sepset.model.bayesian import FamilyError
from sepset.model.factor import Factor
from sepset.model.model import Model, annotated, annotations_of, outline_of
from sepset.model.tables import table_shape
from sepset.model.variables import Name, Variables
from sepset.runtime.errors import ModelError
from sepset.temporal.dynamic_model import DynamicModel, programs_of
from sepset.temporal.template import Lag

_PLATE = "plate"


def has_time(root: Element) -> bool:
    """Whether any node repeats, or has a temporal table."""
    return any(each.children for each in root.all("dynamic")) or any(
        "dynamic" in node.attributes for node in root.one("nodes").children
    )


def with_time(root: Element, first_step: Model, normalize: bool) -> DynamicModel:
    """`first_step` has the file's nodes in order. In a temporal table, a node's own parents come first."""
    variables, nodes = outline_of(first_step).variables, root.one("nodes").children
    for node in nodes:
        if (kind := node.attributes.get("dynamic", _PLATE)) != _PLATE:
            raise node.fault(
                f"the temporal node {node.attributes['id']!r} is of the kind {kind[:40]!r}, and only nodes "
                "on the plate and static ones can be read"
            )
    on_plate = {node.attributes["id"]: at for at, node in enumerate(nodes) if "dynamic" in node.attributes}
    factors, places = list(first_step.factors), dict(enumerate(nodes))
    for element in (each for section in root.all("dynamic") for each in section.children):
        child, parents = _family(element, on_plate)
        element.allow_only("parents", "probabilities", "resultingstates", "property")
        *own, name = first_step.factors[child].scope
        scope = [*own, *map(Lag, variables.named(parents)), name]
        positions = [*map(variables.position, own), *parents, child]
        try:
            factors.append(_factor(element, scope, variables, positions))
        except ModelError as error:
            raise element.fault(f"the temporal table of {name!r} {error}") from None
        if places[child] is not nodes[child]:
            raise element.fault(f"{name!r} has two temporal tables of order 1")
        places[child] = element
    static = variables.named(at for at, node in enumerate(nodes) if "dynamic" not in node.attributes)
    try:
        model = DynamicModel(variables, factors, static, normalize)
    except ModelError as error:
        raise (places[error.child] if isinstance(error, FamilyError) else root).fault(str(error)) from None
    # The network is not shared yet, so it can be annotated in place.
    annotated(programs_of(model).template.network, annotations_of(first_step)._asdict())
    return model


def _factor(element: Element, scope: list[Name], variables: Variables, positions: list[int]) -> Factor:
    if element.tag == "deterministic":
        table = deterministic_table(element.words("resultingstates"), variables, positions)
    elif words := element.words("probabilities"):
        table = full_table(words, variables, positions)
    else:
        return Factor.blank(scope)
    return Factor(scope, table.reshape(table_shape(variables, positions)))


def _family(element: Element, on_plate: dict[str, int]) -> tuple[int, list[int]]:
    """The positions of a temporal table's child and of its temporal parents."""
    name, order = element.attributes.get("id", ""), element.attributes.get("order", "")
    parents = element.words("parents")
    if element.tag not in ("cpt", "deterministic"):
        cause = f"is a <{element.tag[:40]}>, and only <cpt> and <deterministic> can be read"
    elif order.strip() != "1":
        cause = f"has a table of order {order[:40]!r}, and only order 1 can be read"
    elif name not in on_plate:
        cause = "is not on the plate"
    elif off_plate := [parent for parent in parents if parent not in on_plate]:
        cause = f"has the temporal parent {off_plate[0][:40]!r}, which is not on the plate"
    elif not parents:
        cause = "has no temporal parent"
    else:
        return on_plate[name], [on_plate[parent] for parent in parents]
    raise element.fault(f"the temporal node {name[:40]!r} {cause}")
