"""`sepset.torch.log_z`. All but one test need PyTorch, which is in no extra but its own."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from oracle import random_grid

import sepset


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def tree():
    return sepset.JunctionTree(random_grid(2, 2))


def entries(torch, *shape, dtype="float64"):
    logs = np.random.default_rng(0).normal(size=(*shape, 24)).astype(dtype)
    return torch.tensor(logs, requires_grad=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "evidence"),
    [((), None), ((5,), {0: 1}), ((2, 2), None), ((4,), [{0: 1}, {}, {1: 0}, {3: 1}]), ((), [{0: 1}, {}])],
)
def test_gradcheck(torch, tree, shape, evidence):
    mask = torch.where(torch.arange(24) == 9, -torch.inf, 0)
    assert torch.autograd.gradcheck(
        lambda logs: sepset.torch.log_z(tree, logs + mask, evidence), entries(torch, *shape)
    )


def test_single_precision_comes_back_as_it_went_in(torch, tree):
    logs = entries(torch, 6, dtype="float32")
    log_z = sepset.torch.log_z(tree, logs)
    log_z.sum().backward()
    expected = tree.evaluate(logs.detach().numpy())
    assert log_z.dtype == logs.grad.dtype == torch.float32
    np.testing.assert_allclose(log_z.detach().numpy(), expected[0], rtol=1e-6)
    np.testing.assert_allclose(logs.grad.numpy(), expected[1], rtol=1e-6)


def test_an_impossible_member_has_no_gradient(torch, tree):
    logs, mask = entries(torch, 4), torch.zeros(4, 24)
    mask[1, :2] = -torch.inf
    sepset.torch.log_z(tree, logs + mask).sum().backward()
    np.testing.assert_allclose(logs.grad.sum(dim=1).numpy(), [8, 0, 8, 8])


def test_a_second_derivative_is_refused(torch, tree):
    logs = entries(torch)
    (slopes,) = torch.autograd.grad(
        sepset.torch.log_z(tree, logs) + logs.square().sum(), logs, create_graph=True
    )
    with pytest.raises(RuntimeError, match="first order"):
        slopes.sum().backward()
    with pytest.raises(RuntimeError, match="first order"):
        torch.autograd.functional.hessian(lambda logs: sepset.torch.log_z(tree, logs), logs)


def test_other_arguments_are_explained(torch, tree):
    for bad in (np.zeros(24), torch.zeros(24, dtype=torch.float16), torch.zeros(24, device="meta")):
        with pytest.raises(sepset.ModelError, match=r"tensor|float32 or float64 on the CPU"):
            sepset.torch.log_z(tree, bad)
    with pytest.raises(sepset.ModelError, match="JunctionTree"):
        sepset.torch.log_z(tree.model, torch.zeros(24))


def test_without_pytorch_the_error_names_the_extra():
    code = "import sys; sys.modules['torch'] = None; import sepset.torch; sepset.torch.log_z(None, None)"
    assert "[torch]" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def test_it_can_be_called_from_a_compiled_function(torch):
    tree = sepset.JunctionTree(sepset.Model({"coin": 2}, [sepset.Factor(["coin"], [1, 1])]))
    entries = torch.log(torch.tensor([1.0, 3.0])).requires_grad_()
    with warnings.catch_warnings(action="ignore"):  # PyTorch tells of each break in its graph.
        warnings.filterwarnings("error", ".*Silent incorrectness")
        torch.compile(lambda logs: 2 * sepset.torch.log_z(tree, logs), backend="aot_eager")(
            entries
        ).backward()
    assert entries.grad.tolist() == pytest.approx([0.5, 1.5])


@pytest.mark.parametrize("weights", [[1.0] * 5, [0.2] * 5, [1, -2, 0, 0.5, 3]])
def test_shared_tables_get_the_gradients_of_a_plain_recursion(torch, weights):
    generator, weights = torch.Generator().manual_seed(0), torch.tensor(weights, dtype=torch.float64)
    scores, transitions = (
        torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True)
        for shape in ((5, 3, 4), (4, 4))
    )
    tree = sepset.JunctionTree(sepset.Model.pairwise([[1] * 4] * 3, [(0, 1), (1, 2)], [[1] * 4] * 4))
    found, message = sepset.torch.log_z(tree, {range(3): scores, (3, 4): transitions}), scores[:, 0]
    for step in (1, 2):
        message = torch.logsumexp(message[:, :, None] + transitions, 1) + scores[:, step]
    expected = torch.logsumexp(message, 1)
    torch.testing.assert_close(found, expected)
    ours, theirs = (torch.autograd.grad(each @ weights, (scores, transitions)) for each in (found, expected))
    torch.testing.assert_close(ours, theirs)
