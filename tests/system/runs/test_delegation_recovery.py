"""Replay of parallel delegations after a worker crash."""

from tests.support.mocks.http_server import call_tool
from tests.support.scenarios.delegation import reply_by_turn, reply_with_report, start_delegating_run


def test_parallel_stages_replay_after_crash(tenant, server, mock_server):
    effect_latch = mock_server.create_latch(blocking=False)
    latch = mock_server.create_latch()
    run = start_delegating_run(
        tenant,
        tenant.create_agent(
            reply_by_turn(
                call_tool("write_remote", url=effect_latch.url),
                call_tool("read_remote", url=latch.url),
                reply_with_report,
            )
        ),
        "abc",
        slots=2,
    )
    latch.wait_for_requests(2)
    server.get_child("Worker 1").kill()
    latch.release()
    assert run.wait_until_ended().answer == "All done."
    assert tenant.script.get_tool_results() == [f"Report on {task}" for task in "abc"]
    assert len(effect_latch.requests) == 3
    assert len(tenant.delegate_script.requests) == 9
    assert run.cards == 9
