"""Each directory of examples/, pushed by a member. Framework examples install the real library."""

import subprocess
import sys
from dataclasses import replace

import pytest

from runsite.cli import agent_directory
from tests.support.clients import decide_approval
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.server import ROOT, find_free_port
from tests.support.waiting import wait_until

COUNT_LETTERS_CALL = call_tool("count_letters", "Counting.", word="kettle")
INSTALL_TIMEOUT_SECONDS = 280


def test_smallest_agent_keeps_state(tenant):
    run = tenant.owner.start_run(tenant.push_example("smallest"), "Hi.", mode="chat").wait_until_ended()
    assert tenant.owner.send_message(run.conversation, "Again.").wait_until_ended().answer == "Message 2 was: Again."


def test_approval_example_requires_approval_for_refund(tenant):
    replies = call_tool("find_order", order="A-1"), call_tool("refund", order="A-1", dollars=42), Reply("Done.")
    run = tenant.owner.start_run(tenant.push_example("approval", *replies))
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "Done."
    assert tenant.script.get_tool_results()[1] == "Refunded $42.00 for A-1."


@pytest.mark.parametrize(
    ("replies", "stages", "answer"),
    [
        (["question", "Use vinegar.", "Yes."], "route research manuals policies draft", "Use vinegar."),
        (["question", "Guess.", "No."], "route research manuals policies draft draft fallback", "opened a ticket"),
        (["refund"], "route refund", "refunded $42.00 for order A-1"),
    ],
)
def test_helpdesk_takes_each_route(tenant, replies, stages, answer):
    run = tenant.owner.start_run(
        tenant.push_example("helpdesk", *map(Reply, replies)), "My kettle, order A-1, is furred up."
    )
    if replies == ["refund"]:
        decide_approval(tenant.owner, run.wait_until_parked().wait_for_pending("approvals")[0])
    assert answer in run.wait_until_ended().answer
    assert [stage["name"] for stage in run.get_list("stages")[1:]] == stages.split()
    assert replies == ["refund"] or "Descale the kettle" in str(tenant.script.requests[1])


@pytest.mark.parametrize("framework", ["langgraph", "pydantic_ai", "adk", "crewai"])
def test_framework_agent_runs_in_sandbox_with_recorded_calls(tenant, framework):
    agent = tenant.push_example(
        f"with_{framework}", COUNT_LETTERS_CALL, Reply("It has 6 letters."), Reply("You asked about it.")
    )
    run = tenant.owner.start_run(agent, "How long is kettle?", mode="chat").wait_until_ended(INSTALL_TIMEOUT_SECONDS)
    assert run.answer == "It has 6 letters.", run.get_list("states")
    assert run.cost_usd == "0.0006", run.get_list("states")
    assert run.unpriced_calls == 0, run.get_list("states")
    (step,) = run.get_steps("tool")
    assert step["name"] == "count_letters"
    assert step["input"] == {"word": "kettle"}
    assert step["status"] == "completed"
    assert "6" in step["summary"]
    assert "6" in tenant.script.get_tool_results(1)[0]
    follow_up = tenant.owner.send_message(run.conversation, "What did I ask?").wait_until_ended()
    assert follow_up.answer == "You asked about it."
    assert "How long is kettle?" in str(tenant.script.requests[2])
    assert framework == "langgraph" or "Count with your tool." in str(tenant.script.requests[2])


def test_langgraph_agent_is_halted_by_budget(tenant):
    agent = tenant.push_example(
        "with_langgraph", replace(COUNT_LETTERS_CALL, usage=(100, 0, 1000)), limits={"usd": 0.04}
    )
    run = tenant.owner.start_run(agent).wait_until_ended(INSTALL_TIMEOUT_SECONDS)
    assert run.status == "halted"
    assert run.cost_usd == "0.0303"
    assert len(tenant.script.requests) == 3
    assert "dollar" in run.reason
    assert [stage["name"] for stage in run.get_list("stages")[1:4]] == ["think", "tools", "think"]


def test_langgraph_interrupts_become_questions_and_approvals(tenant):
    run = tenant.owner.start_run(
        tenant.push_example("with_langgraph", call_tool("send_postcard", text="Hi"), Reply("Sent."))
    )
    (question,) = wait_until(lambda: run.get_list("questions"), INSTALL_TIMEOUT_SECONDS)
    tenant.owner.request_json(f"questions/{question['id']}/", text="Oslo")
    (approval,) = run.wait_for_pending("approvals")
    assert question["text"] == "Where should it go?"
    assert approval["arguments"] == {"text": "Hi", "to": "Oslo"}
    decide_approval(tenant.owner, approval)
    assert run.wait_until_ended().answer == "Sent."
    assert tenant.script.get_tool_results() == ["Sent to Oslo."]


def test_framework_requests_that_bypass_endpoint_are_counted_from_reported_usage(tenant, mock_server):
    direct_script = mock_server.create_script(Reply("Direct.", usage=(1000, 0, 100)))
    code = f"""
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from runsite.sdk import from_langgraph
    own = ChatOpenAI(model="m", base_url="{direct_script.url}", api_key="own", stream_usage=True)
    def think(state):
        return {{"messages": [ChatOpenAI().invoke("One."), own.invoke("Two.")]}}
    chat = from_langgraph(StateGraph(MessagesState).add_node(think).add_edge(START, "think").compile())  # def chat
    """
    requirements = {"requirements.txt": (ROOT / "examples/with_langgraph/requirements.txt").read_text()}
    agent = tenant.create_agent(Reply("Through."), code=code, extra_files=requirements)
    tenant.set_grants(agent, hosts=[mock_server.address])
    run = tenant.owner.start_run(agent).wait_until_ended(INSTALL_TIMEOUT_SECONDS)
    assert run.answer == "Direct.", run.get_list("states")
    assert run.input_tokens == 1100, run.get_list("states")
    assert run.output_tokens == 120, run.get_list("states")
    assert [step["input"].get("reported") for step in run.get_steps("model")] == [None, True]


def test_http_backend_streams_text_state_and_cards(tenant):
    address = f"127.0.0.1:{find_free_port()}"
    agent = tenant.push_example("with_http")
    tenant.set_secret(agent, "BACKEND_URL", f"http://{address}/")
    tenant.set_grants(agent, hosts=[address])
    assert "cannot be reached" in tenant.owner.start_run(agent).wait_until_ended().reason

    def try_run():
        run = tenant.owner.start_run(agent, "Count kettle").wait_until_ended()
        return run if run.answer else None

    with subprocess.Popen(
        [sys.executable, ROOT / "examples/with_http/backend.py", address.partition(":")[2]]
    ) as backend:
        try:
            run = wait_until(try_run)
        finally:
            backend.kill()
    assert run.answer == "It has 6 letters."
    assert run.get_steps()[0]["output"] == {"result": 6}
    assert run.get_list("states")[0]["after"] == {"turns": 1}


@pytest.mark.parametrize(
    ("framework", "approval_patch"),
    [
        ("langgraph", None),
        ("crewai", None),
        ("pydantic_ai", None),
        ("pydantic_ai", ("@agent.tool_plain", "@agent.tool_plain(requires_approval=True)")),
        ("adk", None),
        ("adk", ("[count_letters]", "[adk.tools.FunctionTool(count_letters, require_confirmation=True)]")),
    ],
)
def test_framework_tool_call_runs_only_if_approved(tenant, framework, approval_patch):
    files = agent_directory.read_agent_files(ROOT / f"examples/with_{framework}")
    code = files["app.py"]
    if approval_patch:
        code = code.replace(*approval_patch)
    if framework == "adk":
        code = f"from google import adk\nimport google.adk.tools\n{code}"
    code = code.replace("return len(word)", "print('IT RAN')\n    return len(word)") + "# def chat"
    tools = [] if approval_patch else [{"name": "count_letters", "confirm": True}]
    agent = tenant.create_agent(
        COUNT_LETTERS_CALL,
        Reply("No."),
        COUNT_LETTERS_CALL,
        Reply("Yes."),
        code=code,
        tools=tools,
        extra_files={"requirements.txt": files["requirements.txt"]},
    )
    for decision, answer in (("deny", "No."), ("approve", "Yes.")):
        run = tenant.owner.start_run(agent)
        decide_approval(
            tenant.owner, wait_until(lambda run=run: run.get_list("approvals"), INSTALL_TIMEOUT_SECONDS)[0], decision
        )
        assert run.wait_until_ended().answer == answer, run.get_list("states")
        assert ("IT RAN" in (run.get_list("states")[0]["traceback"] or "")) == (decision == "approve")


def test_langgraph_checkpointer_keeps_state_between_turns(tenant):
    code = """
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from runsite.sdk import from_langgraph
    class State(MessagesState):
        count: int
    def step(state: State):
        return {"count": (count := state.get("count", 0) + 1), "messages": [("ai", str(count))]}
    chat = from_langgraph(StateGraph(State).add_node(step).add_edge(START, "step").compile(InMemorySaver()))  # def chat
    """
    requirements = {"requirements.txt": (ROOT / "examples/with_langgraph/requirements.txt").read_text()}
    run = tenant.start_run(code=code, extra_files=requirements, mode="chat").wait_until_ended(INSTALL_TIMEOUT_SECONDS)
    assert run.answer == "1"
    assert tenant.owner.send_message(run.conversation, "Again.").wait_until_ended().answer == "2"
