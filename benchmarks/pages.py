"""Times pages and API calls on a small database, and on one with 100,000 runs and over a million steps."""

import json
import tempfile
import time
from pathlib import Path

import httpx2

from benchmarks.large_database import populate_database, wait_for_search_index
from benchmarks.reporting import compute_p95, format_table
from benchmarks.server import BenchmarkServer, run_server
from benchmarks.workload import Workload

TRIAL_COUNT = 20
TURN_COUNT = 100
PATHS = """
    /runs/ /runs/{run}/ /runs/{run}/timeline/ /runs/{run}/logs/ /runs/{run}/steps/?from=5000 /status/ /metrics
    /chats/{chat}/ /api/v1/conversations/{chat}/messages/
    /inbox/ /chats/ /chats/?q=absent /agents/ /wallets/ /audit/
    /inspect/?inspect={run} /compare/?a={run}&b={run}
    /usage/ /usage/?by=model /usage/runs/
    /search/?q=w1x /search/?q=w500x /search/?q=w150000x /search/?q=w1x+w90000x /search/?q=w123 /search/?q=absent
    /search/?q=w2x&tool=lookup&least=0.999 /search/?q=w1x&status=failed
    /api/v1/runs/ /api/v1/runs/?status=failed /api/v1/runs/{run}/steps/?after=5000
    /admin/runs/run/ /admin/runs/run/?q=absent /admin/runs/ledgerentry/
    /admin/runs/step/ /admin/runs/step/?status__exact=failed /admin/runs/step/?q=w500x /admin/runs/step/?q={run}
"""


def measure_paths(server: BenchmarkServer, run_ref: str, conversation_id: str) -> dict[str, float]:
    """Return the 95th percentile of each path's response time in milliseconds, as the first server admin."""
    headers = {**server.api.headers, "Cookie": server.cookie}
    results = {}
    with httpx2.Client(base_url=server.url, headers=headers, trust_env=False, timeout=120) as client:
        for path in PATHS.split():
            url = path.format(run=run_ref, chat=conversation_id)
            client.get(url).raise_for_status()  # Warm up.
            milliseconds = []
            for _ in range(TRIAL_COUNT):
                started_at = time.perf_counter()
                client.get(url).raise_for_status()
                milliseconds.append(1000 * (time.perf_counter() - started_at))
            results[path.format(run="LONG", chat="CHAT")] = compute_p95(milliseconds)
    return results


def create_long_conversation(server: BenchmarkServer) -> str:
    """Create a chat of `TURN_COUNT` turns, each with a tool call, and return its id."""
    server.add_agent("talker", model="once", tools=["lookup"])
    text = json.dumps({"name": "lookup", "arguments": {"item": 1}})
    run_id = server.post("runs/", agent="talker", goal=text, mode="chat")["id"]
    conversation_id = server.wait_for_status(run_id)["conversation"]
    for _ in range(TURN_COUNT - 1):
        run_id = server.post(f"conversations/{conversation_id}/messages/", text=text)["run"]
        server.wait_for_status(run_id)
    return str(conversation_id)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, run_server(Path(directory)) as server:
        server.run_workload(Workload(1, 5000))
        [long_run] = server.api.get("runs/").json()["results"]
        conversation_id = create_long_conversation(server)
        wait_for_search_index(server)
        small_results = measure_paths(server, long_run["ref"], conversation_id)
        populate_database(server)
        large_results = measure_paths(server, long_run["ref"], conversation_id)
    rows = ([f"`{path}`", milliseconds, large_results[path]] for path, milliseconds in small_results.items())
    print(format_table(["Path", "Small, ms", "Large, ms"], rows))


if __name__ == "__main__":
    main()
