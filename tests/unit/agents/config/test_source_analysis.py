"""An agent's entry module, and every module of the agent that it imports, must compile."""

import pytest

from agents.config import source_analysis

INVALID_SOURCE = "x = 1\ndef f(:\n"


@pytest.mark.parametrize(
    ("files", "expected_prefix"),
    [
        ({"app.py": "import helper", "helper.py": INVALID_SOURCE}, "helper.py, line 2: "),
        ({"app.py": "def chat():\n  import a", "a.py": "import app, b", "b.py": "return"}, "b.py, line 1: "),
        (
            {"app.py": "from lib import a", "lib/a.py": "from . import b", "lib/b.py": INVALID_SOURCE},
            "lib/b.py, line 2: ",
        ),
        ({"app.py": "import lib.a", "lib/a.py": "", "lib/__init__.py": INVALID_SOURCE}, "lib/__init__.py, line 2: "),
    ],
)
def test_syntax_error_in_imported_module_is_reported(files, expected_prefix):
    (problem,) = source_analysis.find_entry_point_problems("app:chat", files)
    assert problem.startswith(expected_prefix)


def test_module_that_is_not_imported_is_ignored():
    files = {"app.py": "import json", "templates/json.py": INVALID_SOURCE}
    assert list(source_analysis.find_entry_point_problems("app:chat", files)) == []
