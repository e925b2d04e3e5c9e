"""What the tests of `sepset score` and `sepset fit` share."""

import pytest


@pytest.fixture(autouse=True)
def notes(monkeypatch):
    """What a command says of how it read the table, kept apart from its errors and warnings."""
    told = []
    monkeypatch.setattr("sepset.cli.case_options.tell", told.append)
    return told


def use_small_batches(monkeypatch, cells):
    monkeypatch.setattr("sepset.formats.tables.opening._BATCH_CELLS", cells)
    monkeypatch.setattr("sepset.formats.tables.opening._LEAST_ROWS", 1)
