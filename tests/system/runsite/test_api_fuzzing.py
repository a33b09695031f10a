"""Schemathesis fuzzing of the REST API."""

import subprocess
import sys
from pathlib import Path

from tests.support.clients import ApiClient
from tests.support.mocks.http_server import Reply
from tests.support.server import ROOT, Server
from tests.support.waiting import wait_until


def test_schemathesis_finds_no_server_error_or_schema_violation(mock_server, tmp_path):
    """Uses a dedicated server, because fuzzing creates arbitrary models and agents."""
    with Server(tmp_path / "data") as server:
        wait_until(lambda: server.get_health().get("workers"))
        run = ApiClient(server.url, server.token).start_run("demo", "Total the revenue by product.").wait_until_ended()
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/api/v1/schema/"]
        command += ["--header", f"Authorization: Bearer {server.token}", "--phases", "coverage,fuzzing"]
        command += ["--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"]
        command += ["--max-examples", "12", "--seed", "1"]
        command += ["--generation-database", "none", "--suppress-health-check", "all"]
        environment = {"PYTHONPATH": str(ROOT), "SCHEMATHESIS_HOOKS": "tests.support.fuzzing"}
        environment |= {"MOCK_URL": mock_server.create_script(Reply("Ok.")).url, "CONVERSATION": run.conversation}
        result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stdout + result.stderr
