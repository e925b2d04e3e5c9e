"""Fault trees in the Open-PSA Model Exchange Format 2.0, as Bayesian networks of gates."""

import math
from typing import NamedTuple

from sepset.formats.models.markup import Element
from sepset.formats.numbers import parse_weights
from sepset.formats.source import MOST_DEPTH
from sepset.model.bayesian import FamilyError
from sepset.model.factor import Factor
from sepset.model.model import Model, annotated
from sepset.model.printing import counted

_NOTES = ("label", "attributes")
_CONTAINERS = ("define-fault-tree", "define-component", "model-data")
_DEFINITIONS = ("define-gate", "define-basic-event", "define-house-event", "define-parameter")
_REFERENCES = ("event", "gate", "basic-event", "house-event")
_CONNECTIVES = ("and", "or", "xor", "nand", "nor", "atleast")
# No unit is converted, so a number in any other would give a wrong probability.
_UNITS = ("hours", "hours-1", "float", "int", "bool", "demands")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_XOR = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]


class _Definition(NamedTuple):
    """An event or a parameter. A private one's `name` begins with its container's `path`."""

    kind: str
    name: str
    path: str
    element: Element


class _Literal(NamedTuple):
    """The statement that a variable has a label."""

    name: str
    label: bool = True

    def negated(self) -> "_Literal":
        return _Literal(self.name, not self.label)


def read_open_psa(root: Element, mission_time: float | None) -> Model:
    """Every event and gate is a variable with the labels False and True. So is each nested formula."""
    tree = _FaultTree(root, mission_time)
    try:
        model = Model.bayesian(dict.fromkeys(tree.factors, (False, True)), tree.factors.values())
    except FamilyError as error:
        raise tree.elements[list(tree.factors)[error.child]].fault(str(error)) from None
    titles = {name: label.text for name, element in tree.elements.items() for label in element.all("label")}
    return annotated(model, {"titles": titles})


class _FaultTree:
    """The `factors` of a file, and the `elements` that they come from, by the name of each variable."""

    def __init__(self, root: Element, mission_time: float | None) -> None:
        self.factors: dict[str, Factor] = {}
        self.elements: dict[str, Element] = {}
        self._mission_time = mission_time
        # Definitions by full path and by public name. Parameters have names of their own.
        self._events: dict[str, _Definition] = {}
        self._parameters: dict[str, _Definition] = {}
        self._values: dict[str, float] = {}
        self._nested = 0
        for definition in sorted(self._declare(root, "", "public"), key=lambda each: each.kind == "gate"):
            self._define(definition)
        if not self.factors:
            raise root.fault("the file defines no events")

    def _declare(self, container: Element, path: str, inherited_role: str) -> list[_Definition]:
        """Name all that a container defines, since a reference may come before its definition."""
        container.allow_only(*_NOTES, *_CONTAINERS, *_DEFINITIONS, "define-ccf-group")
        found = []
        for element in _contents(container):
            role = element.attributes.get("role", inherited_role)
            if element.tag == "model-data":
                found += self._declare(element, path, role)
            elif element.tag in _CONTAINERS:
                found += self._declare(element, f"{path}{_attribute(element, 'name')}.", role)
            elif element.tag == "define-ccf-group":
                found.append(_Definition("group", _attribute(element, "name"), path, element))
                element.one("members").allow_only("basic-event")
                for member in element.one("members").children:
                    self._name("basic-event", member, path, role)
            else:
                found.append(self._name(element.tag.removeprefix("define-"), element, path, role))
        return found

    def _name(self, kind: str, element: Element, path: str, role: str) -> _Definition:
        name, known = _attribute(element, "name"), self._parameters if kind == "parameter" else self._events
        definition = _Definition(kind, path + name if role == "private" else name, path, element)
        for key in (definition.name, path + name):
            if (first := known.setdefault(key, definition)) is not definition:
                raise element.fault(f"{name!r} is already defined, on line {first.element.line}")
        return definition

    def _look_up(self, reference: Element, path: str) -> _Definition:
        name, kind = _attribute(reference, "name"), reference.attributes.get("type", reference.tag)
        known = self._parameters if reference.tag == "parameter" else self._events
        if not (found := known.get(path + name) or known.get(name)):
            raise reference.fault(f"the {kind.replace('-', ' ')} {name!r} is not defined in this file")
        if kind not in ("event", found.kind):
            raise reference.fault(f"{name!r} is used as a <{kind}>, but is defined as a <{found.kind}>")
        return found

    def _define(self, definition: _Definition) -> None:
        kind, name, path, element = definition
        if kind == "gate":
            self._add_formula(name, _arguments(element, 1)[0], path, element)
        elif kind == "house-event":
            element.allow_only(*_NOTES, "constant")
            self._add_event(name, bool(_contents(element)) and _boolean(element.one("constant")), element)
        elif kind == "basic-event":
            if not _contents(element):
                raise element.fault(f"the basic event {name!r} has no probability")
            self._add_event(name, self._probability(element, path), element)
        elif kind == "group":
            self._add_group(element, path)

    def _add(self, factor: Factor, element: Element) -> None:
        if (name := factor.scope[-1]) in self.factors:
            raise element.fault(f"{name!r} is already defined, on line {self.elements[name].line}")
        self.factors[name], self.elements[name] = factor, element

    def _add_event(self, name: str, probability: float, element: Element) -> None:
        self._add(Factor([name], [1 - probability, probability]), element)

    def _add_group(self, group: Element, path: str) -> None:
        """Each member fails alone, as the event `[member]`, or with the rest, as `[member other ...]`."""
        if (model := _attribute(group, "model")) != "beta-factor":
            raise group.fault(f"the common-cause model {model!r} is not supported, only 'beta-factor'")
        group.allow_only(*_NOTES, "members", "distribution", "factor", "factors")
        members = {self._look_up(each, path).name: each for each in group.one("members").children}
        if len(members) < 2:
            raise group.fault("a common-cause group needs at least two members")
        total = self._probability(group.one("distribution"), path)
        beta = self._probability(
            (group.one("factors") if group.all("factors") else group).one("factor"), path
        )
        self._add_event(common := f"[{' '.join(members)}]", beta * total, group)
        for name, element in members.items():
            self._add_event(f"[{name}]", (1 - beta) * total, element)
            self._add(Factor.any_of(name, [f"[{name}]", common]), element)

    def _add_formula(self, name: str, formula: Element, path: str, owner: Element) -> None:
        if formula.tag == "constant":
            self._add_event(name, _boolean(formula), owner)
            return
        parts = _arguments(formula) if formula.tag in _CONNECTIVES else [formula]
        inputs: dict[str, bool] = {}
        for part in parts:
            literal = self._literal(name, part, path)
            if literal.name in inputs or literal.name == name:  # A variable may be in a scope only once.
                self._add(Factor.any_of(copy := self._nested_name(name), [literal.name]), part)
                literal = literal._replace(name=copy)
            inputs[literal.name] = literal.label
        if formula.tag == "xor" and len(inputs) > 1:
            self._add_parity(name, inputs, owner)
            return
        labels = inputs | {name: formula.tag not in ("nand", "nor")}
        on = None if all(labels.values()) else labels
        if formula.tag == "atleast":
            count = _attribute(formula, "min")
            if count not in map(str, range(1, len(inputs) + 1)):
                raise formula.fault(f"<atleast> needs a min from 1 to {len(inputs)}, not {count[:40]!r}")
            self._add(Factor.at_least(int(count), name, list(inputs), on), owner)
        else:
            gate = Factor.all_of if formula.tag in ("and", "nand") else Factor.any_of
            self._add(gate(name, list(inputs), on), owner)

    def _add_parity(self, name: str, inputs: dict[str, bool], owner: Element) -> None:
        """A chain of tables whose end is true if an odd number of the inputs hold."""
        so_far, *middle, last = inputs
        for other in middle:
            following = self._nested_name(name)
            self._add(Factor([so_far, other, following], _XOR), owner)
            so_far = following
        negations = list(inputs.values()).count(False)
        self._add(Factor([so_far, last, name], _XOR[::-1] if negations % 2 else _XOR), owner)

    def _literal(self, gate: str, formula: Element, path: str) -> _Literal:
        if formula.tag in _REFERENCES:
            return _Literal(self._look_up(formula, path).name)
        if formula.tag == "not":
            return self._literal(gate, _arguments(formula, 1)[0], path).negated()
        if formula.tag not in (*_CONNECTIVES, "constant"):
            raise formula.fault(f"the formula <{formula.tag}> is not supported")
        self._add_formula(name := self._nested_name(gate), formula, path, formula)
        return _Literal(name)

    def _nested_name(self, gate: str) -> str:
        """A name for part of a gate's formula. The format allows no slash in its own names."""
        self._nested += 1
        return f"{gate.partition('/')[0]}/{self._nested}"

    def _probability(self, holder: Element, path: str) -> float:
        if (value := self._value(_arguments(holder, 1)[0], path, ())) > 1:
            raise holder.fault(f"{value:g} is not a probability")
        return value

    def _value(self, expression: Element, path: str, callers: tuple[str, ...]) -> float:
        """The value of an expression within the definitions of some parameters, its `callers`."""
        _check_unit(expression)
        if len(callers) > MOST_DEPTH:
            raise expression.fault(f"expressions are nested more than the limit of {MOST_DEPTH} deep")
        if expression.tag in ("float", "int"):
            values, fault = parse_weights([_attribute(expression, "value")])
            if fault:
                raise expression.fault(f"<{expression.tag}> {fault}")
            return float(values[0])
        if expression.tag == "bool":
            return _boolean(expression)
        if expression.tag == "exponential":
            rate, time = (self._value(each, path, (*callers, "")) for each in _arguments(expression, 2))
            return -math.expm1(-rate * time)
        if expression.tag in ("system-mission-time", "mission-time"):
            if self._mission_time is None:
                raise expression.fault(
                    "a probability depends on the mission time; give it with mission_time="
                )
            return self._mission_time
        if expression.tag != "parameter":
            raise expression.fault(f"the expression <{expression.tag}> is not supported")
        _, name, own_path, element = self._look_up(expression, path)
        if name in callers:
            raise element.fault(f"the parameter {name!r} is defined by itself, in a cycle")
        if name not in self._values:
            _check_unit(element)
            self._values[name] = self._value(_arguments(element, 1)[0], own_path, (*callers, name))
        return self._values[name]


def _contents(element: Element) -> list[Element]:
    return [child for child in element.children if child.tag not in _NOTES]


def _arguments(element: Element, count: int | None = None) -> list[Element]:
    """An element's contents, of which there must be `count`, or else at least one."""
    found = _contents(element)
    if len(found) != (count or max(1, len(found))):
        raise element.fault(
            f"<{element.tag}> has {counted(len(found), 'argument')}, and needs {count or 'at least 1'}"
        )
    return found


def _attribute(element: Element, name: str) -> str:
    if not (value := element.attributes.get(name, "").strip()):
        raise element.fault(f"<{element.tag}> needs a {name}")
    return value


def _boolean(element: Element) -> bool:
    if (value := _attribute(element, "value").lower()) not in _BOOLEANS:
        raise element.fault(f"<{element.tag}> must be true or false, not {value[:40]!r}")
    return _BOOLEANS[value]


def _check_unit(element: Element) -> None:
    if (unit := element.attributes.get("unit", "hours")) not in _UNITS:
        raise element.fault(
            f"the unit {unit[:40]!r} is not supported; give times in hours, and rates per hour"
        )
