"""Divide a network's variables into connected blocks that share no factor."""

import numpy as np

from sepset.runtime.arrays import Ints
from sepset.runtime.kernels import kernel_with
from sepset.runtime.machine import unsigned
from sepset.search.cost_network import CostNetwork

_UNSEEN, _BETWEEN = -2, -1


def blocks_of(network: CostNetwork, seeds: Ints, size: int) -> Ints:
    """Each variable's block, or a negative number. Blocks grow breadth first from the seeds, up to a size."""
    blocks = np.full(network.size, _UNSEEN)
    _grow(network, seeds, size, blocks, np.empty(network.size, np.int64))
    return blocks


@kernel_with(steady=True)
def _grow(network: CostNetwork, seeds: Ints, size: int, blocks: Ints, queue: Ints) -> None:
    block = 0
    for seed in seeds:
        if blocks[seed] != _UNSEEN:
            continue
        queue[0], taken, queued = seed, 0, 1
        while taken < min(queued, size):
            variable = queue[taken]
            blocks[variable], taken = block, taken + 1
            for at in range(network.adjacent_starts[variable], network.adjacent_starts[variable + 1]):
                link = network.links[unsigned(network.adjacent[unsigned(at)])]
                for place in range(link["first"], link["last"]):
                    other = network.links[unsigned(place)]["variable"]
                    if blocks[unsigned(other)] == _UNSEEN:
                        blocks[other], queue[queued], queued = _BETWEEN, other, queued + 1
        block += 1
