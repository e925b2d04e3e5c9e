"""Read models and evidence from files: one module for each format."""

from typing import Literal

from sepset.formats.bif import read_bif
from sepset.formats.source import PathLike, extension, read_source
from sepset.formats.uai import read_uai, read_uai_evidence
from sepset.model.model import Model
from sepset.model.variables import Label, Name
from sepset.runtime.errors import FormatError


def load(path: PathLike, *, uai_parents: Literal["standard", "reversed"] | None = None) -> Model:
    """Read a model. The extension gives the format: `.bif` or `.uai`, with `.gz` after it if gzipped.

    Parameters
    ----------
    path
        The file.
    uai_parents
        How a UAI BAYES file lays out its tables: "standard" has the last parent changing fastest, and
        "reversed" the first, as aGrUM writes them. Needed only where the file looks like aGrUM's.

    Examples
    --------
    >>> load("examples/asia.bif")
    <Bayesian network: 8 variables, 8 factors>
    """
    match extension(path):
        case ".bif":
            return read_bif(read_source(path))
        case ".uai":
            return read_uai(read_source(path), uai_parents)
    raise FormatError(f"{path}: the name must end in .bif or .uai (then .gz, if gzipped) to give the format")


def load_evidence(path: PathLike, model: Model) -> dict[Name, Label]:
    """Read a UAI evidence file, whose numbers are positions, as findings on `model`.

    >>> load_evidence("examples/student.uai.evid", load("examples/student.uai"))
    {3: 1}
    """
    return read_uai_evidence(read_source(path), model)
