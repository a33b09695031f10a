"""Runs workloads on a real `runsite up`: started through the API, with a priced model and limited wallets."""

import asyncio
import json
import os
import random
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import psutil
import psycopg
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.workload import Workload
from runsite.lib.data_directory import DataDirectory

ROOT = Path(__file__).parents[1]
# With PYTHONDONTWRITEBYTECODE, every start would include compile time.
REMOVED_VARIABLES = ("DATABASE_URL", "REDIS_URL", "PYTHONDONTWRITEBYTECODE")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in REMOVED_VARIABLES}
ENVIRONMENT |= {"PYTHONPATH": str(ROOT), "RUNSITE_PLUGINS": "benchmarks.plugin"}
WARMUP_START_COUNT = 2

# The conversation's `updated_at` is the last write when a run ends.
ENDED_RUNS_SQL = """
SELECT status, cards, extract(epoch FROM updated_at)::float FROM runs_run run
JOIN chat_conversation chat ON chat.id = conversation WHERE run.id = ANY(%s) AND ended_at IS NOT NULL
"""
MEDIAN_STEP_SECONDS_SQL = """
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY gap) FROM (
    SELECT started_at, extract(epoch FROM started_at - lag(started_at) OVER run_steps) AS gap
    FROM agent_steps WHERE kind = 'model' WINDOW run_steps AS (PARTITION BY run_id ORDER BY number)
) steps WHERE started_at BETWEEN to_timestamp(%s) AND to_timestamp(%s)
"""


class BenchmarkServer:
    """A client of a running server: its API, WebSocket, database and processes."""

    def __init__(self, data_directory: Path, login_url: str) -> None:
        credentials = json.loads((data_directory / "client.json").read_text())
        self.data_directory = data_directory
        self.url = credentials["url"]
        self.socket_directory = DataDirectory(data_directory).get_socket_directory()
        self.database_url = f"postgresql://runsite@/runsite?host={self.socket_directory}"
        self._client_options = {
            "base_url": f"{self.url}/api/v1/",
            "headers": {"Authorization": f"Bearer {credentials['token']}"},
            "trust_env": False,
            "timeout": 120,
        }
        self.api = httpx2.Client(**self._client_options)
        self.cookie = f"runsite_session={httpx2.get(login_url, trust_env=False).cookies['runsite_session']}"
        self._endless_run_count = 0
        for name in ("instant", "clock", "once"):
            self.add_model(name, provider=name)
        self.set_wallet_limits(10**6)

    def post(self, path: str, **body: object) -> Any:
        return self.api.post(path, json=body).raise_for_status().json()

    def execute_sql(self, query: str, *parameters: object) -> list[Any]:
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            cursor = connection.execute(query, parameters or None)
            return [] if cursor.description is None else cursor.fetchall()

    def get_process(self, name: str) -> psutil.Process:
        children = json.loads((self.data_directory / "children.json").read_text())
        return psutil.Process(next(child["pid"] for child in children if child["name"] == name))

    def get_cpu_seconds(self, name: str) -> float:
        """Return the CPU time of the process `name` and its children, including those that have exited."""
        parent = self.get_process(name)
        seconds = 0.0
        for process in (*parent.children(), parent):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])
        return seconds

    def set_wallet_limits(self, limit_usd: int | None) -> None:
        for wallet in self.api.get("wallets/").json()["results"]:
            self.api.patch(f"wallets/{wallet['id']}/", json={"limit_usd": limit_usd}).raise_for_status()

    def add_model(self, name: str, **fields: object) -> None:
        self.post("models/", name=name, model_id=name, price_in=1, price_out=5, **fields)

    def add_http_model(self, provider_url: str) -> None:
        self.add_model("http", provider="openai-compatible", base_url=provider_url, max_output_tokens=100_000)

    def add_agent(self, name: str, files: dict[str, str] | None = None, **config: object) -> None:
        limits = {"steps": 10**5, "tool_calls": 10**5, "usd": 10**5}
        config_text = json.dumps({"name": name, "limits": limits, **config})
        self.post("agents/", files={"config.yaml": config_text, **(files or {})})

    def add_workload_agent(self, workload: Workload, name: str = "benchmark") -> None:
        model = "http" if workload.provider_url else "instant"
        instructions = f"steps={workload.step_count} pause={workload.model_seconds}"
        self.add_agent(name, model=model, instructions=instructions, tools=["lookup"])

    def wait_for_status(self, run_id: int, status: str = "completed", poll_seconds: float = 0.1) -> Any:
        """Return the run once it has `status`. Fails if it ends with another status."""
        while True:
            run = self.api.get(f"runs/{run_id}/").json()
            if run["status"] == status:
                return run
            assert not run["ended_at"], run
            time.sleep(poll_seconds)

    def run_workload(self, workload: Workload, *, watched: bool = False) -> float:
        """Return the seconds from the first start request until every run has ended.

        With `watched`, each run has a WebSocket subscriber, which must also have received every card.
        """
        self.add_workload_agent(workload)
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            started_at, run_ids, watched_until = asyncio.run(self._start_runs(workload, watched))
            while True:
                rows = connection.execute(ENDED_RUNS_SQL, [run_ids]).fetchall()
                if len(rows) >= workload.run_count:
                    break
                time.sleep(0.1)
        assert {(status, card_count) for status, card_count, _ in rows} == {("completed", workload.step_count)}, rows
        return float(max(watched_until, *(ended_at for *_, ended_at in rows)) - started_at)

    def measure_concurrency(self, run_count: int) -> tuple[float, float]:
        """Add endless runs with a 1 s model, up to `run_count`. Returns the median step seconds and the worker's MB."""
        workload = Workload(run_count - self._endless_run_count, 10**5, model_seconds=1)
        self.add_workload_agent(workload)
        asyncio.run(self._start_runs(workload, watched=False))
        self._endless_run_count = run_count
        while self.execute_sql("SELECT FROM runs_run WHERE status = 'queued' LIMIT 1"):
            time.sleep(0.5)
        window_start = time.time() + 2
        time.sleep(10)
        [(running_count,)] = self.execute_sql(
            "SELECT count(*) FROM runs_run WHERE status = 'running' AND crash_count = 0"
        )
        assert running_count == run_count
        [(step_seconds,)] = self.execute_sql(MEDIAN_STEP_SECONDS_SQL, window_start, time.time())
        return step_seconds, self.get_process("Worker 1").memory_info().rss / 1e6

    def measure_start_latencies(self, sample_count: int) -> list[float]:
        """Return the seconds from sending each start request to the run's first model call."""
        self.add_agent("clock", model="clock")
        latencies = []
        for _ in range(WARMUP_START_COUNT + sample_count):
            time.sleep(random.random() / 4)
            started_at = time.time()
            run_id = self.post("runs/", agent="clock", goal="0")["id"]
            time.sleep(0.1)
            latencies.append(float(self.wait_for_status(run_id)["answer"]) - started_at)
        return latencies[WARMUP_START_COUNT:]

    async def _start_runs(self, workload: Workload, watched: bool) -> tuple[float, list[int], float]:
        """Return the start time, the run ids, and the time when the last request or subscriber finished."""
        async with httpx2.AsyncClient(**self._client_options) as api:
            request_slots = asyncio.Semaphore(2)

            async def start_run() -> int:
                async with request_slots:
                    response = await api.post("runs/", json={"agent": "benchmark", "goal": "Go."})
                run_id = response.raise_for_status().json()["id"]
                if watched:
                    await self._watch_run(run_id, workload.step_count)
                return int(run_id)

            await api.get("wallets/")  # Open the connection before the timing starts.
            started_at = time.time()
            run_ids = await asyncio.gather(*(start_run() for _ in range(workload.run_count)))
            return started_at, run_ids, time.time()

    @asynccontextmanager
    async def subscribe_to_run(self, run_id: int, cursor: int = 0) -> AsyncIterator[ClientConnection]:
        """Open a WebSocket with the subscriptions of a run page that has rendered the events up to `cursor`."""
        socket_url = self.url.replace("http", "ws") + "/ws/"
        headers = {"Cookie": self.cookie}
        options: Any = {"additional_headers": headers, "proxy": None, "max_size": None, "open_timeout": 120}
        async with connect(socket_url, origin=self.url, **options) as websocket:
            sidebar_subscriptions = [{"follow": name, "key": "", "cursor": ""} for name in ("runs", "chats")]
            run_subscription = {"follow": "run", "key": run_id, "cursor": cursor}
            await websocket.send(json.dumps([run_subscription, *sidebar_subscriptions]))
            yield websocket

    async def _watch_run(self, run_id: int, step_count: int) -> None:
        async with self.subscribe_to_run(run_id) as websocket:
            has_last_card = False
            has_answer = False
            while not (has_last_card and has_answer):
                html = str(await websocket.recv())
                has_last_card = has_last_card or f'"card-{run_id}-{step_count}"' in html
                has_answer = has_answer or "Done." in html


def start_server_process(data_directory: Path, **environment: str) -> tuple[subprocess.Popen[str], str]:
    """Start `runsite up` and wait until it is ready. Returns its process and its login URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--data", str(data_directory), "--port", str(port), "--no-browser"]
    command = [sys.executable, "-m", "runsite", "up", *options]
    process = subprocess.Popen(command, env=ENVIRONMENT | environment, stdout=subprocess.PIPE, text=True)
    login_url = next(line.strip() for line in process.stdout or () if "/login/" in line)
    return process, login_url


@contextmanager
def run_server(data_directory: Path, **environment: str) -> Iterator[BenchmarkServer]:
    process, login_url = start_server_process(data_directory, **environment)
    with process:
        try:
            yield BenchmarkServer(data_directory, login_url)
        finally:
            process.terminate()
