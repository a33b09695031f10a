"""Workflows across a worker crash."""

import json

from tests.support.clients import make_node
from tests.support.waiting import wait_until


def test_crash_repeats_no_finished_node_or_call_and_stop_skips_remaining_nodes(tenant, server, mock_server):
    effect_latch = mock_server.create_latch(blocking=False)
    blocking_latch = mock_server.create_latch()
    code = f"""
    import os, time
    def a(node): return {{"out": [os.urandom(4).hex(), node.call("write_remote", url="{effect_latch.url}")]}}
    def b(node):
        node.call("write_remote", url="{effect_latch.url}"), node.call("read_remote", url="{blocking_latch.url}")
        return {{"out": node.inputs["x"]}}
    def c(node): time.sleep(100)
    def d(node): pass
    """
    nodes = (
        make_node("a", "out"),
        make_node("b", "out", x="a.out"),
        make_node("c", "out", x="b.out"),
        make_node("d", x="c.out"),
    )
    run = tenant.owner.start_run(
        tenant.create_workflow(code, *nodes, tools=["write_remote", "read_remote"], result="b.out")
    )
    blocking_latch.wait_for_requests()
    first_output = run.get_nodes()["a"]["outputs"]["out"]
    server.restart("Worker 1")
    blocking_latch.release()
    wait_until(lambda: run.get_node_states()["c"] == "running")
    assert run.stop().wait_until_ended().status == "stopped"
    assert json.loads(run.answer) == first_output
    assert len(effect_latch.requests) == 2
    assert list(run.get_node_states().values()) == ["passed", "passed", "failed", "skipped"]
