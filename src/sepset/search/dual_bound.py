"""Raise a lower bound by moving costs between tables, and read an assignment off the result.

This is block-coordinate ascent on the dual of the local polytope, in the order and with the weights of
sequential reweighted message passing (SRMP), which on pairwise models is TRW-S.
"""

from typing import NamedTuple

from sepset.runtime.arrays import Ints, Record
from sepset.runtime.kernels import helper, kernel_with
from sepset.runtime.machine import unsigned
from sepset.search.cost_network import FORBIDDEN, LARGEST_MESSAGE, CostNetwork, plain_seconds

# Rows at least this long are worth running through in vectors, dead states and all.
_LONG_ROW = 8


class Scratch(NamedTuple):
    """Room for a list of a table's rows, for a variable's states, and for every state's `beliefs`."""

    offsets: Ints
    addends: Ints
    least: Ints
    beliefs: Ints


@helper
def _min_marginal(network: CostNetwork, link: Record, states: Ints, scratch: Scratch) -> None:
    """Set `least` to a factor's least cost for each state of one variable, but for that variable's message.

    The other variables range over their live states, or have those of `states` where that is not negative.
    """
    costs, unary, messages = network.costs, network.unary, network.messages
    offsets, addends, least, _ = scratch
    count, stride = link["count"], link["stride"]
    last = network.links[unsigned(link["last"] - 1)]
    if stride >= _LONG_ROW and stride == last["count"] and link["last"] - link["first"] == 2:  # noqa: SIM102
        if states[last["variable"]] < 0:
            for at in range(stride):
                is_live = unary[unsigned(last["states"] + at)] < FORBIDDEN
                addends[at] = -messages[unsigned(last["message"] + at)] if is_live else FORBIDDEN
            for state in range(count):
                best, row = FORBIDDEN, link["table"] + state * stride
                if unary[unsigned(link["states"] + state)] < FORBIDDEN:
                    for at in range(stride):
                        best = min(best, costs[unsigned(row + at)] + addends[unsigned(at)])
                least[state] = best
            return
    rows, offsets[0], addends[0] = 1, link["table"], 0
    for place in range(link["last"] - 1, link["first"] - 1, -1):  # Rows then come in the table's order.
        other = network.links[unsigned(place)]
        if other["variable"] == link["variable"]:
            continue
        # The list grows in place, so the first live state, which overwrites it, is taken last.
        chosen, end, held = states[unsigned(other["variable"])], rows, -1
        for state in range(max(chosen, 0), chosen + 1 if chosen >= 0 else other["count"]):
            if unary[unsigned(other["states"] + state)] >= FORBIDDEN:
                continue
            if held < 0:
                held = state
                continue
            step, message = state * other["stride"], messages[unsigned(other["message"] + state)]
            row = 0
            while row < rows:
                offsets[unsigned(end)] = offsets[unsigned(row)] + step
                addends[unsigned(end)] = addends[unsigned(row)] - message
                row, end = row + 1, end + 1
        held = max(held, 0)
        step, message = held * other["stride"], messages[unsigned(other["message"] + held)]
        for row in range(rows):
            offsets[unsigned(row)] += step
            addends[unsigned(row)] -= message
        rows = end
    if stride == 1 and count >= _LONG_ROW:
        for state in range(count):
            least[unsigned(state)] = FORBIDDEN
        for row in range(rows):
            offset, addend = offsets[unsigned(row)], addends[unsigned(row)]
            for state in range(count):
                least[unsigned(state)] = min(least[unsigned(state)], costs[unsigned(offset + state)] + addend)
        return
    for state in range(count):
        best, row = FORBIDDEN, 0
        while row < rows:
            best = min(
                best, costs[unsigned(offsets[unsigned(row)] + state * stride)] + addends[unsigned(row)]
            )
            row += 1
        least[unsigned(state)] = best


@kernel_with(plain_seconds, steady=True)
def sweep(
    network: CostNetwork, scratch: Scratch, states: Ints, first: int, last: int, gap: int, assigns: bool
) -> int:
    """Visit the variables from `first` up or down to `last`, and return the cost that is taken out of them.

    Each gathers the costs of its factors and passes them on. States that cost `gap` or more are forbidden,
    and so a result of `gap` or more shows that every assignment costs that much.

    With `assigns`, no cost moves. Each variable gets its best state given those before it, and the result
    is what the assignment costs. `states` must start as -1.
    """
    unary, messages, least, beliefs = network.unary, network.messages, scratch.least, scratch.beliefs
    total, is_forward = 0, first < last
    for variable in range(first, last, 1 if is_forward else -1):
        start = network.state_starts[variable]
        count = network.state_starts[variable + 1] - start
        begin, end, onward = network.adjacent_starts[variable], network.adjacent_starts[variable + 1], 0
        for state in range(start, start + count):
            beliefs[unsigned(state)] = unary[unsigned(state)]
        for at in range(begin, end):
            link = network.links[unsigned(network.adjacent[unsigned(at)])]
            onward += link["later"] if is_forward else link["earlier"]
            if not (link["earlier"] if is_forward else link["later"]):
                continue
            _min_marginal(network, link, states, scratch)
            for state in range(count):
                belief, place = beliefs[unsigned(start + state)], unsigned(link["message"] + state)
                moved = least[unsigned(state)] - messages[place]
                if belief >= gap or belief + moved >= gap:
                    beliefs[unsigned(start + state)] = FORBIDDEN
                    continue
                if not assigns:
                    moved = min(moved, LARGEST_MESSAGE - messages[place])
                    messages[place] += moved
                beliefs[unsigned(start + state)] = belief + moved
        best = start
        for state in range(start + 1, start + count):
            best = state if beliefs[unsigned(state)] < beliefs[unsigned(best)] else best
        lowest = beliefs[best]
        if assigns:
            states[variable] = best - start
            total = min(total + unary[best], FORBIDDEN)
            for at in range(begin, end):
                link = network.links[unsigned(network.adjacent[unsigned(at)])]
                if not link["later"]:
                    total = min(total + _cost(network, link, states), FORBIDDEN)
            continue
        total, gap = total + lowest, gap - lowest
        if gap <= 0:
            return int(total)
        # Each factor's share of the cost is rounded down, and the remainder stays in the unary cost.
        weight = (1 - 2.0**-50) / max(onward, end - begin - onward, 1)
        for state in range(count):
            belief = beliefs[unsigned(start + state)] - lowest
            belief = belief if belief < gap else FORBIDDEN
            unary[unsigned(start + state)] = beliefs[unsigned(start + state)] = belief
            least[unsigned(state)] = int(belief * weight) if belief < gap else 0
        for at in range(begin, end):
            link = network.links[unsigned(network.adjacent[unsigned(at)])]
            if link["later"] if is_forward else link["earlier"]:
                for state in range(count):
                    place = unsigned(link["message"] + state)
                    moved = min(least[unsigned(state)], LARGEST_MESSAGE + messages[place])
                    messages[place] -= moved
                    unary[unsigned(start + state)] -= moved
    return total


@helper
def _cost(network: CostNetwork, link: Record, states: Ints) -> int:
    entry, sent = link["table"], 0
    for place in range(link["first"], link["last"]):
        other = network.links[unsigned(place)]
        state = states[unsigned(other["variable"])]
        entry, sent = entry + state * other["stride"], sent + network.messages[other["message"] + state]
    # Only costs between live states are sure not to be negative.
    return FORBIDDEN if network.costs[entry] >= FORBIDDEN else max(0, int(network.costs[entry] - sent))
