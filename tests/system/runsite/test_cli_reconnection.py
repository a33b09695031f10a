"""The CLI reconnects after the web process restarts."""

import signal

from tests.support.mocks.http_server import Reply, call_tool
from tests.support.scenarios.cli import wait_for_latest_run


def test_run_and_logs_follow_survive_web_restart(tenant, shell, server, mock_server):
    latch = mock_server.create_latch()
    run_process = shell.start(
        "run", tenant.create_agent(call_tool("read_remote", url=latch.url), Reply("Done.")), "Go."
    )
    latch.wait_for_requests()
    logs_process = shell.start("logs", wait_for_latest_run(tenant).ref, "--follow")
    first_line = logs_process.stdout.readline()
    server.restart("Daphne", signal.SIGKILL)
    latch.release()
    assert run_process.communicate(timeout=60)[0] == "Done.\n"
    assert run_process.returncode == 0
    *event_lines, last_line = (first_line + logs_process.stdout.read()).splitlines()
    expected_numbers = [f"@e{event['seq']}" for event in wait_for_latest_run(tenant).get_events()]
    assert [line.split()[0] for line in event_lines] == expected_numbers
    assert last_line == "run ended: completed"
    assert logs_process.wait() == 0
