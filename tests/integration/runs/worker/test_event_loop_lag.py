"""Large inputs from one run do not block the event loop that all runs of a worker share."""

import pytest

from tests.support.clients import make_node
from tests.support.mocks.http_server import Reply, call_tool

MAX_LAG_SECONDS = 1.5
NEGATIVE_CSV = "\n".join(",".join(str(-row * column) for column in range(1, 11)) for row in range(1, 5000))
LARGE_TOOL_CALL = """
def total(numbers: list[int]): return [[0] * 1000] * 3000
def chat(message, session): return str(len(session.call(total, numbers=[1] * 200_000)))
"""
LARGE_OUTPUT = "def a(node): return {'out': [[0] * 1000] * 1500}\ndef b(node): return {'out': node.inputs['x']}"
WORKLOADS = {
    "csv": lambda tenant: tenant.start_run(
        call_tool("artifact_write", name="a.csv", content=NEGATIVE_CSV), Reply("Done.")
    ),
    "python result": lambda tenant: tenant.start_run(call_tool("python", code="[[0] * 1000] * 15000"), Reply("Done.")),
    "own tool": lambda tenant: tenant.start_run(code=LARGE_TOOL_CALL),
    "node output": lambda tenant: tenant.owner.start_run(
        tenant.create_workflow(LARGE_OUTPUT, make_node("a", "out"), make_node("b", "out", x="a.out"), result="b.out")
    ),
}


@pytest.mark.parametrize("workload", WORKLOADS)
def test_large_input_does_not_block_worker_event_loop(tenant, mock_server, workload):
    latch = mock_server.create_latch()
    probe = tenant.start_run(call_tool("measure_loop_lag", url=latch.url), Reply("Done."), tools=["measure_loop_lag"])
    latch.wait_for_requests()
    run = WORKLOADS[workload](tenant).wait_until_ended(180)
    latch.release()
    assert run.status == "completed", run.reason
    assert probe.wait_until_ended().get_steps("tool")[0]["output"]["result"] < MAX_LAG_SECONDS
