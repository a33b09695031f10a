"""Stopping a run whose worker is missing, dead or frozen."""

import signal

from tests.support.mocks.http_server import Latch, Reply, call_tool


def test_stop_of_queued_run_ends_immediately_without_worker(tenant, server):
    agent = tenant.create_agent(Reply("Never asked."))
    worker = server.get_child("Worker 1")
    worker.send_signal(signal.SIGSTOP)
    try:
        run = tenant.owner.start_run(agent).stop().refresh()
    finally:
        worker.send_signal(signal.SIGCONT)
    assert run.status == "stopped"
    assert run.answer is None
    assert [message["text"] for message in run.get_messages()] == ["Go.", run.reason]
    tenant.owner.start_run(agent).wait_until_ended()
    assert len(tenant.script.requests) == 1


def test_stop_after_worker_crash_gets_synthesis_from_next_worker(tenant, server, mock_server):
    latch = mock_server.create_latch()
    run = tenant.start_run(call_tool("write_remote", url=latch.url), Reply("I may have acted."))
    latch.wait_for_requests()
    with server.run_extra_worker():  # A restarted worker can take longer to start than a stop waits for one.
        server.get_child("Worker 1").kill()
        assert run.stop().wait_until_ended().status == "stopped"
        assert run.answer == "I may have acted."
    server.wait_for_worker()
    assert run.get_step_statuses("tool") == ["unknown"]
    assert len(latch.requests) == 1


def test_stop_ends_run_when_no_worker_claims_it(tenant, server):
    latch = Latch()
    worker = server.get_child("Worker 1")
    run = tenant.start_run(Reply("Too late.", latch=latch))
    latch.wait_for_requests()
    worker.send_signal(signal.SIGSTOP)
    try:
        run.stop().wait_until_ended()
    finally:
        worker.send_signal(signal.SIGCONT)
    latch.release()
    assert run.status == "stopped"
    assert run.unpriced_calls == 1
    assert "no worker" in run.reason
    tenant.owner.start_run(run.agent).wait_until_ended()
    assert run.refresh().answer is None
    assert run.get_step_statuses() == ["unknown"]
    tenant.owner.user.wallet.refresh_from_db()
    assert tenant.owner.user.wallet.held_usd == 0
