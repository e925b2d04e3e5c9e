"""The commands that review a model: comparisons, fault trees and estimates."""

import pytest

import sepset

ASIA = "examples/asia.bif"


def test_compare_normalizes_counts(run, tmp_path):
    for name, row in (("old", "1 3"), ("new", "2 2")):
        text = f"variable a {{ type discrete [2] {{ x, y }}; }} probability (a) {{ table {row}; }}"
        (tmp_path / f"{name}.bif").write_text(text)
    (row,) = run("compare", tmp_path / "old.bif", tmp_path / "new.bif", "--normalize", "--json")["rows"]
    assert row["distance"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("path", "keywords", "flags"),
    [
        ("asia.xdsl", {"parent_order": "reversed"}, ["--parent-order", "reversed"]),
        ("examples/plant.xml", {"mission_time": 100}, ["--mission-time", 100]),
    ],
)
def test_compare_gives_an_option_to_the_file_whose_format_has_it(run, tmp_path, path, keywords, flags):
    if path == "asia.xdsl":
        sepset.save(sepset.load(ASIA), path := tmp_path / path)
    sepset.save(sepset.load(path, **keywords), copy := tmp_path / "copy.json")
    assert "No row differs" in run("compare", path, copy, *flags)
    assert "No row differs" in run("compare", copy, path, *flags)
    assert "copy.json: only" in run("compare", copy, copy, *flags, status=2)


def test_compare_takes_recall(run):
    assert run("compare", "examples/oil.xdsl", "examples/oil.xdsl", "--recall", "--json")["shd"] == 0
