"""Run recovery after worker, Redis and Postgres failures."""

import signal

import pytest
import redis
from django.conf import settings

from runs.models import Run
from tests.support.invariants import assert_wallet_balanced
from tests.support.mocks.http_server import Latch, Reply, call_tool, loop_on_calculator
from tests.support.server import is_running
from tests.support.waiting import wait_until


def test_takeover_repeats_only_repeatable_calls_with_same_idempotency_key(tenant, server, mock_server):
    completed_latch = mock_server.create_latch(blocking=False)
    effect_latch = mock_server.create_latch()
    read_latch = mock_server.create_latch()
    reply_latch = Latch()
    writing_run = tenant.start_run(
        call_tool("write_remote", url=completed_latch.url),
        call_tool("write_remote", url=effect_latch.url),
        Reply("Done."),
    )
    writing_script = tenant.script
    reading_run = tenant.start_run(call_tool("read_remote", url=read_latch.url), Reply("Done."))
    requesting_run = tenant.start_run(Reply("Lost.", latch=reply_latch), Reply("Done."))
    for latch in (effect_latch, read_latch, reply_latch):
        latch.wait_for_requests()
    server.get_child("Worker 1").kill()
    read_latch.release()
    assert [run.wait_until_ended().answer for run in (writing_run, reading_run, requesting_run)] == ["Done."] * 3
    assert writing_run.get_step_statuses("tool") == ["completed", "unknown"]
    assert writing_run.cost_usd == "0.0009"
    assert (
        len({*completed_latch.requests, *effect_latch.requests})
        == len(completed_latch.requests + effect_latch.requests)
        == 2
    )
    assert "Outcome unknown" in writing_script.get_tool_results()[1]
    assert len(read_latch.requests) == 2
    assert len(set(read_latch.requests)) == 1
    assert reading_run.cards == 1
    assert requesting_run.get_step_statuses() == ["unknown", "completed"]
    assert requesting_run.unpriced_calls == 1
    assert_wallet_balanced(tenant.project.wallet)


def test_tool_blocking_longer_than_lease_runs_once(tenant, mock_server):
    latch = mock_server.create_latch()
    run = tenant.start_run(call_tool("write_remote", url=latch.url), Reply("Done."))
    wait_until(lambda: run.refresh().seconds > 1.5 * settings.LEASE_SECONDS)
    latch.release()
    assert run.wait_until_ended().get_step_statuses("tool") == ["completed"]
    assert len(latch.requests) == 1


def test_frozen_worker_is_fenced_after_losing_lease(tenant, server, mock_server):
    stale_latch = Latch()
    effect_latch = mock_server.create_latch(blocking=False)
    worker = server.get_child("Worker 1")
    run = tenant.start_run(
        Reply(calls=[("write_remote", {"url": effect_latch.url})], latch=stale_latch), Reply("From the successor.")
    )
    stale_latch.wait_for_requests()
    with server.run_extra_worker():
        worker.send_signal(signal.SIGSTOP)
        try:
            stale_latch.release()
            seq = run.wait_until_ended().seq
        finally:
            worker.send_signal(signal.SIGCONT)
    tenant.owner.start_run(run.agent).wait_until_ended()
    assert run.refresh().answer == "From the successor."
    assert run.seq == seq
    assert effect_latch.requests == []


def test_sigterm_hands_over_runs_between_steps(tenant, server, mock_server):
    latch = mock_server.create_latch()
    worker = server.get_child("Worker 1")
    run = tenant.start_run(call_tool("write_remote", url=latch.url), call_tool("echo", text="a"), Reply("Done."))
    latch.wait_for_requests()
    worker.terminate()
    wait_until(lambda: "Warm shutdown" in server.output.rpartition("Restarting it.")[2])
    latch.release()
    assert run.wait_until_ended().get_step_statuses() == ["completed"] * 5
    assert run.unpriced_calls == 0
    assert any("handed the run over" in event["text"] for event in run.get_events())
    assert Run.objects.get(pk=run.id).crash_count == 0
    assert not is_running(worker)


@pytest.mark.parametrize("mode", ["exit", "hang"])
def test_run_that_crashes_workers_is_isolated_and_other_runs_complete(tenant, mock_server, mode):
    latch = mock_server.create_latch()
    other_run = tenant.start_run(call_tool("read_remote", url=latch.url), Reply("Done."))
    latch.wait_for_requests()
    run = tenant.start_run(call_tool("crash_worker", mode=mode), tools=["crash_worker"]).wait_until_ended(120)
    assert run.status == "interrupted"
    assert "process of its own" in run.reason
    assert len(tenant.script.requests) == 1
    latch.release()
    assert other_run.wait_until_ended().answer == "Done."
    assert Run.objects.get(pk=other_run.id).crash_count == 2


def test_run_starts_after_its_task_is_flushed_from_redis(tenant, server):
    agent = tenant.create_agent(Reply("Done."))
    worker = server.get_child("Worker 1")
    worker.send_signal(signal.SIGSTOP)
    try:
        runs = [tenant.owner.start_run(agent) for _ in range(3)]
        with redis.Redis.from_url(settings.REDIS_URL) as client:
            client.flushall()
    finally:
        worker.send_signal(signal.SIGCONT)
    assert [run.wait_until_ended().answer for run in runs] == ["Done."] * 3


def test_result_is_kept_while_postgres_is_down(tenant, server, mock_server):
    latch = mock_server.create_latch()
    postgres = server.get_child("Postgres")
    run = tenant.start_run(call_tool("write_remote", url=latch.url), Reply("Done."))
    latch.wait_for_requests()
    server.process.send_signal(signal.SIGSTOP)  # Prevent the supervisor from restarting Postgres.
    try:
        postgres.send_signal(signal.SIGINT)
        wait_until(lambda: not is_running(postgres))
        latch.release()
        wait_until(lambda: "until Postgres takes them" in server.output.rpartition("Restarting it.")[2])
    finally:
        server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: server.get_health().get("status") == "ok")
    assert run.wait_until_ended().get_step_statuses() == ["completed"] * 3
    assert len(latch.requests) == 1


def test_row_rejected_by_postgres_fails_only_its_own_run(tenant, mock_server):
    latch = mock_server.create_latch()
    agent = tenant.create_agent(
        lambda body: Reply("Done.") if len(body["messages"]) > 1 else call_tool("read_remote", url=latch.url)
    )
    overflowing_run, *other_runs = (tenant.owner.start_run(agent) for _ in range(6))
    latch.wait_for_requests(6)
    Run.objects.filter(pk=overflowing_run.id).update(input_tokens=2**63 - 1)  # Its next total will overflow.
    latch.release()
    assert [run.wait_until_ended().status for run in (overflowing_run, *other_runs)] == ["failed"] + ["completed"] * 5
    assert_wallet_balanced(tenant.project.wallet)


def test_watchdog_stops_at_time_limit_and_kills_at_150_percent(tenant, mock_server):
    run = tenant.run_agent(
        call_tool("read_remote", url=mock_server.create_latch().url), loop_on_calculator, limits={"time": "2s"}
    )
    assert run.status == "cancelled"
    assert run.answer is None
    assert run.seconds >= 3
    assert "watchdog" in run.reason
    lines = [event["text"] for event in run.get_events() if event["kind"] == "watchdog"]
    assert len(lines) == 2
    assert "winding" in lines[0]
    assert "killing" in lines[1]
