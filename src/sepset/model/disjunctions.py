"""AND and OR gates as disjunctions of literals, and the extraction of the inputs that they share."""

import heapq
import math
from collections import Counter, defaultdict
from itertools import chain, combinations
from typing import TypeAlias

# A variable, one of its states, and True for "it is in that state" or False for "it is in another".
Literal: TypeAlias = tuple[int, int, bool]
# The first literal holds exactly when any of the others does. An AND gate has all of them negated.
Disjunction: TypeAlias = tuple[Literal, set[Literal]]

# Gates that have more pairs of shared inputs than this are too dense for pairing to narrow them.
_MOST_PAIRS = 200_000


def literal(variable: int, state: int, holds: bool, cardinality: int) -> Literal:
    """A literal in its one spelling, which for a variable with two states names state 1."""
    return (variable, 1, not holds) if cardinality == 2 and state == 0 else (variable, state, holds)


def share_inputs(gates: list[Disjunction], first_helper: int) -> None:
    """Give inputs that several gates have in common a gate of their own, in place.

    The new gates are appended, and their outputs are variables from `first_helper` up. As in the Re-Pair
    compressor, the pair of inputs that is in most gates goes first.
    """
    given, readers = len(gates), defaultdict[Literal, set[int]](set)
    for number, (_, inputs) in enumerate(gates):
        for each in inputs:
            readers[each].add(number)

    def extract(numbers: set[int], common: set[Literal]) -> Literal:
        output = (first_helper + len(gates) - given, 1, True)
        for each in common:
            readers[each] = readers[each] - numbers | {len(gates)}
        for number in numbers:
            gates[number][1].difference_update(common)
            gates[number][1].add(output)
        gates.append((output, common))
        readers[output] = numbers
        return output

    # Inputs with the same readers go together at once, which leaves far fewer pairs.
    alike = defaultdict[frozenset[int], set[Literal]](set)
    for each in sorted(each for each, numbers in readers.items() if len(numbers) > 1):
        alike[frozenset(readers[each])].add(each)
    for same_readers, common in alike.items():
        if len(common) > 1:
            extract(set(same_readers), common)

    shared = [sorted(each for each in inputs if len(readers[each]) > 1) for _, inputs in gates]
    if sum(math.comb(len(each), 2) for each in shared) > _MOST_PAIRS:
        return
    pairs = Counter(chain.from_iterable(combinations(each, 2) for each in shared))
    waiting = [(-count, *pair) for pair, count in pairs.items() if count > 1]
    heapq.heapify(waiting)
    while waiting:
        priority, first, second = heapq.heappop(waiting)
        if len(both := readers[first] & readers[second]) == -priority:
            output = extract(both, set.intersection(*(gates[number][1] for number in both)))
            for other, count in Counter(chain.from_iterable(gates[number][1] for number in both)).items():
                if count > 1 and other != output:
                    heapq.heappush(waiting, (-count, other, output))
        elif len(both) > 1:
            heapq.heappush(waiting, (-len(both), first, second))
