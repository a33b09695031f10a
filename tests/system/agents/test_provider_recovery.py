"""Provider-specific request state across a worker crash."""

import json

from tests.support.invariants import assert_requests_rebuild_exactly, assert_valid_history
from tests.support.mocks.http_server import ErrorReply, Reply, call_tool
from tests.support.scenarios.providers import MODEL_IDS, make_model_entry


def test_reasoning_and_signatures_are_resent_to_each_provider_after_crash(tenant, server, mock_server):
    latch = mock_server.create_latch()
    runs_by_provider = {}
    for provider in MODEL_IDS:
        reasoning_reply = Reply(calls=[("read_remote", {"url": latch.url})], thinking="A private thought.")
        runs_by_provider[provider] = (
            tenant.start_run(reasoning_reply, Reply("Done."), model=make_model_entry(provider)),
            tenant.script,
        )
    latch.wait_for_requests(len(MODEL_IDS))
    server.get_child("Worker 1").kill()
    latch.release()
    for provider, (run, script) in runs_by_provider.items():
        assert run.wait_until_ended().status == "completed"
        assert len(script.requests) == 2
        second_request = json.dumps(script.requests[1])
        assert ("A private thought." if provider == "openai-compatible" else Reply.signature) in second_request
        assert_requests_rebuild_exactly(run, script)


def test_history_exceeding_context_window_is_truncated_and_record_stays_complete(tenant, server, mock_server):
    latch = mock_server.create_latch()
    accepted_requests = []

    def reply_within_small_window(body):
        if len(json.dumps(body["messages"])) > 14_000:
            return ErrorReply(400, "This model's maximum context length is 4096 tokens.")
        accepted_requests.append(len(accepted_requests))
        if len(accepted_requests) == 9:
            return call_tool("read_remote", url=latch.url)
        return (
            Reply("Done.")
            if len(accepted_requests) > 11
            else call_tool("echo", text=f"{len(accepted_requests):04}", times=1000)
        )

    run = tenant.start_run(reply_within_small_window, goal="Keep this goal.")
    latch.wait_for_requests()
    server.get_child("Worker 1").kill()
    latch.release()
    assert run.wait_until_ended().answer == "Done."
    assert "failed" in run.get_step_statuses("model")
    assert {len(step["output"]["result"]) for step in run.get_steps("tool") if step["name"] == "echo"} == {4000}
    for body in tenant.script.requests:
        assert_valid_history(body)
        assert body["messages"][0]["content"] == "Keep this goal."
    assert_requests_rebuild_exactly(run, tenant.script)
