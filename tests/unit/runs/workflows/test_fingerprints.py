"""The code and data files that a node's fingerprint includes."""

import pytest

from agents.config import source_analysis


@pytest.mark.parametrize(
    ("code", "included", "excluded"),
    [
        ("K = 1\nJ = 2\ndef f(node): return K\ndef g(node): return J", ["K = 1"], ["J = 2", "def g"]),
        ("T = []\nT.append(g := 2)\ndef f(node): return T", ["T.append"], []),
        ("def g(): pass\ndef f(node): return globals()['g' + '']()", ["def g", "LIB"], []),
        ("def f(node):\n    from lib import x", ["LIB", "DEEP"], []),
        ("def g():\n    import lib\ndef f(node): pass", [], ["LIB"]),
        ("def f(node): open('data/a.csv')", ["data/a.csv"], ["data/b.csv", "README.md"]),
        ("def f(node): open(f'{node.params[0]}.csv')", ["data/a.csv", "data/b.csv"], ["README.md"]),
        ("def f(node): open('list.txt')", ["list.txt", "data/b.csv"], ["data/a.csv"]),
        ("def f(node): open(f'{node.name}_a.csv')", ["old_a.csv"], ["data/b.csv"]),
        ("def f(node): open('config.yaml')", ["config.yaml"], []),
        ("def f(node):\n    sys.path.append('lib')\n    import deep", ["DEEP"], []),
        ("def f(node): load('lib/deep.py')", ["DEEP"], []),
        ("import os\ndef f(node): os.listdir()", ["README.md"], []),
    ],
)
def test_fingerprint_includes_only_reachable_code_and_files(code, included, excluded):
    files = {"nodes.py": code, "lib/__init__.py": "from . import deep\nLIB = 1", "lib/deep.py": "DEEP = 1"}
    files |= {
        "data/a.csv": "",
        "data/b.csv": "",
        "list.txt": "b.csv",
        "README.md": "",
        "old_a.csv": "",
        "config.yaml": "",
    }
    usage = source_analysis.analyze_usage(["nodes:f"], files)
    text = "\n".join([*usage.code.values(), *source_analysis.find_data_files(usage, [], files)[1]])
    assert [part for part in included + excluded if part in text] == included
