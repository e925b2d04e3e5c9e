"""Log Z as a differentiable function of PyTorch tensors. It needs the `torch` extra."""

from functools import cache
from typing import TYPE_CHECKING, Any

from sepset.inference.batch.given_findings import BatchFindings
from sepset.inference.junction_tree import JunctionTree
from sepset.runtime.errors import ModelError
from sepset.runtime.extras import require_extra

if TYPE_CHECKING:
    from torch import Tensor


def log_z(tree: JunctionTree, log_entries: "Tensor", evidence: BatchFindings = None) -> "Tensor":
    """The log Z of `tree.evaluate`, whose marginals are its gradient.

    It is first order only: taking a second derivative raises an error. An impossible member has a log Z of
    -inf and a gradient of zero.

    Parameters
    ----------
    tree
        A junction tree of a model with the structure wanted.
    log_entries
        A CPU tensor of float32 or float64, of shape (..., entries). The result has its type and the shape
        (...). The arithmetic is in float64 for both.
    evidence
        As in `JunctionTree.evaluate`.
    """
    require_extra("torch", "torch")
    import torch

    if not isinstance(tree, JunctionTree):
        raise ModelError(f"expected a sepset.JunctionTree, not {type(tree).__name__}")
    if not isinstance(log_entries, torch.Tensor):
        raise ModelError(f"expected a tensor, not {type(log_entries).__name__}; tree.evaluate takes arrays")
    if log_entries.device.type != "cpu" or log_entries.dtype not in (torch.float32, torch.float64):
        raise ModelError(
            f"log_entries must be float32 or float64 on the CPU, and is {log_entries.dtype} on "
            f"{log_entries.device}; .cpu() and .float() convert it, and gradients pass through them"
        )
    # `torch.compile` cannot trace the engine, and so must call it as it is.
    return torch.compiler.disable(_apply)(log_entries, tree, evidence)


def _apply(*arguments: Any) -> Any:
    return _autograd_function().apply(*arguments)


@cache
def _autograd_function() -> Any:
    """Made on first use, so that this module imports without PyTorch."""
    import torch

    class LogZ(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, log_entries: Any, tree: JunctionTree, evidence: BatchFindings) -> Any:
            logs, marginals = tree.evaluate(log_entries.numpy(force=True), evidence)
            context.save_for_backward(log_entries, torch.from_numpy(marginals).to(log_entries.dtype))
            return torch.as_tensor(logs, dtype=log_entries.dtype)

        @staticmethod
        def backward(context: Any, slope: Any) -> Any:
            return slope[..., None] * Marginals.apply(*context.saved_tensors), None, None

    class Marginals(torch.autograd.Function):  # type: ignore[misc]
        """Ties the marginals to the entries, since autograd would otherwise take them for constants."""

        @staticmethod
        def forward(context: Any, log_entries: Any, marginals: Any) -> Any:
            return marginals

        @staticmethod
        def backward(context: Any, slope: Any) -> Any:
            raise RuntimeError("sepset.torch.log_z is first order: it has no second derivative")

    return LogZ
