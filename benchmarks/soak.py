"""Mixed runs and subscribers for twenty minutes. Fails if memory, connections or Redis keys keep growing."""

import argparse
import asyncio
import json
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import httpx2
import redis

from benchmarks.interfaces import GREETER_CODE, add_chain_workflow
from benchmarks.provider import run_provider
from benchmarks.reporting import format_table, print_progress
from benchmarks.server import ENVIRONMENT, BenchmarkServer, run_server
from benchmarks.workload import Workload

Sample = dict[str, float]
WINDOW_COUNT = 5
SAMPLE_INTERVAL_SECONDS = 2
COOLDOWN_SECONDS = 15
# The last window may exceed the second by the larger of these two. The first window is the warm-up.
MAX_RELATIVE_GROWTH = 0.05
MAX_ABSOLUTE_GROWTH = 5


class LoadGenerator:
    """Each public method is one usage scenario, which its own thread repeats."""

    def __init__(self, server: BenchmarkServer, provider_url: str) -> None:
        self._server = server
        server.add_http_model(provider_url)
        server.add_workload_agent(Workload(1, 40), "quick")
        server.add_workload_agent(Workload(1, 30, model_seconds=0.2), "slow")
        server.add_workload_agent(Workload(1, 10, provider_url=provider_url), "remote")
        server.add_agent("writer", model="http", instructions="words=400 rate=100")
        server.add_workload_agent(Workload(1, 10_000, model_seconds=0.2), "endless")
        server.add_agent("long-writer", model="http", instructions="words=20000 rate=100")
        server.add_agent("gated", model="clock", tools=["lookup", {"name": "approved", "confirm": True}])
        server.add_agent("coder", model="once", tools=["python"])
        server.add_agent("greeter", {"app.py": GREETER_CODE}, kind="python", entry="app:chat")
        add_chain_workflow(server, 3)

    def _start_run(self, agent: str, goal: str = "Go.", **fields: str) -> Any:
        return self._server.post("runs/", agent=agent, goal=goal, **fields)

    def _wait_for_status(self, run_id: int, status: str = "completed") -> None:
        self._server.wait_for_status(run_id, status, poll_seconds=0.5)

    def _watch_run(self, run_id: int, subscriber_count: int, max_seconds: float) -> None:
        """Each subscriber disconnects at a random time, half of them without a close frame."""

        async def subscribe() -> None:
            async with self._server.subscribe_to_run(run_id) as websocket:
                with suppress(TimeoutError):
                    async with asyncio.timeout(random.uniform(0, max_seconds)):
                        async for _ in websocket:
                            pass
                if random.random() < 0.5:
                    websocket.transport.abort()

        async def run_subscribers() -> None:
            await asyncio.gather(*(subscribe() for _ in range(subscriber_count)))

        asyncio.run(run_subscribers())

    def run_without_subscribers(self) -> None:
        self._wait_for_status(self._start_run("quick")["id"])
        self._wait_for_status(self._start_run("remote")["id"])
        python_call = json.dumps({"name": "python", "arguments": {"code": "2 ** 10"}})
        self._wait_for_status(self._start_run("coder", python_call)["id"])

    def run_with_subscribers(self) -> None:
        run_id = self._start_run("slow")["id"]
        self._watch_run(run_id, 20, 8)
        self._wait_for_status(run_id)

    def stream_reply(self) -> None:
        run_id = self._start_run("writer", mode="chat")["id"]
        self._watch_run(run_id, 5, 5)
        self._wait_for_status(run_id)

    def kill_and_stop_runs(self) -> None:
        for agent, mode, action, status in (
            ("endless", "agent", "kill", "cancelled"),
            ("long-writer", "chat", "stop", "stopped"),
        ):
            run_id = self._start_run(agent, mode=mode)["id"]
            self._watch_run(run_id, 2, 1.5)
            self._server.post(f"runs/{run_id}/{action}/")
            self._wait_for_status(run_id, status)

    def approve_call(self) -> None:
        run_id = self._start_run("gated", "3")["id"]
        self._wait_for_status(run_id, "waiting")
        [approval] = self._server.api.get(f"runs/{run_id}/approvals/").json()["results"]
        self._server.post(f"approvals/{approval['id']}/", decision="approve")
        self._wait_for_status(run_id)

    def run_agent_code(self) -> None:
        first_turn = self._start_run("greeter", mode="chat")
        self._wait_for_status(first_turn["id"])
        message = self._server.post(f"conversations/{first_turn['conversation']}/messages/", text="Again.")
        self._wait_for_status(message["run"])
        self._wait_for_status(self._start_run("chain")["id"])

    def browse_pages(self) -> None:
        run = self._start_run("quick")
        self._wait_for_status(run["id"])
        run_path = f"runs/{run['ref']}/"
        with httpx2.Client(headers={"Cookie": self._server.cookie}, trust_env=False, timeout=120) as client:
            for path in ("runs/", run_path, f"{run_path}timeline/", "search/?q=looking", "usage/", "admin/"):
                client.get(f"{self._server.url}/{path}").raise_for_status()
                time.sleep(0.5)


def take_sample(server: BenchmarkServer, redis_client: redis.Redis) -> Sample:
    worker = server.get_process("Worker 1")
    web = server.get_process("Daphne")
    redis_info = redis_client.info()
    query = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
    [(connection_count,)] = server.execute_sql(query)
    return {
        "Worker, MB": worker.memory_info().rss / 1e6,
        "Daphne, MB": web.memory_info().rss / 1e6,
        "Redis, MB": redis_info["used_memory"] / 1e6,
        "Postgres connections": connection_count,
        "Redis connections": redis_info["connected_clients"],
        "Redis keys": redis_client.dbsize(),
        "The worker's open files": worker.num_fds(),
        "The worker's child processes": len(worker.children(recursive=True)),
        "Daphne's threads": web.num_threads(),
    }


def run_soak(server: BenchmarkServer, generator: LoadGenerator, seconds: float) -> tuple[list[Sample], Sample]:
    """Return the samples under load, and one sample after a cooldown."""
    redis_client = redis.Redis(unix_socket_path=str(server.socket_directory / "redis.sock"))
    processes = [server.get_process(name) for name in ("Worker 1", "Daphne")]
    deadline = time.monotonic() + seconds
    samples = []

    def repeat_scenario(scenario: Callable[[], None]) -> None:
        while time.monotonic() < deadline:
            scenario()

    scenarios = [getattr(generator, name) for name in vars(LoadGenerator) if not name.startswith("_")]
    with ThreadPoolExecutor(len(scenarios)) as executor:
        futures = [executor.submit(repeat_scenario, scenario) for scenario in scenarios]
        try:
            while time.monotonic() < deadline and not any(future.done() for future in futures):
                samples.append(take_sample(server, redis_client))
                if len(samples) % 30 == 0:
                    print_progress(", ".join(f"{name}: {value:.0f}" for name, value in samples[-1].items()))
                time.sleep(SAMPLE_INTERVAL_SECONDS)
        finally:
            deadline = 0
        for future in futures:
            future.result()
    time.sleep(COOLDOWN_SECONDS)
    assert all(process.is_running() for process in processes), "A process was restarted, which would hide a leak."
    return samples, take_sample(server, redis_client)


def is_growing(window_medians: list[float]) -> bool:
    baseline = window_medians[1]
    return window_medians[-1] - baseline > max(MAX_RELATIVE_GROWTH * baseline, MAX_ABSOLUTE_GROWTH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    minutes = parser.parse_args().minutes
    with (
        tempfile.TemporaryDirectory() as directory,
        run_server(Path(directory)) as server,
        run_provider(ENVIRONMENT) as provider_url,
    ):
        samples, final_sample = run_soak(server, LoadGenerator(server, provider_url), minutes * 60)
        status_counts = Counter(status for (status,) in server.execute_sql("SELECT status FROM runs_run"))
        [(step_count,)] = server.execute_sql("SELECT count(*) FROM agent_steps")

    window_size = len(samples) // WINDOW_COUNT
    windows = [samples[index * window_size : (index + 1) * window_size] for index in range(WINDOW_COUNT)]
    medians = {name: [median(sample[name] for sample in window) for window in windows] for name in final_sample}
    window_minutes = minutes / WINDOW_COUNT
    window_titles = [f"{index * window_minutes:g}–{(index + 1) * window_minutes:g}" for index in range(WINDOW_COUNT)]
    rows = ([name, *map(round, [*values, final_sample[name]])] for name, values in medians.items())
    print(format_table(["Median of minutes", *window_titles, "Afterwards"], rows))
    print(f"\n{status_counts.total():,} runs ({dict(status_counts)}) made {step_count:,} calls.")
    growing_names = [name for name, values in medians.items() if is_growing(values)]
    if growing_names:
        sys.exit(f"These kept growing: {'; '.join(growing_names)}.")


if __name__ == "__main__":
    main()
