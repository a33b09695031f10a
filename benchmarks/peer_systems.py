"""The workload on tuned DBOS and LangGraph. Each peer runs in its own process, as Runsite's worker does."""

import asyncio
import json
import random
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from statistics import median
from typing import Annotated, Any, TypedDict

import psutil
import psycopg

from benchmarks import peer_models
from benchmarks.workload import Message, Workload, build_tool_result

# Runs a workload, and returns the number of messages that its runs produced.
WorkloadRunner = Callable[[Workload], int]
POOL_SIZE = 20
POOL_OPTIONS: dict[str, Any] = {"min_size": POOL_SIZE, "kwargs": {"autocommit": True, "prepare_threshold": 0}}
WARMUP_START_COUNT = 2
# DBOS accepts workflow registrations only before it launches, so `create_dbos_runner` stores this one for later.
_clock_workflows: list[Callable[[], float]] = []


def create_dbos_runner(database_url: str, *, streams: bool) -> WorkloadRunner:
    from dbos import DBOS

    tuning = {"db_engine_kwargs": {"pool_pre_ping": False}, "sys_db_pool_size": POOL_SIZE, "log_level": "ERROR"}
    DBOS(config={"name": "benchmark", "system_database_url": database_url, **tuning})
    # DBOS stores step and workflow names in each row, so their lengths count towards its bytes per step.
    call_model = DBOS.step(name="ask")(peer_models.call_with_openai)
    call_tool = DBOS.step(name="call")(build_tool_result)

    @DBOS.workflow(name="agent")
    def run_agent(workload_fields: dict[str, Any]) -> int:
        workload = Workload(**workload_fields)
        messages: list[Message] = []

        def add_message(message: Message) -> None:
            messages.append(message)
            if streams:
                DBOS.write_stream("messages", message)

        while True:
            reply = call_model(messages, workload)
            add_message(reply)
            if not reply.get("tool_calls"):
                return len(messages)
            add_message(call_tool(reply))

    read_clock = DBOS.step(name="clock")(lambda: time.time())
    _clock_workflows.append(DBOS.workflow(name="first")(lambda: read_clock()))
    DBOS.launch()

    def run_workload(workload: Workload) -> int:
        with ThreadPoolExecutor(workload.run_count) as executor:
            return sum(executor.map(run_agent, [asdict(workload)] * workload.run_count))

    return run_workload


def measure_dbos_queue_latencies(sample_count: int) -> list[float]:
    """Return the seconds from enqueueing each workflow to its first step, on a queue with the default settings."""
    from dbos import DBOS

    queue = DBOS.register_queue("benchmark")
    latencies = []
    for _ in range(WARMUP_START_COUNT + sample_count):
        time.sleep(random.random())
        started_at = time.time()
        latencies.append(queue.enqueue(_clock_workflows[0]).get_result() - started_at)
    return latencies[WARMUP_START_COUNT:]


def _build_graph(checkpointer: Any, call_model: Callable[[Any], Any], wrap_node: Callable[[Any], Any]) -> Any:
    from langgraph.channels.delta import DeltaChannel
    from langgraph.graph import END, START, StateGraph

    def append_messages(messages: list[Message], writes: Sequence[list[Message]]) -> list[Message]:
        return messages + [message for write in writes for message in write]

    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(append_messages, snapshot_frequency=100_000)]
        work: dict[str, Any]

    def call_tool(state: Any) -> Any:
        return {"messages": [build_tool_result(state["messages"][-1])]}

    def choose_next_node(state: Any) -> str:
        return "tool" if "tool_calls" in state["messages"][-1] else END

    graph = StateGraph(State)
    graph.add_node("model", call_model)
    graph.add_node("tool", wrap_node(call_tool))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", wrap_node(choose_next_node))
    graph.add_edge("tool", "model")
    return graph.compile(checkpointer=checkpointer)


def _build_invocation(workload: Workload) -> dict[str, Any]:
    config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": 2 * workload.step_count + 10}
    return {"input": {"messages": [], "work": asdict(workload)}, "config": config, "durability": "sync"}


def create_threaded_langgraph_runner(database_url: str) -> WorkloadRunner:
    from langgraph.checkpoint.postgres import PostgresSaver
    from psycopg_pool import ConnectionPool

    def call_model(state: Any) -> Any:
        return {"messages": [peer_models.call_with_langchain(state["messages"], Workload(**state["work"]))]}

    checkpointer = PostgresSaver(ConnectionPool(database_url, open=True, **POOL_OPTIONS))
    checkpointer.setup()
    graph = _build_graph(checkpointer, call_model, lambda node: node)

    def run_agent(workload: Workload) -> int:
        return len(graph.invoke(**_build_invocation(workload))["messages"])

    def run_workload(workload: Workload) -> int:
        with ThreadPoolExecutor(workload.run_count) as executor:
            return sum(executor.map(run_agent, [workload] * workload.run_count))

    return run_workload


def create_async_langgraph_runner(database_url: str) -> WorkloadRunner:
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg_pool import AsyncConnectionPool

    def wrap_as_coroutine(node: Callable[[Any], Any]) -> Any:
        async def call_node(state: Any) -> Any:
            return node(state)

        return call_node

    async def call_model(state: Any) -> Any:
        reply = await peer_models.call_with_langchain_async(state["messages"], Workload(**state["work"]))
        return {"messages": [reply]}

    async def build_graph() -> Any:
        pool = AsyncConnectionPool(database_url, open=False, **POOL_OPTIONS)
        await pool.open()
        checkpointer = AsyncPostgresSaver(pool)
        await checkpointer.setup()
        return _build_graph(checkpointer, call_model, wrap_as_coroutine)

    async def run_workload(workload: Workload) -> int:
        invocations = (graph.ainvoke(**_build_invocation(workload)) for _ in range(workload.run_count))
        return sum(len(state["messages"]) for state in await asyncio.gather(*invocations))

    loop = asyncio.new_event_loop()
    graph = loop.run_until_complete(build_graph())
    return lambda workload: loop.run_until_complete(run_workload(workload))


PEERS: dict[str, Callable[[str], WorkloadRunner]] = {
    "DBOS, streams": lambda database_url: create_dbos_runner(database_url, streams=True),
    "LangGraph, threads": create_threaded_langgraph_runner,
    "LangGraph, async": create_async_langgraph_runner,
    "DBOS, nothing to watch": lambda database_url: create_dbos_runner(database_url, streams=False),
}


@dataclass
class PeerClient:
    """Controls a peer's process, with one JSON line for each request and response."""

    database_url: str
    process: subprocess.Popen[str]

    def _send_request(self, request: object) -> Any:
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(next(self.process.stdout or iter(())))

    def run_workload(self, workload: Workload) -> float:
        return float(self._send_request(asdict(workload))["seconds"])

    def measure_concurrency(self, run_count: int) -> tuple[float, float]:
        """Run `run_count` runs with a 1 s model. Returns the median step seconds and the process's MB."""
        response = self._send_request(asdict(Workload(run_count, 8, model_seconds=1)))
        return response["step_seconds"], psutil.Process(self.process.pid).memory_info().rss / 1e6

    def measure_start_latencies(self, sample_count: int) -> list[float]:
        return list(self._send_request(sample_count))


@contextmanager
def run_peer(name: str, runsite_database_url: str, environment: dict[str, str]) -> Iterator[PeerClient]:
    """Run the peer `name` in a child process, with its own database on Runsite's Postgres server."""
    database_name = f"peer_{list(PEERS).index(name)}"
    with psycopg.connect(runsite_database_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database_name}")
    database_url = runsite_database_url.replace("/runsite?", f"/{database_name}?")
    command = [sys.executable, "-m", "benchmarks.peer_systems", name, database_url]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            client = PeerClient(database_url, child)
            client.run_workload(Workload(1, 1))
            yield client
        finally:
            child.kill()


def _handle_request(run_workload: WorkloadRunner, request: Any) -> object:
    """`request` is the fields of a `Workload`, or a number of queue latencies to measure."""
    if isinstance(request, int):
        return measure_dbos_queue_latencies(request)
    workload = Workload(**request)
    peer_models.step_intervals.clear()
    started_at = time.perf_counter()
    message_count = run_workload(workload)
    seconds = time.perf_counter() - started_at
    assert message_count == workload.run_count * (2 * workload.step_count + 1)
    return {"seconds": seconds, "step_seconds": median(peer_models.step_intervals or [0])}


def main() -> None:
    _, name, database_url = sys.argv
    run_workload = PEERS[name](database_url)
    for line in sys.stdin:
        print(json.dumps(_handle_request(run_workload, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
