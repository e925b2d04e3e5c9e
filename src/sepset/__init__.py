"""Exact inference in discrete graphical models: Markov networks, factor graphs and Bayesian networks."""

from sepset.formats import load, load_evidence
from sepset.inference.answers import Decoding, Samples
from sepset.inference.elimination import Elimination, eliminate
from sepset.inference.grids import decode_grid
from sepset.inference.junction_tree import JunctionTree
from sepset.inference.orders import Cost, elimination_order, estimate, width
from sepset.inference.posterior import Posterior, infer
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
    "decode_grid",
    "eliminate",
    "elimination_order",
    "estimate",
    "infer",
    "load",
    "load_evidence",
    "propose_groups",
    "width",
]
