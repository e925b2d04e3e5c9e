"""Read and write models and evidence: one module for each format."""

import warnings
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from sepset.formats.source import extension, opener, read_source
from sepset.model.intervals import is_number
from sepset.model.model import Model, outline_of
from sepset.model.variables import Label, Name
from sepset.runtime.collector import collector_paused
from sepset.runtime.errors import FormatError, ModelError, listing
from sepset.runtime.extras import require_extra
from sepset.runtime.files import PathLike, replacing

if TYPE_CHECKING:
    from sepset.formats.models.diagrams import Network
    from sepset.temporal.dynamic_model import DynamicModel


class _Format(NamedTuple):
    """A format, whose module `formats.models.NAME` has `read_NAME` and `write_NAME` and is imported on use.

    The reader takes a source and, by name, the `options` of `load` that mean something in this format.
    """

    name: str
    options: tuple[str, ...] = ("normalize",)
    holds_decisions: bool = False
    is_written: bool = True
    assumes_recall: bool = True

    def function(self, action: str) -> Callable[..., Any]:
        job = {"read": "_reading", "write": "_writing"}[action] if self.name == "xlsx" else ""
        module = import_module(f"{__name__}.models.{self.name}{job}")
        return getattr(module, f"{action}_{self.name}")  # type: ignore[no-any-return]


_JSON = _Format("json", holds_decisions=True)
_WORKBOOK = _Format("xlsx", holds_decisions=True)
_FORMATS = {
    ".bif": _Format("bif"),
    **dict.fromkeys(
        (".xml", ".xmlbif", ".bifxml"),
        _Format("xmlbif", ("normalize", "mission_time"), holds_decisions=True, assumes_recall=False),
    ),
    ".net": _Format("net", holds_decisions=True, assumes_recall=False),
    ".xdsl": _Format("xdsl", ("normalize", "parent_order"), holds_decisions=True),
    **dict.fromkeys((".dne", ".dnet"), _Format("dne", holds_decisions=True)),
    ".dsc": _Format("dsc", is_written=False),
    ".json": _JSON,
    ".uai": _Format("uai", ("parent_order",)),
    ".fg": _Format("fg", ()),
    ".gr": _Format("gr", ()),
    ".xlsx": _WORKBOOK,
}
# Files that only their own program opens, and the way from each to one of the formats above.
_EXPORTS = {
    ".neta": "open it in Netica and save it as .dne",
    ".hkb": "open it in Hugin and save it as .net",
    ".dsl": "open it in GeNIe and save it as .xdsl",
    **dict.fromkeys((".rda", ".rds", ".rdata"), "load it in R and save it with bnlearn's write.bif"),
}


def load(
    path: PathLike,
    *,
    normalize: bool = False,
    parent_order: Literal["standard", "reversed"] | None = None,
    encoding: str | None = None,
    recall: bool = False,
    mission_time: float | None = None,
) -> "Network | DynamicModel":
    """Read a model: BIF, XMLBIF, NET, XDSL, DNE, DSC, UAI, FG, GR or JSON, by its extension, gzipped or not.

    An `.xml` file may also be an Open-PSA fault tree, and an `.xlsx` file is a workbook from `save`.
    A file that has decisions or utilities gives a `DecisionNetwork`, and one with time a `DynamicModel`.

    Parameters
    ----------
    path
        The file.
    normalize
        Divide every row of a Bayesian network by its sum, however far that is from 1, as for counts.
    parent_order
        How a UAI BAYES or XDSL file lays out its tables: "standard" has the last parent changing fastest,
        and "reversed" the first, as aGrUM writes them. Needed only where the file looks like aGrUM's.
    encoding
        The encoding of a file that is not UTF-8 or UTF-16, such as "cp1250". By default it is what an XML
        declaration says, or else Windows-1252, with a warning.
    recall
        Let each decision know all that the earlier ones knew, even in XMLBIF and NET, where a decision
        otherwise knows only its parents.
    mission_time
        The hours for which an Open-PSA file's failure rates apply, if it refers to the mission time.

    Examples
    --------
    >>> load("examples/asia.bif")
    <Bayesian network: 8 variables, 8 factors>
    """
    kind = extension(path)
    if kind in _EXPORTS:
        raise FormatError(f"{path}: a {kind} file cannot be read; {_EXPORTS[kind]}")
    if kind not in _FORMATS:
        raise _unknown_extension(path, list(_FORMATS))
    options = _FORMATS[kind].options
    if parent_order not in (None, "standard", "reversed"):
        raise FormatError(f"parent_order must be 'standard' or 'reversed', not {parent_order!r}")
    if parent_order == "reversed" and "parent_order" not in options:
        raise FormatError(f"{path}: only UAI and XDSL files have a parent order to choose")
    if normalize and "normalize" not in options:
        raise FormatError(f"{path}: UAI, FG and GR files are taken as written, and have no rows to normalize")
    if mission_time is not None and "mission_time" not in options:
        raise FormatError(f"{path}: only Open-PSA files have a mission time")
    if mission_time is not None and not (is_number(mission_time) and 0 <= mission_time < np.inf):
        raise FormatError(f"mission_time= must be a number of hours, not {mission_time!r}")
    given = {"normalize": normalize, "parent_order": parent_order, "mission_time": mission_time}
    with collector_paused():
        source: Any = _workbook_path(path) if kind == ".xlsx" else read_source(path, encoding)
        read: Callable[..., Network | DynamicModel] = _FORMATS[kind].function("read")
        loaded = read(source, **{option: given[option] for option in options})
    if not recall:
        return loaded
    from sepset.decisions.information import with_recall
    from sepset.decisions.network import DecisionNetwork

    return with_recall(loaded) if isinstance(loaded, DecisionNetwork) else loaded


def options_of(path: PathLike) -> set[str]:
    """Of the options of `load` that only some formats have, those of a file's format."""
    return set(_FORMATS[kind].options) if (kind := extension(path)) in _FORMATS else set()


def save(model: "Network | DynamicModel", path: PathLike) -> None:
    """Write a model: BIF, XMLBIF, NET, XDSL, DNE, UAI, FG or JSON, by the extension, with `.gz` to gzip it.

    An `.xlsx` workbook holds any model, with a sheet for each table that a person can edit.
    A name that the format forbids is saved as a generated id, and restored on loading. If the format cannot
    store the model, that is an error, or a warning if only names are lost. JSON stores any model, and a PACE
    `.gr` file only its graph. An existing file is replaced atomically.
    """
    from sepset.decisions.information import refuse_if_recall_matters, with_recall
    from sepset.decisions.network import DecisionNetwork
    from sepset.temporal.dynamic_model import DynamicModel

    writable = {kind: each for kind, each in _FORMATS.items() if each.is_written}
    if (chosen := writable.get(extension(path))) is None:
        raise _unknown_extension(path, list(writable))
    if not isinstance(model, DynamicModel):
        outline_of(_probabilities_of(model))
    if chosen is _WORKBOOK:
        with replacing(_workbook_path(path)) as draft:
            draft.write_bytes(chosen.function("write")(model))
        return
    if isinstance(model, DynamicModel):
        if chosen is not _JSON:
            raise FormatError(
                f"{path}: the format holds no dynamic model; use .json or .xlsx, or unroll it first"
            )
        _write_text(chosen.function("write")(model), path)
        return
    variables = outline_of(_probabilities_of(model)).variables
    if variables.real and chosen.name not in ("json", "gr"):
        name = variables.names[variables.real[0]]
        raise FormatError(f"{path}: the format cannot hold the real variable {name!r}; use .json or .xlsx")
    if not (isinstance(model, Model) or chosen.holds_decisions):
        raise FormatError(
            f"{path}: the format holds no decisions or utilities; use .xdsl, .net, .xml, .dne, .json or .xlsx"
        )
    if isinstance(model, DecisionNetwork) and chosen.assumes_recall and chosen is not _JSON:
        refuse_if_recall_matters(model)
        model = with_recall(model)
    _write_text(chosen.function("write")(model), path)
    if model.saved_evidence and chosen is not _JSON:
        warnings.warn(
            f"{path}: the findings saved on {listing(model.saved_evidence)} are left out; .json keeps them",
            stacklevel=2,
        )


def load_evidence(path: PathLike, model: "Network", *, encoding: str | None = None) -> dict[Name, Label]:
    """Read findings on `model`: from a `.json` object of labels, or else from a UAI file of positions.

    >>> load_evidence("examples/student.uai.evid", load("examples/student.uai"))
    {3: 1}
    """
    from sepset.formats.models import json, uai

    read = json.read_json_evidence if extension(path) == ".json" else uai.read_uai_evidence
    return read(read_source(path, encoding), _probabilities_of(model))


def _probabilities_of(model: "Network") -> Model:
    from sepset.decisions.network import DecisionNetwork, chance_model_of

    return chance_model_of(model) if isinstance(model, DecisionNetwork) else model


def load_query(path: PathLike, model: "Network", *, encoding: str | None = None) -> list[Name]:
    """Read the variables of a UAI query file, for `marginal_map`."""
    from sepset.formats.models.uai import read_uai_query

    return read_uai_query(read_source(path, encoding), _probabilities_of(model))


def load_decomposition(path: PathLike, model: Model, *, encoding: str | None = None) -> tuple[Name, ...]:
    """Read a PACE `.td` file, check that it is a tree decomposition of `model`, and give it as an order.

    Vertex i is the model's i-th variable. Every cluster of the order lies within one of the file's bags.
    """
    from sepset.formats.models.td import read_td

    source = read_source(path, encoding)
    with collector_paused():
        return outline_of(model).variables.named(read_td(source, model).tolist())


def save_decomposition(model: Model, order: Iterable[Name] | str, path: PathLike) -> None:
    """Write the junction tree of an order, or of a method's order, as a PACE `.td` file."""
    from sepset.formats.models.td import write_td
    from sepset.inference.orders import elimination_order
    from sepset.inference.settings import check_order

    check_decomposition_name(path)
    variables = outline_of(model).variables
    positions = check_order(variables, elimination_order(model, order) if isinstance(order, str) else order)
    if not isinstance(positions, np.ndarray):
        raise ModelError("order must be a list of variables or the name of a method, not None")
    with collector_paused():
        _write_text(write_td(model, positions), path)


def check_decomposition_name(path: PathLike) -> None:
    """Refuse a path that `save_decomposition` would, so that a model's file is never written over."""
    if extension(path) != ".td":
        raise _unknown_extension(path, [".td"])


def _workbook_path(path: PathLike) -> Path:
    for module in ("python_calamine", "xlsxwriter"):
        require_extra(module, "tables")
    if Path(path).suffix.lower() == ".gz":
        raise FormatError(f"{path}: a workbook is compressed already, so its name must end in .xlsx")
    return Path(path)


def _write_text(pieces: Iterable[str], path: PathLike) -> None:
    with replacing(path) as draft:
        try:
            with opener(draft.name)(draft, "wt", encoding="utf-8", newline="") as file:
                file.writelines(pieces)
        except (FormatError, UnicodeError) as error:
            raise FormatError(f"{path}: {error}") from None


def _unknown_extension(path: PathLike, known: list[str]) -> FormatError:
    return FormatError(
        f"{path}: the name must end in one of {', '.join(known)} (then .gz, if gzipped) to give the format"
    )
