"""Images in a tool's result reach a model that accepts them."""

import base64
import json

import pytest

from runs.models import Step
from tests.support.clients import decide_approval
from tests.support.invariants import assert_requests_rebuild_exactly
from tests.support.mocks.http_server import ErrorReply, Reply, call_tool
from tests.support.scenarios.providers import MODEL_IDS, make_model_entry
from tests.support.tools import PIXEL_PNG

# Google's library uses the URL-safe alphabet, so this prefix has no character that differs between the two.
ENCODED_PREFIX = base64.b64encode(PIXEL_PNG).decode()[:20]
TOOLS = ["take_screenshot", {"name": "echo", "confirm": True}]


@pytest.mark.parametrize("provider", MODEL_IDS)
def test_tool_image_is_sent_before_and_after_replay_and_stored_by_reference(tenant, provider):
    replies = call_tool("take_screenshot"), call_tool("echo", text="a"), Reply("A pixel.")
    run = tenant.start_run(*replies, model=make_model_entry(provider, takes="images"), tools=TOOLS).wait_until_parked()
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    assert run.wait_until_ended().answer == "A pixel."
    assert [json.dumps(body).count(ENCODED_PREFIX) for body in tenant.script.requests] == [0, 1, 1]
    assert ENCODED_PREFIX not in str(list(Step.objects.filter(run=run.id).values()))
    assert_requests_rebuild_exactly(run, tenant.script)


def test_text_only_model_is_told_that_image_is_omitted(tenant):
    run = tenant.run_agent(call_tool("take_screenshot"), Reply("Done."), tools=TOOLS)
    assert tenant.script.get_tool_results() == [
        "Captured.\n[You cannot see 1 of this result's images, and should say so.]"
    ]
    assert_requests_rebuild_exactly(run, tenant.script)


def test_image_increases_reservation_and_is_dropped_on_context_overflow(tenant):
    replies = call_tool("take_screenshot"), ErrorReply(400, "context length exceeded"), Reply("Done.")
    run = tenant.run_agent(*replies, model={"takes": "images"}, tools=TOOLS)
    without_image, with_image, _ = Step.objects.filter(run=run.id, kind="model").order_by("number")
    assert with_image.reserved_usd - without_image.reserved_usd > 0.01
    assert [ENCODED_PREFIX in json.dumps(body) for body in tenant.script.requests] == [False, True, False]
    assert_requests_rebuild_exactly(run, tenant.script)
