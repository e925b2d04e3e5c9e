"""Log Z as a differentiable function of PyTorch tensors. It needs the `torch` extra."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cache, reduce
from typing import TYPE_CHECKING, Any

from sepset.inference.batch.given_findings import BatchFindings
from sepset.inference.junction_tree import JunctionTree, weighted_gradients
from sepset.runtime.errors import ModelError
from sepset.runtime.extras import require_extra

if TYPE_CHECKING:
    from torch import Tensor


def log_z(
    tree: JunctionTree, log_entries: "Tensor | Mapping[Any, Tensor]", evidence: BatchFindings = None
) -> "Tensor":
    """The log Z of `tree.evaluate`, whose marginals are its gradient.

    It is first order only: taking a second derivative raises an error. An impossible member has a log Z of
    -inf and a gradient of zero.

    Parameters
    ----------
    tree
        A junction tree of a model with the structure wanted.
    log_entries
        A CPU tensor of float32 or float64, of shape (..., entries). The result has its type and the shape
        (...). The arithmetic is in float64 for both. Or a mapping of such tensors, as in
        `JunctionTree.evaluate`, so that tables which members or factors share are never copied.
    evidence
        As in `JunctionTree.evaluate`.
    """
    require_extra("torch", "torch")
    import torch

    if not isinstance(tree, JunctionTree):
        raise ModelError(f"expected a sepset.JunctionTree, not {type(tree).__name__}")
    keys = list(log_entries) if isinstance(log_entries, Mapping) else None
    tensors = list(log_entries.values()) if isinstance(log_entries, Mapping) else [log_entries]
    for tensor in tensors or [log_entries]:
        if not isinstance(tensor, torch.Tensor):
            raise ModelError(f"expected a tensor, not {type(tensor).__name__}; tree.evaluate takes arrays")
        if tensor.device.type != "cpu" or tensor.dtype not in (torch.float32, torch.float64):
            raise ModelError(
                f"log_entries must be float32 or float64 on the CPU, and is {tensor.dtype} on "
                f"{tensor.device}; .cpu() and .float() convert it, and gradients pass through them"
            )
    # `torch.compile` cannot trace the engine, and so must call it as it is.
    return torch.compiler.disable(_apply)(tree, evidence, keys, *tensors)


def _as_arrays(keys: list[Any] | None, tensors: Any) -> Any:
    arrays = [tensor.numpy(force=True) for tensor in tensors]
    return arrays[0] if keys is None else dict(zip(keys, arrays, strict=True))


def _apply(*arguments: Any) -> Any:
    return _autograd_function().apply(*arguments)


@cache
def _autograd_function() -> Any:
    """Made on first use, so that this module imports without PyTorch."""
    import torch

    class LogZ(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, tree: JunctionTree, evidence: Any, keys: Any, *tensors: Any) -> Any:
            logs, context.gradients = tree.evaluate(_as_arrays(keys, tensors), evidence)
            # The caller may change the evidence before the backward pass.
            context.question = tree, keys and deepcopy(evidence), keys
            context.save_for_backward(*tensors)
            return torch.as_tensor(logs, dtype=reduce(torch.promote_types, (each.dtype for each in tensors)))

        @staticmethod
        def backward(context: Any, weights: Any) -> Any:
            (tree, evidence, keys), tensors, gradients = (
                context.question,
                context.saved_tensors,
                context.gradients,
            )
            if keys is None:
                return None, None, None, weights[..., None] * FirstOrder.apply(gradients, *tensors)
            each = weights.numpy(force=True).astype(float).ravel()
            # A shared table's gradient is a sum over the members, so unequal weights need another run.
            if (each != each[:1]).any():
                scale, gradients = 1.0, weighted_gradients(tree, _as_arrays(keys, tensors), evidence, each)
            else:
                scale = each[:1].sum()
            pairs = zip(gradients.values(), tensors, strict=True)
            return (
                None,
                None,
                None,
                *(FirstOrder.apply(scale * own, tensor, weights) for own, tensor in pairs),
            )

    class FirstOrder(torch.autograd.Function):  # type: ignore[misc]
        """Ties a gradient to what it depends on, since autograd would otherwise take it for a constant."""

        @staticmethod
        def forward(context: Any, gradient: Any, tensor: Any, *others: Any) -> Any:
            return torch.as_tensor(gradient, dtype=tensor.dtype)

        @staticmethod
        def backward(context: Any, _: Any) -> Any:
            raise RuntimeError("sepset.torch.log_z is first order: it has no second derivative")

    return LogZ
