"""Runs a real study of 500 delegations and 100,000 rows, then times each of its views in Chromium."""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.browser import open_browser
from benchmarks.server import BenchmarkServer, run_server

CONFIG = """\
name: large
kind: study
model_function: code_:model
evaluator: code_:evaluate
objective: {column: loss, direction: minimize, feasible: feasible, lines: {floor: 0.001}}
funnel: [near, feasible]
slots: 6
"""
CODE = """\
import random

def evaluate(x: float, y: float, z: float):
    return {"loss": 0.001 + (x - 1) ** 2 + 30 * (y + z) ** 2, "mass": x * y, "near": x < 3, "feasible": z > -1}

def call_tools(*calls):
    return {"tool_calls": [{"name": name, "arguments": arguments} for name, arguments in calls]}

def model(messages, tools):
    names, turn = {tool["name"] for tool in tools}, sum(message["role"] == "assistant" for message in messages)
    if "evaluate" in names and not turn:
        inputs = [{name: random.gauss(0, 2) for name in "xyz"} for _ in range(200)]
        return call_tools(("evaluate", {"inputs": inputs, "namespace": random.choice(["coarse", "fine"])}))
    if "give_review" in names and not turn:
        return call_tools(("give_review", {"passed": True, "review": "Scripted."}))
    if "delegate" in names and turn < 50:
        hypothesis = {"statement": f"Idea {turn} holds.", "criterion": "It does not.", "prediction": "It does."}
        delegation = {"role": "investigator", "task": "Sample. " * 40, "hypotheses": [turn + 1], "wait": True}
        return call_tools(("state_hypothesis", hypothesis), *[("delegate", delegation)] * 10)
    if "delegate" in names and turn == 50:
        cell = {"kind": "code", "source": "sum(1 for line in open('store.csv')) - 1"}
        return call_tools(("write_deliverable", {"headline": "Many rows", "cells": [cell]}), ("submit_deliverable", {}))
    return "Done."
"""
VIEWS = [
    "timeline/",
    "timeline/?delegation=250",
    "hypotheses/?hypothesis=25",
    "data/",
    "data/?x=time&y=linear&row=54321",
    "data/?part=funnel",
    "data/?part=store",
    "data/?part=store&sort=mass&order=down&skip=70000",
    "deliverable/",
    "logs/",
    "logs/?log=tools",
    "setup/",
]


def run_study(server: BenchmarkServer) -> str:
    files = {"config.yaml": CONFIG, "code_.py": CODE, "PROBLEM_STATEMENT.md": "Find the least loss."}
    server.set_wallet_limits(None)  # A model function has no price, so it cannot run under a limit.
    server.post("agents/", files=files)
    run = server.post("runs/", agent="large")
    while not run["ended_at"]:
        time.sleep(1)
        run = server.api.get(f"runs/{run['id']}/").json()
    row_count = server.api.get(f"runs/{run['id']}/study/").json()["rows"]
    assert run["verdict"] == "gated", run["reason"]
    assert row_count == 100_000, row_count
    print(f"The study took {run['seconds']:.0f} s.")
    return str(run["url"])


def measure_views(server: BenchmarkServer, url: str) -> None:
    with open_browser(server) as page:
        for view in VIEWS:
            milliseconds = []
            for _ in range(5):
                page.goto("about:blank")
                started_at = time.perf_counter()
                response = page.goto(url + view)
                assert response is not None
                assert response.ok
                if any(f"{key}=" in view for key in ("delegation", "hypothesis", "row")):
                    page.wait_for_function("() => document.querySelector('#inspector h3')")
                page.evaluate("() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")
                milliseconds.append(1000 * (time.perf_counter() - started_at))
            print(f"{view:52}median {statistics.median(milliseconds):4.0f} ms, slowest {max(milliseconds):4.0f} ms")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, run_server(Path(directory, "data")) as server:
        measure_views(server, run_study(server))


if __name__ == "__main__":
    main()
