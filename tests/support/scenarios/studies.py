"""Scripted studies. The strategizer follows a list of replies, and each worker executes the calls in its task."""

import json
import re
from textwrap import dedent

import yaml

from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import Reply, call_tool

EVALUATOR_CODE = """
def evaluate(x: float) -> dict:
    print("trying", x)
    if x == 13:
        raise ValueError("Unlucky.")
    return {"y": float("nan") if x == 7 else (x - 3) ** 2 + 1, "big": x >= 2, "ok": int(x >= 1), "even": x % 2 == 0}
"""
OBJECTIVE = {"column": "y", "direction": "minimize", "feasible": "ok", "unit_label": "kg", "lines": {"floor": 1}}
COUNT_ROWS_CODE = "import csv\nlen(list(csv.DictReader(open('store.csv'))))"


def get_task(body):
    return next(message["content"] for message in body["messages"] if message["role"] == "user").rpartition(
        "strategizer:\n"
    )[2]


def execute_task(body):
    """A worker's reply function. Its task is a JSON list of tool calls, followed by the report text."""
    if not body.get("tools"):
        return Reply("Looking back: I did my part.")
    *calls, report = json.loads(get_task(body))
    turn = sum(message["role"] == "assistant" for message in body["messages"])
    return Reply("", [tuple(calls[turn])]) if turn < len(calls) else Reply(report)


def make_reviewer(tool, *answers):
    """Return a reviewer's reply function, which calls `tool` with the nth of `answers` in the nth stage."""

    def reply(body):
        if any(message["role"] == "tool" for message in body["messages"]):
            return Reply("Reviewed.")
        number = int(re.search(r"You are \w+\.(\d+)\.", body["messages"][1]["content"])[1])
        return call_tool(tool, **answers[min(number, len(answers)) - 1])

    return reply


def call_evaluate(*x_values, **arguments):
    """Return a call for a worker's task, which evaluates each of `x_values`."""
    return ["evaluate", {"inputs": [{"x": x} for x in x_values], **arguments}]


def call_delegate(*calls, report="Done.", **arguments):
    return "delegate", {"role": "worker", "task": json.dumps([*calls, report]), "wait": True, **arguments}


def call_all(*calls):
    return Reply("", list(calls))


def call_state_hypothesis(statement="Three is best.", **arguments):
    return "state_hypothesis", {
        "statement": statement,
        "criterion": "Any is lower.",
        "prediction": "It is 1.",
        **arguments,
    }


def call_record_verdict(hypothesis, verdict, belief, *delegations, evidence="See the rows."):
    arguments = {"hypothesis": hypothesis, "verdict": verdict, "belief": belief, "evidence": evidence}
    return "record_verdict", {**arguments, "delegations": list(delegations)}


def call_write_deliverable(*code, headline="Three is best", prose=()):
    cells = [{"kind": "markdown", "source": text} for text in prose] + [
        {"kind": "code", "source": source} for source in code
    ]
    return "write_deliverable", {"headline": headline, "cells": cells}


SUBMIT_CALL = ("submit_deliverable", {})
PASSING_REVIEW = {"passed": True, "review": "It holds up."}
UPHOLD_RULING = {"ruling": "uphold", "note": "Sound."}


def create_study(
    tenant,
    *turns,
    reviews=(PASSING_REVIEW,),
    rulings=(UPHOLD_RULING,),
    worker=execute_task,
    code=EVALUATOR_CODE,
    files=(),
    **config,
):
    """Publish a study and return its name. Each of `turns` is a tool call, a `Reply` or a reply function.

    `tenant.script` is then the strategizer's script, and `tenant.scripts` has the other members' scripts by name.
    """
    members = {}
    tenant.scripts = {}
    for name, reply in {
        "worker": worker,
        "critic": make_reviewer("give_review", *reviews),
        "validator": make_reviewer("give_ruling", *rulings),
    }.items():
        members[name] = {"model": tenant.add_model(reply)}
        tenant.scripts[name] = tenant.script
    replies = [call_all(turn) if isinstance(turn, tuple) else turn for turn in turns]
    config = {
        "name": make_unique_name("study"),
        "kind": "study",
        "model": tenant.add_model(*replies, Reply("That is all.")),
        "roles": {"worker": {**members.pop("worker"), "tools": ["write_remote", "read_remote", "artifact_write"]}},
        **members,
        "evaluator": "evaluator:evaluate",
        "objective": OBJECTIVE,
        **config,
    }
    files = {
        "PROBLEM_STATEMENT.md": "# The lowest y\n\nFind it. Success is y at 1.\n",
        "config.yaml": yaml.safe_dump({key: value for key, value in config.items() if value is not None}),
        "evaluator.py": dedent(code),
        **dict(files),
    }
    return tenant.owner.request_json("agents/", files=files)["name"]


def start_study(tenant, *turns, **options):
    return tenant.owner.start_run(create_study(tenant, *turns, **options), "")


def get_tool_outputs(run, name):
    return [next(iter(step["output"].values())) for step in run.get_steps("tool") if step["name"] == name]


def get_event_texts(run, kind):
    return [event["text"] for event in run.get_events() if event["kind"] == kind]
