import csv
import io
from itertools import count
from typing import NamedTuple

import pytest

import sepset


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    def column(self, name):
        return [row[name] for row in self.rows]

    def numbers(self, name):
        return pytest.approx([float(cell) if cell else None for cell in self.column(name)], abs=1e-4)


@pytest.fixture
def run(command):
    return lambda *arguments: Outcome(*command(*arguments))


@pytest.fixture
def saved(tmp_path):
    """The path of a new file with some text, or with a model."""
    numbers = count()

    def saved(contents):
        path = tmp_path / f"{next(numbers)}.{'csv' if isinstance(contents, str) else 'json'}"
        path.write_bytes(contents.encode()) if isinstance(contents, str) else sepset.save(contents, path)
        return path

    return saved


@pytest.fixture
def learned(run, tmp_path):
    """The model that the command learns from a file."""

    def learned(path, *options):
        outcome = run("learn", path, *options, "-o", tmp_path / "learned.json")
        assert outcome.status == 0, outcome.err
        return sepset.load(tmp_path / "learned.json")

    return learned
