"""Each engine behind one interface: build it from a model, then ask for every marginal under evidence."""

import logging
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

import sepset

Evidence = dict[Any, Any]
Query = Callable[[Evidence], list[Any]]


class Sepset:
    def __init__(self, model: sepset.Model, threads: int | None = None) -> None:
        self.model, self.names, self.threads = model, list(model.variables), threads

    def translate(self, evidence: Evidence) -> Evidence:
        return evidence

    def compile(self) -> Query:
        tree = sepset.JunctionTree(self.model, threads=self.threads)
        return lambda evidence: self._fetch(tree.infer(evidence))

    def one_off(self, evidence: Evidence) -> list[Any]:
        return self._fetch(sepset.infer(self.model, evidence, threads=self.threads))

    def _fetch(self, posterior: sepset.Posterior) -> list[Any]:
        marginals = posterior.marginals()
        return [marginals[name].values for name in self.names]

    def numbers(self, answer: list[Any]) -> np.ndarray:
        return np.concatenate(answer)


class Peer:
    """Peers get variables named v0, v1... and states by position, and are not timed on any conversion."""

    def __init__(self, model: sepset.Model) -> None:
        self.model = model
        self.names = {name: f"v{at}" for at, name in enumerate(model.variables)}
        # Neither peer takes two factors over the same variables.
        self.factors = list((model if model.is_bayesian else model.merge({})).factors)

    def translate(self, evidence: Evidence) -> Evidence:
        return {self.names[name]: self.model.variables[name].index(label) for name, label in evidence.items()}

    def scope(self, factor: sepset.Factor) -> list[str]:
        return [self.names[name] for name in factor.scope]

    def compile(self) -> Query:
        raise NotImplementedError

    def one_off(self, evidence: Evidence) -> list[Any]:
        return self.compile()(evidence)


class PyAgrum(Peer):
    def __init__(self, model: sepset.Model, algorithm: str, threads: int) -> None:
        import pyagrum
        from pyagrum import markov_random_field

        super().__init__(model)
        pyagrum.setNumberOfThreads(threads)
        self.algorithm = getattr(pyagrum if model.is_bayesian else markov_random_field, algorithm)
        self.network = pyagrum.BayesNet() if model.is_bayesian else markov_random_field.MarkovRandomField()
        for name, labels in model.variables.items():
            self.network.add(pyagrum.RangeVariable(self.names[name], "", 0, len(labels) - 1))
        if not model.is_bayesian:
            self.network.beginTopologyTransformation()
        for factor in self.factors:
            scope = self.scope(factor)
            if model.is_bayesian:
                for parent in scope[:-1]:
                    self.network.addArc(parent, scope[-1])
            table = self.network.cpt(scope[-1]) if model.is_bayesian else self.network.addFactor(scope)
            table.fillWith(
                factor.values.transpose([scope.index(name) for name in table.names[::-1]]).ravel().tolist()
            )
        if not model.is_bayesian:
            self.network.endTopologyTransformation()

    def compile(self) -> Query:
        engine = self.algorithm(self.network)

        def query(evidence: Evidence) -> list[Any]:
            engine.setEvidence(evidence)
            engine.makeInference()
            return [engine.posterior(name) for name in self.names.values()]

        self.engine = engine  # It owns the posteriors.
        return query

    def numbers(self, answer: list[Any]) -> np.ndarray:
        return np.concatenate([table.toarray() for table in answer])


class Pgmpy(Peer):
    """Variable elimination, once for each variable. Its junction tree runs out of memory far sooner."""

    def __init__(self, model: sepset.Model) -> None:
        from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

        super().__init__(model)
        logging.disable(logging.WARNING)
        self.network = DiscreteBayesianNetwork() if model.is_bayesian else DiscreteMarkovNetwork()
        self.network.add_nodes_from(self.names.values())
        for factor in self.factors:
            scope, shape = self.scope(factor), factor.values.shape
            if model.is_bayesian:
                self.network.add_edges_from([(parent, scope[-1]) for parent in scope[:-1]])
                rows = factor.values.reshape(-1, shape[-1]).T
                self.network.add_cpds(
                    TabularCPD(scope[-1], shape[-1], rows, scope[:-1] or None, shape[:-1] or None)
                )
            else:
                self.network.add_edges_from(combinations(scope, 2))
                self.network.add_factors(DiscreteFactor(scope, shape, factor.values))

    def compile(self) -> Query:
        from pgmpy.inference import VariableElimination

        engine = VariableElimination(self.network)
        return lambda evidence: [
            np.eye(len(self.model.variables[name]))[evidence[alias]]
            if alias in evidence
            else engine.query([alias], evidence, show_progress=False).values
            for name, alias in self.names.items()
        ]

    def numbers(self, answer: list[Any]) -> np.ndarray:
        return np.concatenate([table / table.sum() for table in answer])


def pyagrum_settings(model: sepset.Model) -> list[tuple[str, int]]:
    algorithms = (
        ["ShaferShenoyInference", "LazyPropagation"] if model.is_bayesian else ["ShaferShenoyMRFInference"]
    )
    return [(algorithm, threads) for threads in (1, 2) for algorithm in algorithms]
