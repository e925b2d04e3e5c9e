"""A solved decision network as text, as JSON and as tables, and the shapes of its nodes."""

from collections.abc import Mapping
from itertools import islice

from sepset.decisions.network import DecisionNetwork
from sepset.decisions.policy import Policy
from sepset.decisions.strategy import Strategy
from sepset.model.printing import joined, printable
from sepset.model.variables import Label, Name
from sepset.views.documents import dump
from sepset.views.tables import MOST_ROWS, Table, rows_shown
from sepset.views.terminal import align


def node_looks(network: DecisionNetwork) -> dict[Name, dict[str, object]]:
    """Graphviz attributes: ovals for chance variables, boxes for decisions and diamonds for utilities."""
    oval: dict[str, object] = {"shape": "ellipse", "style": "filled"}
    box = oval | {"shape": "box", "color": "#2e7d46", "fillcolor": "#e4f3e7"}
    diamond = oval | {"shape": "diamond", "color": "#9a7400", "fillcolor": "#fdf3cf", "margin": 0.02}
    utilities = {utility.name: diamond for utility in network.utilities}
    return dict.fromkeys(network.variables, oval) | dict.fromkeys(network.decisions, box) | utilities


def policy_table(policy: Policy, most_rows: int = MOST_ROWS) -> Table:
    """A row for each situation, with its best options and their lead over the next."""
    rows = [
        [*map(printable, (*rule.situation, rule.advice)), "" if rule.margin is None else f"{rule.margin:.6g}"]
        for rule in islice(policy, most_rows)
    ]
    header = [*map(printable, (*policy.observations, policy.decision)), "margin"]
    return Table(header, rows, len(header) - 1, rows_shown(range(len(rows)), len(policy)))


def show_strategy(strategy: Strategy, worth: Mapping[Name, float], most_rows: int) -> str:
    """The first action and its options, each open decision's policy, and the `worth` of some variables."""
    parts = [f"Expected utility: {strategy.expected_utility:.10g}"]
    if (first := strategy.next_decision) is not None:
        policy, best = strategy.policy[first], _first_action(strategy)
        if best:
            action = f"{first} = {' or '.join(map(str, best))}" + " (tie)" * (len(best) > 1)
        else:
            action = f"{first} depends on {joined(policy.observations)}; see its policy"
        parts[0] = f"Best first action: {printable(action)}\n{parts[0]}"
        heading = "expected utility" + " if always taken" * bool(policy.observations)
        rows = [[printable(option), f"{value:.10g}"] for option, value in strategy.options(first).items()]
        parts.append(align([[printable(first), heading], *rows]))
    for name in strategy.open_decisions:
        if (policy := strategy.policy[name]).observations or name != first:
            table = policy_table(policy, most_rows)
            footer = f"\n{table.footer}; --limit shows more" * bool(table.footer)
            parts.append(f"Policy for {printable(name)}\n{align([table.header, *table.rows])}{footer}")
    if worth:
        rows = [[printable(name), f"{value:.10g}"] for name, value in worth.items()]
        parts.append(align([["variable", "value of information"], *rows]))
    return "\n\n".join(parts)


def strategy_json(strategy: Strategy, worth: Mapping[Name, float]) -> str:
    """The same, with every row. Names and options are keys, so they become text."""
    first = strategy.next_decision
    options = {} if first is None else strategy.options(first)
    policies = {
        str(name): {"observations": policy.observations, "rules": [rule._asdict() for rule in policy]}
        for name, policy in strategy.policy.items()
    }
    return dump(
        expected_utility=strategy.expected_utility,
        decision=first,
        best=[] if first is None else _first_action(strategy),
        options={str(option): value for option, value in options.items()},
        policies=policies,
        value_of_information={str(name): value for name, value in worth.items()},
    )


def _first_action(strategy: Strategy) -> list[Label]:
    """The options of the next decision that are best whatever is observed."""
    always: list[Label] | None = None
    for rule in strategy.policy[strategy.next_decision]:
        if rule.best and not (always := [each for each in always or rule.best if each in rule.best]):
            break
    return always or []
