"""A turn stores references to earlier messages, so storage is linear and a deleted message leaves later turns."""

import json

import pytest
from django.db import connection

from chat.models import Message
from chat.services.history import MAX_HISTORY_CHARACTERS
from runs.evals.models import Case
from runs.models import Run, Step
from runs.presenters.model_requests import rebuild_model_request
from runs.services import deletion
from tests.support.clients import make_search_marker, make_unique_name
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.scenarios.deletion import find_tables_containing
from tests.support.waiting import wait_until

PASSES_HISTORY = """
def chat(message, session):
    return session.model([*session.history, {"role": "user", "content": message.text}])
"""
FORMATS_HISTORY = """
def chat(message, session):
    return session.model(f"So far: {session.history}. Now: {message.text}")
"""
PASSES_HISTORY_TO_A_TOOL = """
def count(history: list): return len(history)
def chat(message, session):
    session.call(count, history=session.history)
    return session.model(message.text)
"""


def measure_record_bytes(run):
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT sum(length(input::text)) FROM "
            "(SELECT input FROM agent_steps WHERE run_id = %(id)s UNION ALL "
            "SELECT input FROM runs_stage WHERE run_id = %(id)s) inputs",
            {"id": run.id},
        )
        return cursor.fetchone()[0]


def rebuild_first_request(run):
    return rebuild_model_request(Step.objects.get(run=run.id, number=1))


@pytest.mark.parametrize("code", [None, PASSES_HISTORY, FORMATS_HISTORY], ids=["loop", "passed on", "formatted"])
def test_deleted_run_text_is_removed_from_later_turns(tenant, code):
    marker = make_search_marker()
    first_turn = tenant.run_agent(
        Reply(f"The answer is {marker}."), Reply("Fine."), goal=f'Find "{marker}"\nplease.', code=code
    )
    second_turn = tenant.owner.send_message(first_turn.conversation, "And then?").wait_until_ended()
    assert marker in json.dumps(tenant.script.requests[1])
    assert tenant.owner.delete(first_turn.path).status_code == 204
    assert find_tables_containing(marker) == set()
    assert marker not in json.dumps([second_turn.get_steps(), rebuild_first_request(second_turn)])


@pytest.mark.parametrize("code", [None, PASSES_HISTORY], ids=["loop", "passed on"])
def test_turn_record_size_is_constant_and_request_rebuilds_exactly(tenant, code):
    turns = [tenant.run_agent(Reply("An answer. " * 50), mode="chat", code=code)]
    turns += [tenant.owner.send_message(turns[0].conversation, "Again.").wait_until_ended() for _ in range(5)]
    assert measure_record_bytes(turns[-1]) <= measure_record_bytes(turns[1]) + 10
    assert rebuild_first_request(turns[-1]) == tenant.script.requests[-1]


def test_request_on_branch_rebuilds_exactly_and_marks_deleted_messages(tenant):
    first_turn = tenant.run_agent(Reply("One."), Reply("Two."), Reply("Two again."), Reply("Three."))
    second_turn = tenant.owner.send_message(first_turn.conversation, "Second.").wait_until_ended()
    second_turn.post_action("redo")
    wait_until(lambda: len(first_turn.get_messages()) == 6)
    third_turn = tenant.owner.send_message(first_turn.conversation, "Third.").wait_until_ended()
    assert rebuild_first_request(third_turn) == tenant.script.requests[-1]
    tenant.owner.delete(first_turn.path)
    texts = [
        message["content"] for message in rebuild_first_request(third_turn)["messages"] if message["role"] != "system"
    ]
    assert texts == [*["[Runsite] This message has since been deleted."] * 2, "Second.", "Two again.", "Third."]


def test_deleted_run_is_redacted_from_later_tool_call_and_confirmation_lists_turn(tenant):
    marker = make_search_marker()
    first_turn = tenant.run_agent(Reply("Fine."), goal=f"Please find {marker}.", code=PASSES_HISTORY_TO_A_TOOL)
    second_turn = tenant.owner.send_message(first_turn.conversation, "And then?").wait_until_ended()
    assert "own code kept of it, in 1 later turn" in deletion.describe_deletion(Run.objects.get(pk=first_turn.id))
    tenant.owner.delete(first_turn.path)
    assert marker not in json.dumps(second_turn.get_steps())


def test_deleted_private_turn_is_redacted_from_later_agent_mode_run(tenant):
    marker = make_search_marker()
    private_turn = tenant.run_agent(Reply("Fine."), goal=f"Please find {marker}.", code=FORMATS_HISTORY, mode="chat")
    tenant.owner.start_run(private_turn.agent, "And then?", conversation=private_turn.conversation).wait_until_ended()
    assert marker in json.dumps(tenant.script.requests[1])
    tenant.owner.delete(f"conversations/{private_turn.conversation}/")
    assert find_tables_containing(marker) == set()


def test_tool_arguments_are_never_resolved_as_message_references(tenant):
    private_turn = tenant.run_agent(Reply("Private words."), mode="chat")
    reference = {"conversation": private_turn.conversation, "range": [0, 2**31], "count": 2}
    run = tenant.run_agent(call_tool("echo", messages=[reference]), Reply("Done."))
    assert "Private words." not in json.dumps(run.get_steps())


def test_turn_reports_omitted_oldest_messages(tenant):
    first_turn = tenant.run_agent(Reply("Short."), mode="chat")
    tenant.owner.send_message(first_turn.conversation, "Second.").wait_until_ended()
    Message.objects.filter(run=first_turn.id, role="assistant").update(text="x" * MAX_HISTORY_CHARACTERS)
    third_turn = tenant.owner.send_message(first_turn.conversation, "Third.").wait_until_ended()
    page = tenant.owner.create_page_client().get(f"/chats/{third_turn.conversation}/").text
    assert "was not given the first 2 messages" in page


def test_delete_confirmation_lists_remaining_copies(tenant):
    run = tenant.run_agent(
        call_tool("echo", text="a"),
        Reply("Done."),
        goal="A goal to copy.",
        files={"a.txt": make_unique_name("a").encode()},
    )
    stored_run = Run.objects.get(pk=run.id)
    assert "copies" not in deletion.describe_deletion(stored_run)
    tenant.owner.send_message(run.conversation, "And?").wait_until_ended()
    run.post_action("fork", card=1)
    Case.objects.create(agent=stored_run.agent, key="saved", input=run.goal, expected="Done")
    assert deletion.describe_deletion(stored_run).splitlines()[2:] == [
        "These copies remain until you delete them too:",
        "• 1 fork",
        f"• 1 eval case: {run.agent}/saved",
        "• its files, in 1 later turn",
    ]


def test_delete_confirmation_lists_case_edited_before_saving(tenant):
    run = tenant.run_agent(Reply("It is 4."), goal="What is 2 + 2?")
    client = tenant.owner.create_page_client()
    client.post(f"/runs/{run.ref}/case/", data={"input": "What is 2 + 2? Be brief.", "expected": "4"})
    assert f"1 eval case: {run.agent}/turn-{run.id}" in client.get(f"/runs/{run.ref}/delete/").text
