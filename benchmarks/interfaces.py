"""Latencies that a user sees, other than page loads: on a small database, and on one with a million steps."""

import argparse
import asyncio
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from websockets.asyncio.client import ClientConnection

from benchmarks.browser import open_browser
from benchmarks.large_database import populate_database, wait_for_search_index
from benchmarks.provider import run_provider
from benchmarks.reporting import compute_p95, format_table, print_progress
from benchmarks.server import ENVIRONMENT, BenchmarkServer, run_server, start_server_process
from benchmarks.workload import Workload

Timings = Iterator[tuple[str, list[float]]]  # A label, and its samples in seconds.
TRIAL_COUNT = 20
CARD_COUNT = 60
WORD_COUNT = 20_000
WORDS_PER_SECOND = 400
NODE_COUNT = 50
SUBSCRIBER_COUNT = 500
# Records in `arrivalTimes` when each match of `pattern` is first added to the page, keyed by its first group.
RECORD_ARRIVAL_TIMES = """(pattern) => {
  window.arrivalTimes = {};
  new MutationObserver((changes) => {
    const now = Date.now() / 1000;
    for (const { addedNodes } of changes) for (const node of addedNodes)
      for (const [, key] of (node.outerHTML ?? "").matchAll(new RegExp(pattern, "g"))) arrivalTimes[key] ??= now;
  }).observe(document.body, { childList: true, subtree: true });
}"""
GREETER_CODE = """
import asyncio

async def chat(message, session):
    yield "Hello"
    await asyncio.sleep(0.3)
    yield " again."
"""


async def _record_fan_out(server: BenchmarkServer, run_id: int) -> tuple[dict[int, float], float]:
    """Return when each card reached the last subscriber, and when the last subscriber connected."""
    arrival_times: dict[int, float] = {}

    async def receive_cards(websocket: ClientConnection) -> None:
        received_cards: set[str] = set()
        async for message in websocket:
            html = str(message)
            for card in set(re.findall(rf'id="card-{run_id}-(\d+)"', html)) - received_cards:
                arrival_times[int(card)] = time.time()
                received_cards.add(card)
            if "Done." in html:
                return

    async with AsyncExitStack() as stack, asyncio.TaskGroup() as subscribers:
        for _ in range(SUBSCRIBER_COUNT):
            [(cursor,)] = server.execute_sql("SELECT seq FROM runs_run WHERE id = %s", run_id)
            websocket = await stack.enter_async_context(server.subscribe_to_run(run_id, cursor))
            subscribers.create_task(receive_cards(websocket))
        connected_at = time.time()
    return arrival_times, connected_at


def measure_cards(server: BenchmarkServer) -> Timings:
    """Each latency starts just before the commit that opens the tool call."""

    def start_run(step_count: int, model_seconds: float) -> Any:
        server.add_workload_agent(Workload(1, step_count, model_seconds))
        return server.post("runs/", agent="benchmark", goal="Go.")

    def compute_latencies(run_id: int, arrival_times: dict[int, float], ready_at: float) -> list[float]:
        query = "SELECT card, extract(epoch FROM started_at)::float FROM agent_steps WHERE run_id = %s"
        steps = server.execute_sql(query, run_id)
        return [arrival_times[card] - started_at for card, started_at in steps if card and started_at > ready_at + 1]

    with open_browser(server) as page:
        run = start_run(CARD_COUNT, 0.3)
        page.goto(run["url"])
        page.wait_for_selector("body[data-live]")
        page.evaluate(RECORD_ARRIVAL_TIMES, r'id="card-\d+-(\d+)"')
        ready_at = time.time()
        time.sleep(CARD_COUNT * 0.3)
        server.wait_for_status(run["id"])
        arrival_times = {int(card): arrived_at for card, arrived_at in page.evaluate("arrivalTimes").items()}
    yield "Step committed → card in Chromium", compute_latencies(run["id"], arrival_times, ready_at)
    run = start_run(CARD_COUNT * 3 // 2, 0.5)
    arrival_times, ready_at = asyncio.run(_record_fan_out(server, run["id"]))
    yield "Step committed → card on the last of 500 sockets", compute_latencies(run["id"], arrival_times, ready_at)


def measure_tokens(server: BenchmarkServer) -> Timings:
    server.add_agent("writer", model="http", instructions=f"words={WORD_COUNT} rate={WORDS_PER_SECOND}")
    with open_browser(server) as page:
        run = server.post("runs/", agent="writer", goal="Write.")
        page.goto(run["url"])
        page.wait_for_selector("body[data-live]")
        page.evaluate(RECORD_ARRIVAL_TIMES, r"at(\d+)x")
        ready_at = time.time() + 1
        time.sleep(WORD_COUNT / WORDS_PER_SECOND)
        server.wait_for_status(run["id"])
        arrival_times = page.evaluate("arrivalTimes")
    samples = sorted((int(microseconds) / 1e6, arrived_at) for microseconds, arrived_at in arrival_times.items())
    latencies = [arrived_at - sent_at for sent_at, arrived_at in samples if sent_at > ready_at]
    yield "Token → text in Chromium, the first tenth of 20,000", latencies[: len(latencies) // 10]
    yield "Token → text in Chromium, the last tenth", latencies[-len(latencies) // 10 :]


def measure_decisions(server: BenchmarkServer) -> Timings:
    server.add_agent("gated", model="clock", tools=["lookup", {"name": "approved", "confirm": True}])

    def measure_decision(step_count: int) -> float:
        run_id = server.post("runs/", agent="gated", goal=str(step_count))["id"]
        server.wait_for_status(run_id, "waiting")
        [approval] = server.api.get(f"runs/{run_id}/approvals/").json()["results"]
        started_at = time.time()
        server.post(f"approvals/{approval['id']}/", decision="approve")
        time.sleep(0.3)
        server.wait_for_status(run_id)
        query = "SELECT output FROM agent_steps WHERE run_id = %s AND name = 'approved'"
        [(output,)] = server.execute_sql(query, run_id)
        return float(output["result"] - started_at)

    yield "Decision → the parked run's call", [measure_decision(1) for _ in range(TRIAL_COUNT)]
    yield "The same, after 1,000 model and 1,000 tool calls", [measure_decision(1000) for _ in range(5)]


def add_chain_workflow(server: BenchmarkServer, node_count: int) -> None:
    """Add the workflow `chain`, in which each node adds 1 to the previous node's output."""
    nodes = []
    for index in range(node_count):
        inputs = {"sum": f"n{index - 1}.sum"} if index else {}
        nodes.append({"name": f"n{index}", "run": "nodes:add", "outputs": ["sum"], "inputs": inputs})
    source = "def add(node):\n    return {'sum': node.inputs.get('sum', 0) + 1}"
    server.add_agent("chain", {"nodes.py": source}, kind="workflow", nodes=nodes, result=f"n{node_count - 1}.sum")


def measure_agent_code(server: BenchmarkServer) -> Timings:
    server.add_agent("greeter", {"app.py": GREETER_CODE}, kind="python", entry="app:chat")

    async def measure_first_text() -> float:
        started_at = time.time()
        run_id = server.post("runs/", agent="greeter", goal="Hi.", mode="chat")["id"]
        async with server.subscribe_to_run(run_id) as websocket:
            while "Hello" not in str(await websocket.recv()):
                pass
            seconds = time.time() - started_at
        server.wait_for_status(run_id)
        return seconds

    def run_chain(**options: str) -> Any:
        return server.wait_for_status(server.post("runs/", agent="chain", **options)["id"])

    asyncio.run(measure_first_text())  # Start the host.
    yield (
        "Request → first text from a warm Python agent",
        [asyncio.run(measure_first_text()) for _ in range(TRIAL_COUNT)],
    )
    add_chain_workflow(server, NODE_COUNT)
    run_chain()
    cached_runs = [run_chain(reuse="latest") for _ in range(TRIAL_COUNT)]
    assert {run["answer"] for run in cached_runs} == {str(NODE_COUNT)}
    yield f"A cached workflow node, of a chain of {NODE_COUNT}", [run["seconds"] / NODE_COUNT for run in cached_runs]


def measure_cli(server: BenchmarkServer) -> Timings:
    command = [Path(sys.executable).with_name("runsite"), "runs"]
    environment = ENVIRONMENT | {"RUNSITE_DATA": str(server.data_directory)}

    def measure_command() -> float:
        started_at = time.perf_counter()
        subprocess.run(command, env=environment, capture_output=True, check=True)
        return time.perf_counter() - started_at

    measure_command()  # Warm up.
    yield "`runsite runs`", [measure_command() for _ in range(TRIAL_COUNT)]


def measure_restarts(data_directory: Path) -> list[float]:
    durations = []
    for _ in range(5):
        started_at = time.perf_counter()
        process, _ = start_server_process(data_directory)
        durations.append(time.perf_counter() - started_at)
        with process:
            process.terminate()
    return durations


PARTS = {
    "cards": measure_cards,
    "tokens": measure_tokens,
    "decisions": measure_decisions,
    "code": measure_agent_code,
    "terminal": measure_cli,
}


def measure_parts(parts: list[str], *, large: bool) -> dict[str, float]:
    """Return the 95th percentile of each measurement, in milliseconds."""
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        with run_server(Path(directory)) as server, run_provider(ENVIRONMENT) as provider_url:
            server.add_http_model(provider_url)
            if large:
                populate_database(server)
            for part in parts:
                wait_for_search_index(server)
                for label, samples in PARTS[part](server):
                    results[label] = 1000 * compute_p95(samples)
                    print_progress(f"{label}: {results[label]:.0f} ms")
        if "terminal" in parts:
            results["`runsite up`, on a later start"] = 1000 * compute_p95(measure_restarts(Path(directory)))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--small", action="store_true", help="skip the large database")
    options = parser.parse_args()
    small_results = measure_parts(options.only, large=False)
    large_results = {} if options.small else measure_parts(options.only, large=True)
    rows = ([label, milliseconds, large_results.get(label)] for label, milliseconds in small_results.items())
    print(format_table(["What", "Small, ms", "Large, ms"], rows))


if __name__ == "__main__":
    main()
