"""Other people's files, which live outside the project, in the folder that SEPSET_DATA names."""

import os
from pathlib import Path

import pytest


def files(pattern):
    """Test parameters for the files that match, or one skipped parameter if there is no data."""
    if not os.environ.get("SEPSET_DATA"):
        return [pytest.param(None, marks=pytest.mark.skip(reason="SEPSET_DATA is not set"))]
    found = sorted(Path(os.environ["SEPSET_DATA"]).resolve().glob(pattern))
    assert found, f"SEPSET_DATA has no {pattern}"
    return [pytest.param(path, id=path.name) for path in found]
