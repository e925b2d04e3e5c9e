import json
import sys

import pytest

from sepset.cli import main


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["sepset", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        assert not (out if status else err)
        return err if status else json.loads(out) if "--json" in arguments else out

    return run
