"""Dynamic models for the tests, and their answers from the unrolled network."""

import numpy as np

import sepset
from sepset import DynamicModel, Factor, Lag


def umbrella():
    return DynamicModel(
        {"rain": ["yes", "no"], "umbrella": ["yes", "no"]},
        [
            Factor(["rain"], [0.5, 0.5]),
            Factor([Lag("rain"), "rain"], [[0.7, 0.3], [0.3, 0.7]]),
            Factor(["rain", "umbrella"], [[0.9, 0.1], [0.2, 0.8]]),
        ],
    )


def chain(start, moves, emissions):
    variables = {"x": len(start), "y": len(emissions[0])}
    return DynamicModel(
        variables, [Factor(["x"], start), Factor([Lag("x"), "x"], moves), Factor(["x", "y"], emissions)]
    )


def random_model(random, most_states=3, spread=0):
    """Lags, static variables and zeros. Entries are up to `spread` apart in logs."""
    names = list("abcd"[: random.integers(1, 5)])
    static = list("st"[: random.integers(3)])
    extents = {
        name: int(random.integers(1, most_states + 1)) for name in random.permutation(names + static).tolist()
    }
    longest = 3 if most_states <= 3 else 1

    def table(parents, child):
        scope = [*(parents[at] for at in random.permutation(len(parents))), child]
        shape = [extents[getattr(name, "name", name)] for name in scope]
        logs = np.log(random.random(shape)) - spread * random.random(shape) * (random.random(shape) < 0.3)
        logs[(random.random(shape) < 0.15) & (logs < logs.max(-1, keepdims=True))] = -np.inf
        logs -= np.logaddexp.reduce(logs, -1, keepdims=True)
        return Factor.from_log(scope, logs) if spread else Factor(scope, np.exp(logs))

    def some(candidates, share):
        return [each for each in candidates if random.random() < share][:2]

    factors = [table(some(static[:at], 0.5), name) for at, name in enumerate(static)]
    for at, name in enumerate(names):
        factors.append(table(some(names[:at] + static, 0.4), name))
        for order in some(range(1, longest + 1), 1.2 / longest):
            lags = {
                Lag(str(random.choice(names)), int(steps)): 0 for steps in (order, random.integers(order) + 1)
            }
            factors.append(table([*lags, *some(names[:at] + static, 0.3)], name))
    return DynamicModel(extents, [factors[at] for at in random.permutation(len(factors))], static)


def random_evidence(random, model, steps, spread=0):
    """Possible observations, each complete, with gaps or absent, and some log-likelihoods."""
    drawn = model.sample(steps, random).states
    observations, logs = {}, {}
    for column, (name, labels) in enumerate(model.variables.items()):
        share = (
            random.choice([0, 0, 0.5, 1])
            if observations or name in model.static
            else random.choice([1e-9, 0.5, 1])
        )
        if share and name in model.static:
            observations[name] = [None] * steps
            observations[name][0 if share == 1 else int(random.integers(steps))] = int(drawn[0, column])
        elif share:
            observations[name] = [
                int(state) if random.random() < share else None for state in drawn[:, column]
            ]
        if random.random() < 0.2:
            logs[name] = random.normal(0, 1 + spread, (steps, len(labels)))
    return observations or {name: [None] * steps}, logs


def node(model, name, step):
    return name if name in model.static else (name, step)


def unrolled(model, observations, logs, seen, steps=None):
    """The posterior of an ordinary network, given the evidence of the first `seen` steps."""
    network = model.unroll(steps or seen)
    weights = [
        Factor.from_log([node(model, name, step)], rows[step])
        for name, rows in logs.items()
        for step in range(seen)
    ]
    evidence = {
        node(model, name, step): label
        for name, labels in observations.items()
        for step, label in enumerate(labels[:seen])
        if label is not None
    }
    weighted = sepset.Model(network.variables, [*network.factors, *weights])
    return weighted, sepset.infer(weighted, evidence)
