"""The SDK supports Python 3.11, which users' environments may have."""

import subprocess
import sys

from runsite.lib.conda_packages import install_conda_packages
from tests.support.clients import ApiClient
from tests.support.server import ROOT, Server

AGENT = """
import sys
from runsite.sdk import tool

@tool(read_only=True)
def add(numbers: list[int], start: int | None = None) -> int:
    return sum(numbers)

def chat(message, session):
    with session.stage("add"):
        return f"{sys.version_info[:2]} {session.call(add, numbers=[1, 2])}"
"""


def test_sdk_compiles_and_serves_agent_on_python_3_11(tmp_path):
    python = install_conda_packages("python-3.11", ["python=3.11"], "Check the network.") / "python"
    compile_each = "import sys; [compile(open(path, 'rb').read(), path, 'exec') for path in sys.argv[1:]]"
    subprocess.run([python, "-c", compile_each, *(ROOT / "runsite/sdk").rglob("*.py")], check=True)
    directory = tmp_path / "code"
    directory.mkdir()
    (directory / "app.py").write_text(AGENT)
    options = ["--agent", "app:chat", "--python", str(python)]
    command = [sys.executable, "-P", "-m", "runsite"]
    with Server(tmp_path / "data", *options, command=command, cwd=directory) as server:
        assert ApiClient(server.url, server.token).start_run("app").wait_until_ended().answer == "(3, 11) 3"
