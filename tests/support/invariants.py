"""Assertions that hold for every run's record."""

import json

from django.db.models import Sum

from runs.models import Step
from runs.presenters.model_requests import rebuild_model_request


def assert_wallet_balanced(wallet):
    """The wallet holds nothing, and its totals equal the sums of its ledger entries."""
    wallet.refresh_from_db()
    assert wallet.held_usd == 0
    assert wallet.synthesis_held_usd == 0
    ledger = wallet.entries.filter(kind="attempt").aggregate(spent=Sum("amount_usd"), assumed=Sum("assumed_usd"))
    assert ledger == {"spent": wallet.spent_usd, "assumed": wallet.assumed_usd}


def assert_requests_rebuild_exactly(run, script):
    """The requests rebuilt from the run's steps equal those that `script` received."""
    steps = Step.objects.filter(run=run.id).exclude(kind="tool").order_by("number")
    assert [json.dumps(rebuild_model_request(step)) for step in steps] == [json.dumps(body) for body in script.requests]


def assert_valid_history(body):
    """Every tool call in the request `body` has a unique id and one result, in order."""
    call_ids = [call["id"] for message in body["messages"] for call in message.get("tool_calls", [])]
    assert [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"] == call_ids
    assert len(set(call_ids)) == len(call_ids)
