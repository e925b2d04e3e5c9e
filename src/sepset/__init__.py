"""Exact inference in discrete graphical models: Markov networks, factor graphs and Bayesian networks."""

from sepset.formats import load, load_decomposition, load_evidence, load_query, save, save_decomposition
from sepset.formats.interop import from_pgmpy, from_pyagrum, to_networkx, to_pgmpy, to_pyagrum
from sepset.inference.answers import Decoding, Samples
from sepset.inference.comparison import compare_orders
from sepset.inference.elimination import Elimination, eliminate
from sepset.inference.fitting import fit
from sepset.inference.grids import decode_grid
from sepset.inference.junction_tree import JunctionTree
from sepset.inference.orders import Cost, elimination_order, estimate, width
from sepset.inference.posterior import Posterior, infer
from sepset.inference.treewidth import Treewidth, treewidth
from sepset.model.factor import Factor
from sepset.model.grouping import propose_groups
from sepset.model.model import Model
from sepset.runtime.errors import (
    EvidenceError,
    FormatError,
    ImpossibleEvidenceError,
    ModelError,
    SepsetError,
    TooWideError,
    WorkerError,
)
from sepset.views.explanation import Explanation, explain
from sepset.views.pictures import Picture, draw

__all__ = [
    "Cost",
    "Decoding",
    "Elimination",
    "EvidenceError",
    "Explanation",
    "Factor",
    "FormatError",
    "ImpossibleEvidenceError",
    "JunctionTree",
    "Model",
    "ModelError",
    "Picture",
    "Posterior",
    "Samples",
    "SepsetError",
    "TooWideError",
    "Treewidth",
    "WorkerError",
    "compare_orders",
    "decode_grid",
    "draw",
    "eliminate",
    "elimination_order",
    "estimate",
    "explain",
    "fit",
    "from_pgmpy",
    "from_pyagrum",
    "infer",
    "load",
    "load_decomposition",
    "load_evidence",
    "load_query",
    "propose_groups",
    "save",
    "save_decomposition",
    "to_networkx",
    "to_pgmpy",
    "to_pyagrum",
    "treewidth",
    "width",
]
