"""A scripted model. It only chooses tool calls: every figure that it reports comes from a tool result."""

import json
import re
import time
from collections.abc import Callable
from math import pi
from typing import Any

Json = Any
Call = tuple[str, Json]
REPLY_DELAY_SECONDS = 0.4  # Slows the run enough to watch it.
HYPOTHESES = [
    ("The best can is as tall as it is wide.", "No feasible design has that shape.", "Height is twice the radius."),
    ("The best can is as wide as a hand allows.", "A narrower feasible can has less area.", "Its radius is 3.3 cm."),
]
NOTEBOOK_CODE = """\
import csv

with open("store.csv", newline="") as file:
    rows = list(csv.DictReader(file))
feasible = [row for row in rows if row["counts"] == "1"]
best = min(feasible, key=lambda row: float(row["area"]))
print(f"{len(feasible)} of {len(rows)} designs are feasible. The best is row {best['row']}:")
for name in ("radius", "height", "volume", "area"):
    print(f"  {name:7}{float(best[name]):8.3f}")"""


def make_shortest_can(radius: float) -> Json:
    """Return the shortest can of that `radius` that holds 330 ml."""
    return {"radius": radius, "height": round(330 / (pi * radius**2) + 0.00005, 4)}


DESIGNS = {
    "narrow": [{"radius": r / 10, "height": h} for r in (24, 28, 31) for h in (18, 14.5, 13, 11.5)],
    "wide": [{"radius": r / 10, "height": h} for r in (32, 36, 40) for h in (14, 12, 10.5, 7)],
    "square": [{"radius": r / 100, "height": r / 50} for r in range(300, 400, 15)],
    "limit": [make_shortest_can(r / 100) for r in range(285, 331, 5)],
    "narrower": [make_shortest_can(r / 1000) for r in (3299, 3290, 3270, 3225, 3175, 3125)],
}


def make_reply(text: str, *calls: Call) -> Json:
    return {"text": text, "tool_calls": [{"name": name, "arguments": arguments} for name, arguments in calls]}


def call_delegate(role: str, task: str, hypothesis: int, falsify: bool = False) -> Call:
    return "delegate", {"role": role, "task": task, "hypotheses": [hypothesis], "falsify": falsify, "wait": True}


def call_record_verdict(hypothesis: int, verdict: str, belief: float, evidence: str, *delegations: str) -> Call:
    arguments = {"belief": belief, "evidence": evidence, "delegations": delegations}
    return "record_verdict", {"hypothesis": hypothesis, "verdict": verdict, **arguments}


def reply_as_strategizer(turn: int, results: list[str]) -> Json:
    def get_best_row() -> Json:
        table = json.loads(next(result for result in results if '"columns"' in result))
        return dict(zip(table["columns"], table["rows"][0], strict=True))

    def format_headline() -> str:
        return "The best can has radius {radius} cm, height {height:.2f} cm and area {area:.2f} cm²".format(
            **get_best_row()
        )

    def build_cells() -> list[Json]:
        explanation = "The hand decides the radius, and the volume then decides the height. The shelf does not bind."
        return [{"kind": "markdown", "source": explanation}, {"kind": "code", "source": NOTEBOOK_CODE}]

    keys = ("statement", "criterion", "prediction")
    plan: list[Callable[[], Json]] = [
        lambda: make_reply(
            "Two ideas to test.",
            *(("state_hypothesis", dict(zip(keys, hypothesis, strict=True))) for hypothesis in HYPOTHESES),
        ),
        lambda: make_reply(
            "First, the lie of the land.",
            call_delegate("explorer", "Sample the `narrow` cans, with radii up to 3.1 cm.", 2),
            call_delegate("explorer", "Sample the `wide` cans, with radii from 3.2 cm.", 2),
            call_delegate("explorer", "Look for a feasible `square` can, as tall as it is wide.", 1, falsify=True),
        ),
        lambda: make_reply(
            "Now the boundary.",
            call_record_verdict(1, "falsified", 0.03, results[-1], "explorer.3"),
            call_delegate("optimizer", "Follow the volume constraint up to the `limit` on the radius.", 2),
        ),
        lambda: make_reply(
            "I'll have that attacked, and the work so far audited.",
            call_delegate("optimizer", "Try to beat the best can with a `narrower` one.", 2, falsify=True),
            ("request_audit", {"focus": "Is the design space covered well enough to conclude?"}),
        ),
        lambda: make_reply(
            "Time to judge.", call_record_verdict(2, "supported", 0.95, results[-2], "optimizer.1"), ("query_store", {})
        ),
        lambda: make_reply(
            "I'll write it up.", ("write_deliverable", {"headline": format_headline(), "cells": build_cells()})
        ),
        lambda: make_reply("Now the gate.", ("submit_deliverable", {})),
        lambda: make_reply(f"**{format_headline()}**, in row {get_best_row()['row']}. {results[-1]}"),
    ]
    return plan[min(turn, len(plan) - 1)]()


def reply_as_worker(turn: int, results: list[str], task: str) -> Json:
    name = re.findall(r"`(\w+)`", task)[-1]
    designs = DESIGNS[name]
    if turn < 2:
        batch = designs[: len(designs) // 2] if turn == 0 else designs[len(designs) // 2 :]
        return make_reply(
            "I'll evaluate some.", ("evaluate", {"inputs": batch, "namespace": name, "notes": f"The {name} cans."})
        )
    rows = [row for result in results for row in json.loads(result)["rows"]]
    feasible_rows = [row for row in rows if row["counts"]]
    if not feasible_rows:
        return make_reply(f"None of the {len(rows)} designs is feasible.")
    best = min(feasible_rows, key=lambda row: row["outputs"]["area"])
    summary = f"The best is row {best['row']}, with area {best['outputs']['area']:.3f}."
    return make_reply(f"{len(feasible_rows)} of the {len(rows)} designs are feasible. {summary}")


def reply_as_reviewer(turn: int, results: list[str], tool: str) -> Json:
    if turn == 0:
        return make_reply("I'll read the store.", ("query_store", {}))
    table = json.loads(results[0])
    comment = f"This reviewer is scripted, and only checks that some row counts. {table['summary']}"
    ruling = {"ruling": "uphold" if table["rows"] else "reject", "note": comment}
    arguments = {"passed": bool(table["rows"]), "review": comment} if tool == "give_review" else ruling
    return make_reply("", (tool, arguments)) if turn == 1 else make_reply(comment)


def model(messages: list[Json], tools: list[Json]) -> Json:
    time.sleep(REPLY_DELAY_SECONDS)
    tool_names = {tool["name"] for tool in tools}
    turn = sum(message["role"] == "assistant" for message in messages)
    results = [message["content"] for message in messages if message["role"] == "tool"]
    review_tools = tool_names & {"give_review", "give_ruling"}
    if review_tools:
        return reply_as_reviewer(turn, results, review_tools.pop())
    if not tool_names & {"evaluate", "delegate"}:
        return make_reply(f"My model is scripted, so I have only this to say: I made {len(results)} calls.")
    if "evaluate" in tool_names:
        return reply_as_worker(turn, results, messages[1]["content"])
    return reply_as_strategizer(turn, results)
