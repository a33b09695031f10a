"""Deleting chats, runs and studies removes their data and keeps the ledger consistent."""

from tests.support.clients import make_search_marker
from tests.support.mocks.http_server import Latch, Reply
from tests.support.scenarios import studies
from tests.support.scenarios.deletion import (
    assert_spending_consistent,
    create_run_containing,
    find_tables_containing,
    is_stored_after_collection,
)


def test_deleting_chat_removes_data_and_conversation_survives_deleted_run(tenant):
    marker = make_search_marker()
    turn = create_run_containing(tenant, marker, mode="chat")
    assert tenant.owner.delete(f"conversations/{turn.conversation}/").status_code == 204
    assert find_tables_containing(marker) == set()
    assert not is_stored_after_collection(marker)
    latch = Latch()
    first_run = tenant.run_agent(Reply("One."), Reply("Two."), Reply("Three.", latch=latch))
    second_turn = tenant.owner.send_message(first_run.conversation, "Again.").wait_until_ended()
    assert tenant.owner.delete(first_run.path).status_code == 204
    third_turn = tenant.owner.send_message(first_run.conversation, "Once more.")
    assert tenant.owner.delete(third_turn.path).status_code == 409
    latch.release()
    texts = [message["text"] for message in third_turn.wait_until_ended().get_messages()]
    assert texts == [
        "Again.",
        "Two.",
        "Once more.",
        "Three.",
    ]
    assert tenant.owner.create_page_client().get(f"/chats/{second_turn.conversation}/").status_code == 200


def test_deleting_study_removes_store_and_hypotheses(tenant):
    marker = make_search_marker()
    calls = (
        studies.call_state_hypothesis(marker),
        studies.call_delegate(studies.call_evaluate(1, notes=marker)),
        studies.call_write_deliverable(repr(marker)),
        studies.SUBMIT_CALL,
    )
    run = studies.start_study(tenant, *calls).wait_until_ended()
    assert tenant.owner.delete(run.path).status_code == 204
    assert find_tables_containing(marker) == set()
    assert_spending_consistent(tenant)
