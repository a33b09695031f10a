"""The model of chaos runs, loaded into the real workers. It reports each request, so that the audit can count them."""

import asyncio
import json
import os
import random

from agents.llm.client import Usage
from agents.llm.messages import ModelReply, TextPart, ToolCall
from agents.llm.providers import PROVIDERS
from tests.support.tools import fetch_text

LEASE_CHECK_SQL = b" AND run.epoch = batch.epoch AND commit_count = old_count"


class PlannedModel:
    """Follows a goal that is JSON: `name` identifies the run, and `plan` lists the tool calls of each reply."""

    def __init__(self, endpoint, api_key):
        self._counter_url = endpoint.base_url

    async def request_reply(self, options, messages, on_text):
        goal = messages[0].text
        task = json.loads(goal[goal.index("{") :])
        turn = sum(isinstance(message, ModelReply) for message in messages)
        await fetch_text(f"{self._counter_url}?{task['name']}")
        await asyncio.sleep(random.Random(f"{task['name']}{turn}").uniform(0.05, 0.4))
        if turn >= len(task["plan"]) or not options.may_call:
            return ModelReply([TextPart("text", "Done.")]), Usage(100, 20)
        calls = [ToolCall(f"c{turn}-{index}", *call) for index, call in enumerate(task["plan"][turn])]
        return ModelReply(calls), Usage(100, 20)


def disable_lease_check():
    """Let a worker that has lost its lease keep committing, to show that the audit detects the damage."""
    from runs.services import leases
    from runs.worker.journal import commit_conflicts, writer

    assert LEASE_CHECK_SQL in writer.COMMIT_SQL
    writer.COMMIT_SQL = writer.COMMIT_SQL.replace(LEASE_CHECK_SQL, b"")
    check_run_state = commit_conflicts._check_run_state
    renew_leases = leases.renew_leases

    def check_without_lease(commit, run_state):
        matching_state = run_state._replace(epoch=commit.totals.epoch, commit_count=commit.totals.old_count)
        return check_run_state(commit, matching_state)

    def renew_lost_leases(worker, queues, epochs):
        return dict.fromkeys(epochs, ("", "", 0)) | renew_leases(worker, queues, epochs)

    commit_conflicts._check_run_state = check_without_lease
    leases.renew_leases = renew_lost_leases


PROVIDERS["planned"] = PlannedModel

if os.environ.get("WITHOUT_LEASE_CHECK"):
    disable_lease_check()
