"""Exact inference in discrete graphical models: Markov networks, factor graphs and Bayesian networks."""

from sepset.model.display import Displayed as _Displayed
from sepset.released import register_moved_modules as _register_moved_modules

__version__ = "0.3.0"

# Each public name is imported on first use, so that the command is ready for Ctrl-C before NumPy loads.
TYPE_CHECKING = False  # Type checkers know this name, and importing `typing` for it takes time.

if TYPE_CHECKING:
    from sepset.cases.table import NotPlainError as NotPlainError
    from sepset.decisions.network import DecisionNetwork as DecisionNetwork
    from sepset.decisions.policy import Policy as Policy
    from sepset.decisions.strategy import Strategy as Strategy
    from sepset.decisions.utility import Utility as Utility
    from sepset.formats import (
        load as load,
        load_decomposition as load_decomposition,
        load_evidence as load_evidence,
        load_query as load_query,
        save as save,
        save_decomposition as save_decomposition,
    )
    from sepset.formats.interop import (
        from_pgmpy as from_pgmpy,
        from_pyagrum as from_pyagrum,
        to_networkx as to_networkx,
        to_pgmpy as to_pgmpy,
        to_pyagrum as to_pyagrum,
    )
    from sepset.inference.answers import Samples as Samples
    from sepset.inference.approximation.result import (
        Approximation as Approximation,
        ApproximationInterrupt as ApproximationInterrupt,
    )
    from sepset.inference.comparison import compare_orders as compare_orders
    from sepset.inference.decoding.assignments import Decoding as Decoding, SearchInterrupt as SearchInterrupt
    from sepset.inference.decoding.by_cuts import UnfitError as UnfitError
    from sepset.inference.decoding.grids import decode_grid as decode_grid
    from sepset.inference.junction_tree import JunctionTree as JunctionTree
    from sepset.inference.orders import (
        Cost as Cost,
        elimination_order as elimination_order,
        estimate as estimate,
        width as width,
    )
    from sepset.inference.posterior import Posterior as Posterior, infer as infer
    from sepset.inference.stepwise.elimination import Elimination as Elimination, eliminate as eliminate
    from sepset.inference.treewidth import Treewidth as Treewidth, treewidth as treewidth
    from sepset.learning.bootstrap import edge_strengths as edge_strengths
    from sepset.learning.differences import Comparison as Comparison, compare as compare
    from sepset.learning.fit import fit as fit
    from sepset.learning.learn import learn as learn
    from sepset.model.bayesian import FamilyError as FamilyError
    from sepset.model.factor import Factor as Factor
    from sepset.model.gates import LargeGateError as LargeGateError
    from sepset.model.gaussian import Gaussian as Gaussian
    from sepset.model.intervals import Intervals as Intervals
    from sepset.model.model import Model as Model
    from sepset.planning.grouping import propose_groups as propose_groups
    from sepset.runtime.errors import (
        EvidenceError as EvidenceError,
        FormatError as FormatError,
        ImpossibleEvidenceError as ImpossibleEvidenceError,
        ModelError as ModelError,
        SepsetError as SepsetError,
        TooWideError as TooWideError,
        UnknownNameError as UnknownNameError,
        WorkerError as WorkerError,
    )
    from sepset.temporal.dynamic_model import DynamicModel as DynamicModel
    from sepset.temporal.online import Filter as Filter
    from sepset.temporal.template import Lag as Lag
    from sepset.temporal.track import Track as Track
    from sepset.views.explanation import Explanation as Explanation, explain as explain
    from sepset.views.pictures import Picture as Picture, draw as draw
else:
    _EXPORTS = {
        "cases.table": ["NotPlainError"],
        "decisions.network": ["DecisionNetwork"],
        "decisions.policy": ["Policy"],
        "decisions.strategy": ["Strategy"],
        "decisions.utility": ["Utility"],
        "formats": [
            "load",
            "load_decomposition",
            "load_evidence",
            "load_query",
            "save",
            "save_decomposition",
        ],
        "formats.interop": ["from_pgmpy", "from_pyagrum", "to_networkx", "to_pgmpy", "to_pyagrum"],
        "inference.answers": ["Samples"],
        "inference.approximation.result": ["Approximation", "ApproximationInterrupt"],
        "inference.decoding.assignments": ["Decoding", "SearchInterrupt"],
        "inference.decoding.by_cuts": ["UnfitError"],
        "inference.comparison": ["compare_orders"],
        "inference.stepwise.elimination": ["Elimination", "eliminate"],
        "learning.bootstrap": ["edge_strengths"],
        "learning.differences": ["Comparison", "compare"],
        "learning.fit": ["fit"],
        "learning.learn": ["learn"],
        "inference.decoding.grids": ["decode_grid"],
        "inference.junction_tree": ["JunctionTree"],
        "inference.orders": ["Cost", "elimination_order", "estimate", "width"],
        "inference.posterior": ["Posterior", "infer"],
        "inference.treewidth": ["Treewidth", "treewidth"],
        "model.bayesian": ["FamilyError"],
        "model.gates": ["LargeGateError"],
        "model.factor": ["Factor"],
        "model.gaussian": ["Gaussian"],
        "model.intervals": ["Intervals"],
        "planning.grouping": ["propose_groups"],
        "model.model": ["Model"],
        "runtime.errors": [
            "EvidenceError",
            "FormatError",
            "ImpossibleEvidenceError",
            "ModelError",
            "SepsetError",
            "TooWideError",
            "UnknownNameError",
            "WorkerError",
        ],
        "temporal.dynamic_model": ["DynamicModel"],
        "temporal.online": ["Filter"],
        "temporal.template": ["Lag"],
        "temporal.track": ["Track"],
        "views.explanation": ["Explanation", "explain"],
        "views.pictures": ["Picture", "draw"],
    }
    _MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        from importlib import import_module
        from importlib.util import find_spec

        from sepset.runtime.collector import collector_paused

        if name in _MODULE_OF:
            with collector_paused():
                globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
            return globals()[name]
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")  # As in `sepset.formats`.
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__} - {"TYPE_CHECKING"})


def _render(subject: _Displayed) -> str:
    from sepset.views.notebook import display

    return display(subject)


_Displayed._repr_html_ = _render  # type: ignore[attr-defined]
_register_moved_modules()
