"""A solved decision network as text, as JSON and as tables."""

from collections.abc import Mapping
from itertools import islice

from sepset.decisions.policy import Policy, Rule, always_best, possible_rules
from sepset.decisions.strategy import Strategy
from sepset.model.printing import joined, printable
from sepset.model.variables import Label, Name
from sepset.runtime.memory import RAISE_MEMORY, require_for_answer
from sepset.views.json_documents import as_json, dump
from sepset.views.terminal import align
from sepset.views.text_tables import MOST_ROWS, TextTable, rows_shown

# About what listing a rule holds: for the rule, and for each letter of its situation.
_BYTES_PER_RULE, _BYTES_PER_LETTER = 700, 6


def policy_table(policy: Policy, most_rows: int = MOST_ROWS) -> TextTable:
    """A row for each situation that can arise, with its best options and their lead over the next."""
    count, rules = possible_rules(policy)
    rows = [
        [*map(printable, (*rule.situation, rule.advice)), "" if rule.margin is None else f"{rule.margin:.6g}"]
        for rule in islice(rules, most_rows)
    ]
    header = [*map(printable, (*policy.observations, policy.decision)), "margin"]
    return TextTable(header, rows, len(header) - 1, rows_shown(range(len(rows)), count))


def require_room_to_list(strategy: Strategy, most_rows: float, memory: int | None) -> None:
    """Refuse to list up to so many rules of each policy, if that is over the budget."""
    needed = 0
    for policy in strategy.policy.values():
        count, rules = possible_rules(policy)
        for rule in islice(rules, 1):
            size = _BYTES_PER_RULE + _BYTES_PER_LETTER * len(ascii(rule.situation))
            needed += int(min(count, most_rows)) * size
    advice = f"Give more evidence, or print a few rows as text with --limit. {RAISE_MEMORY}"
    require_for_answer(needed, memory, "Listing the policies", advice)


def show_strategy(
    strategy: Strategy,
    worth: Mapping[Name, float],
    shares: Mapping[Label, float],
    own: Mapping[Name, float],
    most_rows: int,
) -> str:
    """The first action and its options, each open decision's policy, and the `worth` of some variables."""
    parts = [f"Expected utility: {strategy.expected_utility:.10g}"]
    if (first := strategy.next_decision) is not None:
        policy = strategy.policy[first]
        if best := always_best(policy):
            action = f"{first} = {' or '.join(map(str, best))}" + " (tie)" * (len(best) > 1)
        else:
            action = f"{first} depends on {joined(policy.observations)}; see its policy"
        parts[0] = f"Best first action: {printable(action)}\n{parts[0]}"
        heading = "expected utility" + " if always taken" * bool(policy.observations)
        rows = [[printable(option), f"{value:.10g}"] for option, value in strategy.options(first).items()]
        parts.append(align([[printable(first), heading], *rows]))
    if shares:
        rows = [[printable(option), f"{share:.1%}"] for option, share in shares.items()]
        parts.append(align([[printable(first), "draws in which it is best"], *rows]))
    if own:
        rows = [[printable(name), f"{value:.10g}"] for name, value in own.items()]
        parts.append(align([["utility", "expected value"], *rows]))
    for name in strategy.open_decisions:
        if (policy := strategy.policy[name]).observations or name != first:
            table = policy_table(policy, most_rows)
            footer = f"\n{table.footer}; --limit shows more" * bool(table.footer)
            parts.append(f"Policy for {printable(name)}\n{align([table.header, *table.rows])}{footer}")
    if worth:
        rows = [[printable(name), f"{value:.10g}"] for name, value in worth.items()]
        parts.append(align([["variable", "value of information"], *rows]))
    return "\n\n".join(parts)


def strategy_json(strategy: Strategy, worth: Mapping[Name, float], shares: Mapping[Label, float]) -> str:
    """A strategy with every rule that can arise. Names and options are keys, so they become text."""
    first = strategy.next_decision
    options = {} if first is None else strategy.options(first)
    policies = {
        str(name): {
            "observations": policy.observations,
            "rules": [*map(Rule._asdict, possible_rules(policy)[1])],
        }
        for name, policy in strategy.policy.items()
    }
    return dump(
        expected_utility=strategy.expected_utility,
        expected_utilities=as_json(strategy.expected_utilities),
        acceptability=as_json(shares),
        decision=first,
        best=[] if first is None else always_best(strategy.policy[first]),
        options=as_json(options),
        policies=policies,
        value_of_information=as_json(worth),
    )
