"""Exact inference in discrete graphical models: Markov networks, factor graphs and Bayesian networks."""

from sepset.formats import load, load_evidence, load_query, save
from sepset.formats.interop import from_pgmpy, from_pyagrum, to_networkx, to_pgmpy, to_pyagrum
from sepset.inference.answers import Decoding, Samples
from sepset.inference.elimination import Elimination, eliminate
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
)

__all__ = [
    "Cost",
    "Decoding",
    "Elimination",
    "EvidenceError",
    "Factor",
    "FormatError",
    "ImpossibleEvidenceError",
    "JunctionTree",
    "Model",
    "ModelError",
    "Posterior",
    "Samples",
    "SepsetError",
    "TooWideError",
    "Treewidth",
    "decode_grid",
    "eliminate",
    "elimination_order",
    "estimate",
    "from_pgmpy",
    "from_pyagrum",
    "infer",
    "load",
    "load_evidence",
    "load_query",
    "propose_groups",
    "save",
    "to_networkx",
    "to_pgmpy",
    "to_pyagrum",
    "treewidth",
    "width",
]
