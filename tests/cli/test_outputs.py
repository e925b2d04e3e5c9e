"""An output that cannot be written is refused before any work."""

import pytest


@pytest.mark.parametrize(
    "arguments",
    [
        "track model cases -o",
        "track model cases --plot",
        "score model cases -o",
        "impute model cases -o",
        "fit model cases -o",
        "learn cases -o",
        "sample model -o",
        "convert model",
        "decide model -o",
        "treewidth model -o",
        "explain model -o",
        "draw model -o",
        "marginals model --plot",
        "denoise picture -o",
    ],
)
@pytest.mark.parametrize("output", ["no/such/folder.dot", "file/inside.dot", "folder.dot"])
def test_an_output_is_checked_before_an_input_is_read(run, tmp_path, arguments, output):
    (tmp_path / "file").touch()
    (tmp_path / "folder.dot").mkdir()
    assert f"{output}: cannot be written" in run(*arguments.split(), tmp_path / output, status=2)
