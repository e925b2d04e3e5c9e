"""Optional dependencies."""

from importlib.util import find_spec

from sepset.runtime.errors import SepsetError


def require_extra(module: str, extra: str) -> None:
    """Say which extra to install if a module is missing."""
    if find_spec(module) is None:
        raise SepsetError(f'this needs the {extra} extra: in a clone of sepset, run pip install ".[{extra}]"')
