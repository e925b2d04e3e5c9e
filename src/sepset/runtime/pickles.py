"""Public objects pickle as a small state with a version, so that private classes are free to change."""

from typing import Any, Self

from sepset.runtime.errors import FormatError

_VERSION = 1


class Pickled:
    """An object that is made again from its `_state` when it is unpickled."""

    def _state(self) -> dict[str, Any]:
        """The arguments of `_restore`. They hold no plan, cache or other private object."""
        raise NotImplementedError

    def _restore(self, **state: Any) -> None:
        """Set up an object that was made without `__init__`."""
        raise NotImplementedError

    @staticmethod
    def _released_state(attributes: dict[str, Any]) -> dict[str, Any]:
        """The state of an object from version 0.2.0 or earlier, which pickled all its attributes."""
        raise NotImplementedError

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return _VERSION, self._state()

    def __setstate__(self, saved: Any) -> None:
        version, state = (None, saved) if isinstance(saved, dict) else saved
        if version is None:  # Python pickles an object with slots as (None, attributes).
            state = self._released_state(state)
        elif version > _VERSION:
            raise FormatError(f"this {type(self).__name__} was pickled by a later sepset; upgrade to open it")
        self._restore(**state)

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied
