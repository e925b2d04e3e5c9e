"""Optional dependencies."""

from importlib.util import find_spec

from sepset.runtime.errors import SepsetError


def require_extra(module: str, extra: str | None) -> None:
    """Raise `SepsetError`, saying what to install, if a module is missing."""
    if find_spec(module) is None:
        remedy = (
            f'in a clone of sepset, run pip install ".[{extra}]"' if extra else f"run pip install {module}"
        )
        raise SepsetError(f"this needs {module}: {remedy}")
