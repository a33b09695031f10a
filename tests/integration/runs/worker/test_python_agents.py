"""The SDK contract for Python agents: sessions, replay, limits, tools and the OpenAI-compatible endpoint."""

import re

import pytest

from runsite.accounts.models import Role
from tests.support.clients import TOOLS_WITH_APPROVAL, decide_approval
from tests.support.invariants import assert_requests_rebuild_exactly, assert_valid_history, assert_wallet_balanced
from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool, loop_with_max_usage
from tests.support.server import is_running
from tests.support.waiting import wait_until

ENDPOINT_CLIENT_CODE = """
import json, os, urllib.request
def ask(*messages, path="chat/completions", **more):
    body = json.dumps({"model": "gpt-x", "messages": messages, **more}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/" + path, body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]
def user(text):
    return {"role": "user", "content": text}
"""


@pytest.mark.parametrize("body", ["return message.text + str({})", "yield message.text; yield str({})"])
@pytest.mark.parametrize(("keyword", "await_keyword"), [("def", ""), ("async def", "await")])
def test_sync_and_async_functions_and_generators_are_valid_agents(tenant, body, keyword, await_keyword):
    body = body.format(f"{await_keyword} session.call('calculator', expression='2*3')")
    run = tenant.run_agent(code=f"{keyword} chat(message, session): {body}", goal="Six: ", mode="chat")
    assert run.status == "completed"
    assert run.cards == 1
    assert re.fullmatch("Six: .*6", run.answer)


def test_session_exposes_history_state_and_attachments(tenant):
    code = """
    def chat(message, session):
        session.state["n"] = session.state.get("n", 0) + 1
        if message.text == "fail":
            raise ValueError
        files = [(f.name, f.media_type, f.size, f.read_text(), f.path.exists()) for f in message.attachments]
        roles = [entry["role"] for entry in session.history]
        return repr([session.id, session.run_id, session.state, roles, files, "hé" in message.text])
    """
    first_turn = tenant.run_agent(code=code, mode="chat", files={"a.txt": "hé".encode("utf-16")})
    assert first_turn.answer == repr(
        [first_turn.conversation, first_turn.id, {"n": 1}, [], [("a.txt", "text/plain", 6, "hé", True)], True]
    )
    assert tenant.owner.send_message(first_turn.conversation, "fail").wait_until_ended().status == "failed"
    third_turn = tenant.owner.send_message(first_turn.conversation, "again").wait_until_ended()
    assert third_turn.answer == repr(
        [first_turn.conversation, third_turn.id, {"n": 2}, ["user", "assistant"] * 2, [], False]
    )


def test_replay_mismatch_fails_run_and_names_step(tenant):
    code = """
    import uuid
    def chat(message, session):
        session.call("calculator", expression=str(uuid.uuid4().int % 10**12))
        return session.ask("Go on?")
    """
    run = tenant.start_run(code=code).wait_until_parked()
    run.answer_question("Yes")
    assert run.wait_until_ended().status == "failed"
    assert "at step 1 it called calculator" in run.reason


def test_handled_failure_is_replayed_and_fatal_failure_is_retried(tenant):
    code = """
    from runsite.sdk import ModelFailed
    def chat(message, session):
        try:
            first = session.model("One.")
        except ModelFailed:
            first = "fallback"
        return f"{first} {session.ask('Go on?')} {session.model('Two.')}"
    """
    run = tenant.start_run(ErrorReply(400), ErrorReply(400, "Not now"), Reply("two"), code=code).wait_until_parked()
    run.answer_question("yes")
    assert run.wait_until_ended().status == "failed"
    assert "Not now" in run.reason
    run.post_action("continue")
    assert run.wait_until_ended().answer == "fallback yes two"
    assert len(tenant.script.requests) == 3


def test_one_branch_continues_while_another_awaits_approval(tenant):
    code = """
    import asyncio
    async def chat(message, session):
        async def gated():
            with session.stage("gated"):
                return await session.call("echo", text="a")
        async def slow():
            with session.stage("slow"):
                await asyncio.sleep(0.6)
                return str(await session.model("Go."))
        return "".join(await asyncio.gather(gated(), slow()))
    """
    run = tenant.start_run(Reply("b"), code=code, tools=TOOLS_WITH_APPROVAL).wait_until_parked()
    stage_states = {stage["name"]: stage["state"] for stage in run.get_list("stages")[1:]}
    assert stage_states == {
        "gated": "waiting",
        "slow": "completed",
    }
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "ab"
    assert len(tenant.script.requests) == 1


def test_chat_shows_agent_error_message_but_only_type_of_other_exceptions(tenant, shell):
    code = """
    from runsite.sdk import AgentError
    def chat(message, session):
        print("about to")
        raise AgentError("Say please.") if message.text == "sdk" else KeyError("inner detail")
    """
    agent = tenant.create_agent(code=code)
    sdk_error_turn = tenant.owner.start_run(agent, "sdk", mode="chat").wait_until_ended()
    assert sdk_error_turn.get_messages()[-1]["text"] == "Say please."
    run = tenant.owner.start_run(agent, "other").wait_until_ended()
    assert run.status == "failed"
    assert run.reason == "The agent's code raised KeyError."
    assert re.search(r'app.py", line 5.*inner detail.*about to', run.get_list("states")[0]["traceback"], re.DOTALL)
    member = tenant.create_user()
    admin = tenant.create_user(Role.ADMIN)
    assert member.get(f"{run.path}states/").status_code == 403
    pages = [client.create_page_client().get(f"/inspect/?inspect={run.ref}").text for client in (member, admin)]
    assert ["inner detail" in page for page in pages] == [False, True]
    assert "inner detail" in shell("run", agent, "other", code=1).stderr_text


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("session.model('Again.')", "limit of 8 steps"),
        ("session.call('calculator', expression='1')", "limit of 50 tool calls"),
    ],
)
def test_code_cannot_bypass_limits_by_catching_exceptions(tenant, body, reason):
    code = f"""
    def chat(message, session):
        yield "So far."
        while True:
            try: {body}
            except BaseException: pass
    """
    run = tenant.run_agent(Reply("Ok."), code=code, mode="chat")
    assert run.status == "halted"
    assert run.answer == "So far."
    assert reason in run.reason
    assert run.limits["time"] == 300
    assert len(tenant.script.requests) <= 8
    assert run.get_step_statuses("tool").count("completed") <= 50


@pytest.mark.parametrize("trigger", ["time", "stop", "kill"])
def test_blocking_code_is_terminated(tenant, server, trigger):
    code = "def chat(message, session):\n  yield 'Begun.'\n  session.log('Stuck')\n  10 ** 10 ** 10"
    worker = server.get_child("Worker 1")
    initial_children = set(worker.children(recursive=True))
    run = tenant.start_run(code=code, limits={"time": 3 if trigger == "time" else 100})
    wait_until(lambda: any(event["text"] == "Stuck" for event in run.get_events()))
    hosts = set(worker.children(recursive=True)) - initial_children
    if trigger != "time":
        run.post_action(trigger)
    assert run.wait_until_ended().status == {"time": "halted", "stop": "stopped", "kill": "cancelled"}[trigger]
    assert hosts
    assert run.answer == (None if trigger == "kill" else "Begun.")
    wait_until(lambda: not any(map(is_running, hosts)))


def test_endpoint_records_incrementally_and_replays_despite_prompt_change(tenant):
    code = f"""{ENDPOINT_CLIENT_CODE}
import time
TOOLS = [{{"type": "function", "function": {{"name": "own"}}}}]
def own(): return "result"
def chat(message, session):
    messages = [{{"role": "system", "content": "Be exact."}}, user(f"It is {{time.time()}}.")]
    while (reply := ask(*messages, tools=TOOLS, temperature=0.5)).get("tool_calls"):
        result = session.call(own)
        messages += [reply, {{"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": result}}]
    return reply["content"] + session.ask("Go on?")
"""
    run = tenant.start_run(call_tool("own"), call_tool("own", n=2), Reply("Done."), code=code).wait_until_parked()
    run.answer_question("!")
    assert run.wait_until_ended().answer == "Done.!"
    assert run.cost_usd == "0.0009"
    assert len(tenant.script.requests) == 3
    assert [len(step["input"]["messages"]) for step in run.get_steps("model")] == [1, 2, 2]
    assert tenant.script.requests[0]["temperature"] == 0.5
    assert_valid_history(tenant.script.requests[-1])
    assert_requests_rebuild_exactly(run, tenant.script)


def test_parallel_endpoint_requests_replay_their_own_replies(tenant):
    code = f"""{ENDPOINT_CLIENT_CODE}
import random
from concurrent.futures import ThreadPoolExecutor
def chat(message, session):
    words = random.sample("abcdef", 6)
    answers = dict(zip(words, ThreadPoolExecutor(6).map(lambda word: ask(user(word))["content"], words)))
    session.ask("Go on?")
    return "".join(answers[word] for word in "abcdef")
"""
    run = tenant.start_run(lambda body: Reply(body["messages"][0]["content"].upper()), code=code).wait_until_parked()
    run.answer_question("Yes")
    assert run.wait_until_ended().answer == "ABCDEF"
    assert len(tenant.script.requests) == 6


def test_endpoint_request_obeys_stop_and_budget(tenant):
    code = f"{ENDPOINT_CLIENT_CODE}\ndef chat(message, session):\n    while True: ask(user('More.'))"
    latch = Latch()
    run = tenant.start_run(Reply("Slow.", latch=latch), code=code, mode="chat")
    latch.wait_for_requests()
    assert run.stop().wait_until_ended().status == "stopped"
    assert run.get_step_statuses() == ["cancelled"]
    latch.release()
    run = tenant.run_agent(loop_with_max_usage, code=code, model={"price_in": 0}, limits={"usd": 0.035})
    assert run.status == "halted"
    assert run.cost_usd == "0.03"
    assert_wallet_balanced(tenant.project.wallet)


def test_reported_usage_is_priced_or_counted_as_unknown(tenant):
    code = "def chat(message, session):\n  session.report_usage(message.text, 1000, 100)\n  return 'Ok.'"
    agent = tenant.create_agent(code=code)
    priced_run, unpriced_run = (
        tenant.owner.start_run(agent, name).wait_until_ended() for name in (tenant.model["name"], "home-made")
    )
    assert priced_run.cost_usd == "0.002"
    assert priced_run.input_tokens == 1000
    assert unpriced_run.cost_usd == "0"
    assert unpriced_run.unpriced_calls == 1
    assert_wallet_balanced(tenant.project.wallet)


def test_memories_persist_per_user_until_deleted(tenant):
    code = """
    def chat(message, session):
        if message.text != "?":
            session.remember("drink", message.text)
        return repr(session.recall())
    """
    agent = tenant.create_agent(code=code)
    page_client = tenant.owner.create_page_client()
    tenant.owner.start_run(agent, "tea <b>", mode="chat").wait_until_ended()
    answers = [
        client.start_run(agent, "?").wait_until_ended().answer for client in (tenant.owner, tenant.create_user())
    ]
    assert answers == [
        "{'drink': 'tea <b>'}",
        "{}",
    ]
    (memory,) = tenant.owner.get_all("memories/")
    assert "tea &lt;b&gt;" in page_client.get("/memories/").text
    assert tenant.create_user().delete(f"memories/{memory['id']}/").status_code == 404
    page_client.post("/memories/", data={"forget": memory["id"]})
    assert tenant.owner.start_run(agent, "?").wait_until_ended().answer == "{}"


def test_functions_work_as_tools_and_as_model(tenant):
    code = '''
    import dataclasses, datetime, typing
    from runsite.sdk import tool
    @dataclasses.dataclass
    class Guest:
        name: str
    @tool(confirm=True, emoji="🍽️")
    async def book(day: datetime.date, guests: list[Guest], seat: typing.Literal["in", "out"] = "in"):
        """Book a table.

        Args:
            day: When.
        """
        return f"{day:%A} {guests[0].name} {seat}"
    def breaks():
        raise OSError("inner detail")
    registry = [book, breaks]
    def model(messages, tools):
        results = [m["content"] for m in messages if m["role"] == "tool"]
        if results:
            return " | ".join([*results, repr([t for t in tools if t["name"] == "book"])])
        good = {"day": "2027-01-04", "guests": [{"name": "Ada"}]}
        return {"tool_calls": [{"name": "book", "arguments": a} for a in ({"day": 1}, good)] + [{"name": "breaks"}]}
    '''
    run = tenant.start_run(code=code, toolbox="app:registry", model_function="app:model")
    (approval,) = run.wait_for_pending("approvals")
    response = decide_approval(tenant.owner, approval, arguments={**approval["arguments"], "seat": "up"})
    assert "'up' is not one of" in response.text
    decide_approval(tenant.owner, approval, arguments={**approval["arguments"], "seat": "out"})
    invalid, booked, tool_error, schema = run.wait_until_ended().answer.split(" | ")
    assert "'guests' is a required" in invalid
    assert booked.endswith("Monday Ada out")
    assert "OSError: inner detail" in tool_error
    assert "'description': 'Book a table.'" in schema
    assert "'day': {'description': 'When.', 'type': 'string'" in schema
    assert run.get_steps("tool")[-1]["summary"] == "The agent's code raised OSError."
    assert run.unpriced_calls == 2
    assert "🍽️" in tenant.owner.create_page_client().get(f"/runs/{run.ref}/").text


def test_python_agent_supports_delegation_and_ask_why(tenant):
    code = """
    def chat(message, session):
        with session.stage("inner"):
            return session.model(message, instructions="Draft.")
    """
    delegate = tenant.create_agent(Reply("Drafted."), Reply("Because."), code=code)
    script = tenant.script
    run = tenant.run_agent(call_tool("delegate", agent=delegate, task="Write."), Reply("Done."), delegates=[delegate])
    assert tenant.script.get_tool_results() == ["Drafted."]
    turn = tenant.owner.send_message(
        run.post_action("ask-why", agent=f"{delegate}.1")["conversation"], "Why?"
    ).wait_until_ended()
    assert turn.answer == "Because."
    assert [message["content"] for message in script.requests[1]["messages"][:3]] == ["Draft.", "Write.", "Drafted."]


def test_parallel_branches_replay_their_own_results_in_any_order(tenant, mock_server):
    latch = mock_server.create_latch(blocking=False)
    code = f"""
    import asyncio, random
    async def chat(message, session):
        async def branch(word):
            await asyncio.sleep(random.random() / 5)
            with session.stage("item"):
                first = await session.model(word)
                await session.call("write_remote", url="{latch.url}?" + word)
                return await session.model(first * 2)
        words = await asyncio.gather(*map(branch, "abcde"))
        await session.approve("finish")
        return " ".join(words)
    """
    run = tenant.start_run(lambda body: Reply(body["messages"][0]["content"].upper()), code=code)
    decide_approval(tenant.owner, run.wait_until_parked().wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "AA BB CC DD EE"
    assert len(tenant.script.requests) == 10
    assert len(latch.requests) == 5


def test_model_calls_and_state_changes_inside_tool_survive_replay(tenant):
    code = """
    def chat(message, session):
        def add(item: str):
            session.state.setdefault("cart", []).append(item + session.model("Price?"))
        session.call(add, item="tea")
        session.approve("pay")
        return repr(session.state)
    """
    run = tenant.start_run(Reply(" $3"), code=code)
    decide_approval(tenant.owner, run.wait_until_parked().wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "{'cart': ['tea $3']}"
    assert len(tenant.script.requests) == 1


@pytest.mark.parametrize(("keyword", "sleep"), [("def", "time.sleep"), ("async def", "await asyncio.sleep")])
def test_tool_stops_executing_after_timeout(tenant, keyword, sleep):
    code = f"""
    import asyncio, time
    from runsite.sdk import ToolFailed, tool
    paid = []
    @tool(seconds=0.2)
    {keyword} pay():
        {sleep}(0.8)
        paid.append(1)
    def chat(message, session):
        try:
            session.call(pay)
        except ToolFailed:
            time.sleep(1.2)
        return repr(paid)
    """
    assert tenant.run_agent(code=code).answer == "[]"


def test_missing_await_fails_turn_instead_of_skipping_approval(tenant):
    run = tenant.run_agent(code="async def chat(message, session):\n  session.approve('delete')\n  return 'Deleted.'")
    assert run.status == "failed"
    assert "without waiting for delete" in run.reason


def test_toolbox_function_can_call_endpoint(tenant):
    code = f"{ENDPOINT_CLIENT_CODE}\ndef shorten(text: str): return ask(user(text))['content']\nregistry = [shorten]"
    replies = call_tool("shorten", text="Long."), Reply("Short."), call_tool("echo", text="a"), Reply("Done.")
    run = tenant.start_run(*replies, code=code, toolbox="app:registry", tools=TOOLS_WITH_APPROVAL)
    decide_approval(tenant.owner, run.wait_until_parked().wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "Done."
    assert run.cost_usd == "0.0012"
    assert tenant.script.get_tool_results() == ["Short.", "a"]


def test_reply_truncated_at_output_cap_produces_warning(tenant):
    run = tenant.run_agent(
        Reply("Half an", finish="length"), code="def chat(message, session): return session.model('Go.')"
    )
    page = tenant.owner.create_page_client().get(f"/runs/{run.ref}/").text
    assert "Step 1 was cut off at its cap of 1,000 tokens." in page
