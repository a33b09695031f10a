"""Python agents across parking and worker crashes."""

import signal

from tests.support.clients import decide_approval
from tests.support.invariants import assert_wallet_balanced
from tests.support.mocks.http_server import Reply
from tests.support.waiting import wait_until


def test_recorded_calls_replay_after_parking_and_crash(tenant, server, mock_server):
    effect_latch = mock_server.create_latch(blocking=False)
    blocking_latch = mock_server.create_latch()
    code = f"""
    def chat(message, session):
        with session.stage("first"):
            session.log("Starting")
            plan, _ = session.model("Plan."), session.call("write_remote", url="{effect_latch.url}")
        name, echoed = session.ask("Name?"), session.call("echo", text="x", times=20000)
        session.call("read_remote", url="{blocking_latch.url}")
        return f"{{plan}} {{name}} {{len(echoed)}} {{echoed[0]}}"
    """
    run = tenant.start_run(
        Reply("Planned."), code=code, tools=["write_remote", "read_remote", {"name": "echo", "confirm": True}]
    ).wait_until_parked()
    run.answer_question("Ada")
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0], arguments={"text": "y", "times": 30000})
    blocking_latch.wait_for_requests()
    server.restart("Worker 1")
    blocking_latch.release()
    assert run.wait_until_ended().answer == "Planned. Ada 30000 y"
    assert len(effect_latch.requests) == len(tenant.script.requests) == 1
    assert [event["text"] for event in run.get_events() if event["stage"] == "first" and event["kind"] != "step"] == [
        "first started",
        "Starting",
        "first completed",
    ]
    assert_wallet_balanced(tenant.project.wallet)


def test_agent_without_replay_keeps_host_and_is_interrupted_by_crash(tenant, server):
    code = (
        "import os\ndef chat(message, session):\n  return f'{os.urandom(4).hex()} {session.ask(os.urandom(4).hex())}'"
    )
    agent = tenant.create_agent(code=code, replay=False, limits={"time": 6})
    run = tenant.owner.start_run(agent)
    wait_until(lambda: any("clock stopped" in event["text"] for event in run.get_events()))
    paused_seconds = run.refresh().seconds
    other_run = tenant.run_agent(code="import time\ndef chat(message, session): time.sleep(7); return 'Waited.'")
    assert other_run.seconds > 6
    assert run.refresh().status == "running"
    assert run.seconds == paused_seconds
    run.answer_question("Yes")
    assert run.wait_until_ended().answer.endswith(" Yes")
    agent = tenant.create_agent(code=code, replay=False)
    for signal_number in (signal.SIGKILL, signal.SIGTERM):
        run = tenant.owner.start_run(agent)
        run.wait_for_pending("questions")
        server.restart("Worker 1", signal_number)
        assert run.wait_until_ended().status == "interrupted"
    run.post_action("continue")
    run.answer_question("Again")
    assert run.wait_until_ended().answer.endswith(" Again")
