"""The latency of resuming, killing and taking over a run, and the cost of parked runs. See docs/faults.md."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import psutil
import psycopg

from benchmarks.server import BenchmarkServer, run_server

TRIAL_COUNT = 40
IDLE_SECONDS = 10


def wait_until(condition: Callable[[], Any]) -> Any:
    while True:
        result = condition()
        if result:
            return result
        time.sleep(0.005)


class RecoveryBenchmark:
    def __init__(self, server: BenchmarkServer) -> None:
        self._server = server
        self._connection = psycopg.connect(server.database_url, autocommit=True)
        tools = ["python", {"name": "lookup", "confirm": True}]
        server.add_agent("once", model="once", tools=tools, approval_timeout="1d")

    def _fetch_value(self, query: str, *parameters: object) -> Any:
        row = self._connection.execute(query, parameters).fetchone()
        return row and row[0]

    def _start_run(self, tool: str, **arguments: object) -> int:
        goal = json.dumps({"name": tool, "arguments": arguments})
        return int(self._server.post("runs/", agent="once", goal=goal)["id"])

    def _start_busy_run(self) -> tuple[int, psutil.Process]:
        """Start a run whose tool loops forever, and return its id and the tool's process."""
        run_id = self._start_run("python", code="while True: pass")
        return run_id, wait_until(self._server.get_process("Worker 1").children)[0]

    def measure_resume(self) -> float:
        """Return the seconds from sending a decision to the start of the approved call."""
        run_id = self._start_run("lookup", item=1)
        wait_until(lambda: self._fetch_value("SELECT status = 'waiting' FROM runs_run WHERE id = %s", run_id))
        approval_id = self._fetch_value("SELECT id FROM runs_interrupt WHERE run_id = %s", run_id)
        started_at = time.time()
        self._server.post(f"approvals/{approval_id}/", decision="approve")
        query = "SELECT started_at FROM agent_steps WHERE run_id = %s AND number = 2 AND status = 'completed'"
        return wait_until(lambda: self._fetch_value(query, run_id)).timestamp() - started_at

    def measure_kill(self) -> float:
        """Return the seconds from sending a kill request until the tool's process has exited."""
        run_id, tool_process = self._start_busy_run()
        time.sleep(0.1)
        started_at = time.time()
        self._server.api.post(f"runs/{run_id}/kill/").raise_for_status()
        wait_until(lambda: not tool_process.is_running())
        return time.time() - started_at

    def measure_takeover(self) -> float:
        """Return the seconds from `kill -9` of the only worker until the next worker has claimed the run."""
        run_id, _ = self._start_busy_run()
        started_at = time.time()
        self._server.get_process("Worker 1").kill()
        query = "SELECT count(*) = 2 FROM runs_event WHERE run_id = %s AND kind = 'started'"
        wait_until(lambda: self._fetch_value(query, run_id))
        seconds = time.time() - started_at
        self._server.api.post(f"runs/{run_id}/kill/")
        time.sleep(1)
        return seconds

    def park_runs(self, run_count: int) -> None:
        with ThreadPoolExecutor(2) as executor:
            list(executor.map(lambda _: self._start_run("lookup", item=1), range(run_count)))
        wait_until(lambda: self._fetch_value("SELECT count(*) = %s FROM runs_run WHERE status = 'waiting'", run_count))

    def describe_idle_usage(self) -> str:
        def get_total_cpu_seconds() -> float:
            return sum(map(self._server.get_cpu_seconds, ("Postgres", "Redis", "Daphne", "Worker 1")))

        cpu_seconds_before = get_total_cpu_seconds()
        time.sleep(IDLE_SECONDS)
        table_bytes = self._fetch_value("SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables")
        worker_bytes = self._server.get_process("Worker 1").memory_info().rss
        core_fraction = (get_total_cpu_seconds() - cpu_seconds_before) / IDLE_SECONDS
        return f"{core_fraction:.1%} of a core, worker {worker_bytes / 1e6:.0f} MB, tables {table_bytes / 1e6:.0f} MB"


def summarize_trials(run_trial: Callable[[], float]) -> str:
    milliseconds = [run_trial() * 1000 for _ in range(TRIAL_COUNT)]
    return f"median {median(milliseconds):.0f} ms, 95th percentile {quantiles(milliseconds, n=20)[-1]:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parked", type=int, default=10_000)
    parked_count = parser.parse_args().parked
    with tempfile.TemporaryDirectory() as directory, run_server(Path(directory)) as server:
        benchmark = RecoveryBenchmark(server)
        print("Kill:", summarize_trials(benchmark.measure_kill), flush=True)
        print("Takeover:", ", ".join(f"{benchmark.measure_takeover():.1f} s" for _ in range(3)), flush=True)
        print("At rest:", benchmark.describe_idle_usage(), flush=True)
        benchmark.park_runs(parked_count)
        print(f"Wake, with {parked_count:,} parked:", summarize_trials(benchmark.measure_resume), flush=True)
        print(f"At rest, with {parked_count:,} parked:", benchmark.describe_idle_usage())


if __name__ == "__main__":
    main()
