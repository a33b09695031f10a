"""Replay and Continue never repeat a non-repeatable call without confirmation, and keep edited arguments."""

from tests.support.clients import decide_approval
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.waiting import wait_until

ENDPOINT_CLIENT = """
import json, os, urllib.request

def request_tool_call():
    tools = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
    body = {"model": "m", "messages": [{"role": "user", "content": "Refund it."}], "tools": tools}
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    request = urllib.request.Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["tool_calls"][0]["function"]

def refund(url: str):
    return urllib.request.urlopen(url).read().decode()
"""  # noqa: E501
DIRECT_CALL_CODE = f"""{ENDPOINT_CLIENT}
def chat(message, session):
    refund(**json.loads(request_tool_call()["arguments"]))
    session.approve("refund")
    return "Done."
"""
JOURNALED_CALL_CODE = f"""{ENDPOINT_CLIENT}
def chat(message, session):
    session.call(refund, **json.loads(request_tool_call()["arguments"]))
    session.approve("notify")
    return "Done."
"""


def start_refund(tenant, mock_server, code):
    effect_latch = mock_server.create_latch(blocking=False)
    agent = tenant.create_agent(call_tool("refund", url=effect_latch.url), code=code)
    tenant.set_grants(agent, hosts=[mock_server.address])
    return tenant.owner.start_run(agent), effect_latch


def wait_until_idle(run):
    wait_until(lambda: run.refresh().status == "waiting" or "clock stopped" in str(run.get_events()))


def test_code_that_executes_endpoint_tool_call_directly_is_not_replayed(tenant, mock_server):
    run, effect_latch = start_refund(tenant, mock_server, DIRECT_CALL_CODE)
    wait_until_idle(run)
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "Done."
    assert len(effect_latch.requests) == 1
    assert "cannot repeat" in tenant.owner.post(f"{run.path}fork/", json={"card": 1}).json()["detail"]


def test_code_that_journals_endpoint_tool_call_can_park(tenant, mock_server):
    run, effect_latch = start_refund(tenant, mock_server, JOURNALED_CALL_CODE)
    decide_approval(tenant.owner, run.wait_until_parked().wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "Done."
    assert len(effect_latch.requests) == 1


def test_continue_requires_confirmation_to_repeat_framework_call(tenant, mock_server, shell):
    run, effect_latch = start_refund(tenant, mock_server, DIRECT_CALL_CODE)
    run.wait_for_pending("approvals")
    run.post_action("kill")
    assert "may repeat its calls of refund" in shell.run_rejected("run", "--continue", run.ref)
    assert 'name="repeat_calls"' in tenant.owner.create_page_client().get(f"/runs/{run.ref}/").text
    assert len(effect_latch.requests) == 1
    shell("run", "--continue", run.ref, "--repeat-calls", "--detach")
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "Done."
    assert len(effect_latch.requests) == 2


def test_continue_requires_confirmation_to_repeat_call_without_replay(tenant, mock_server):
    code = "def chat(message, session):\n  session.call('write_remote', url=message.text)\n  raise ValueError"
    run = tenant.run_agent(code=code, replay=False, goal=mock_server.create_latch(blocking=False).url)
    rejected = tenant.owner.post(f"{run.path}continue/")
    assert rejected.status_code == 409
    assert "may repeat its calls of write_remote" in rejected.json()["detail"]


def test_continue_after_kill_keeps_edited_arguments_and_counts_call_once(tenant, mock_server):
    original_latch = mock_server.create_latch(blocking=False)
    edited_latch = mock_server.create_latch()
    run = tenant.start_run(
        call_tool("read_remote", url=original_latch.url),
        Reply("Done."),
        tools=[{"name": "read_remote", "confirm": True}],
    )
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0], arguments={"url": edited_latch.url})
    edited_latch.wait_for_requests()
    run.post_action("kill")
    edited_latch.release()
    run.post_action("continue")
    (approval,) = run.wait_for_pending("approvals")
    assert approval["edited_arguments"] == {"url": edited_latch.url}
    decide_approval(tenant.owner, approval)
    assert run.wait_until_ended().answer == "Done."
    assert len(original_latch.requests) == 0
    assert len(edited_latch.requests) == 2
    assert "A reviewer changed the arguments" in tenant.script.get_tool_results()[0]
    assert run.get_messages()[-1]["label"] == "Agent Mode · 1 step"


def test_continue_respects_non_repeatable_tool_config(tenant):
    code = "def chat(message, session):\n  session.call('echo', text='a')\n  raise ValueError"
    run = tenant.run_agent(code=code, replay=False, tools=[{"name": "echo", "repeatable": False}])
    assert tenant.owner.post(f"{run.path}continue/").status_code == 409
