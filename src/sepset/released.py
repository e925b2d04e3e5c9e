"""The modules that pickles of version 0.2.0 name, and that have since moved or gone."""

import sys
from importlib import import_module

# Where each module's classes are now. None is for those that held only plans, which are made again.
_MOVED = {
    "engine.execution.prepared": None,
    "inference.batch.evaluation": None,
    "inference.questions.assignments": "inference.decoding.assignments",
    "inference.questions.decoding": "inference.decoding.methods",
    "inference.questions.diagnosis": "inference.diagnosis",
    "inference.questions.factor_marginals": "inference.marginals.factor_marginals",
    "inference.questions.sensitivity": "inference.sensitivity",
    "temporal.layout": "temporal.program_layout",
}


class Discarded:
    """Takes the place of a private object whose contents are not needed."""

    def __init__(self, *_: object) -> None:
        pass


class _MovedModule(type(sys)):  # type: ignore[misc]
    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        moved = _MOVED.get(str(self.__name__).removeprefix("sepset."))
        return getattr(import_module(f"sepset.{moved}"), name) if moved else Discarded


def register_moved_modules() -> None:
    """Let `pickle` find the classes under their old names."""
    for name in ("inference.questions", *_MOVED):
        sys.modules[f"sepset.{name}"] = _MovedModule(f"sepset.{name}")
