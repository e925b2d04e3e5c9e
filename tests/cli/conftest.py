import json

import pytest


@pytest.fixture
def run(command):
    def run(*arguments, status=0):
        code, out, err = command(*arguments)
        assert code == status, err
        assert not (out if status else err)
        return err if status else json.loads(out) if "--json" in arguments else out

    return run
