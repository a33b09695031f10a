# /// script
# requires-python = ">=3.15"
# dependencies = [
#     "runsite", "dbos==3.9.0", "langgraph==1.3.7", "langgraph-checkpoint-postgres==3.3.1",
#     "langchain-openai==1.8.11", "websockets",
# ]
#
# [tool.uv.sources]
# runsite = { path = "..", editable = true }
# ///
"""Runsite against tuned DBOS and LangGraph, interleaved on one Postgres with fsync on. See docs/performance.md."""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psycopg

sys.path[0] = str(Path(__file__).parents[1])

from benchmarks.peer_systems import PEERS, PeerClient, run_peer
from benchmarks.provider import run_provider
from benchmarks.reporting import compute_p95, format_table, print_progress
from benchmarks.server import ENVIRONMENT, BenchmarkServer, run_server
from benchmarks.workload import Workload

Figures = dict[str, dict[str, Any]]  # By system name, and then by a key of `COLUMN_TITLES`.
Comparison = tuple[Figures, dict[str, float]]  # The figures, and Runsite's ratios to the best peer.
RUNSITE = "Runsite"
RUNSITE_WATCHED = "Runsite, a page open on every run"
RUNSITE_1000_RUNS = "Runsite, 1,000 runs"
DBOS_WITHOUT_STREAMS = "DBOS, nothing to watch"
DBOS_QUEUE = "DBOS's queue"
SHORT_RUN = Workload(1, 100)
LONG_RUN = Workload(1, 1000)
CONCURRENT_RUNS = Workload(50, 60)
DATABASE_SIZE_SQL = """
SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables WHERE relname != 'runs_searchentry'
"""
CONCURRENCY_LEVELS = (200, 300, 400, 500, 600, 700, 800, 1000, 1250, 1500, 2000, 2500, 3000)
MAX_STEP_SECONDS = 1.2
COLUMN_TITLES = {
    "ms_per_step_100": "ms a step, 100 steps",
    "ms_per_step_1000": "ms a step, 1,000 steps",
    "steps_per_second": "steps/s, 50 runs",
    "bytes_per_step": "bytes a step, 50 runs",
    "holds": "Runs held",
    "step": "Median step, s",
    "megabytes": "MB",
    "fails_at": "Too slow at",
    "median": "Median, ms",
    "p95": "95th percentile, ms",
}


class System(NamedTuple):
    run_workload: Callable[[Workload], float]  # Returns the elapsed seconds.
    database_url: str


def fetch_value(database_url: str, query: str) -> Any:
    with psycopg.connect(database_url) as connection:
        return connection.execute(query).fetchall()[0][0]


def compact_tables(database_url: str) -> None:
    """Remove reusable free space, so that a table's growth equals the bytes written."""
    with psycopg.connect(database_url, autocommit=True) as connection:
        for (table,) in connection.execute("SELECT relid::regclass::text FROM pg_stat_user_tables").fetchall():
            connection.execute(f"VACUUM FULL {table}")


def measure_workload(system: System, workload: Workload) -> dict[str, float]:
    """Return the latency of a single run, or the throughput and storage of concurrent runs."""
    if workload.run_count == 1:
        return {f"ms_per_step_{workload.step_count}": system.run_workload(workload) / workload.step_count * 1000}
    compact_tables(system.database_url)
    size_before = fetch_value(system.database_url, DATABASE_SIZE_SQL)
    seconds = system.run_workload(workload)
    growth = fetch_value(system.database_url, DATABASE_SIZE_SQL) - size_before
    total_steps = workload.run_count * workload.step_count
    return {"steps_per_second": total_steps / seconds, "bytes_per_step": growth / total_steps}


def measure_rounds(systems: dict[str, System], rounds: list[list[Workload]], *, peers_run_long: bool = True) -> Figures:
    """Run each workload on every system in turn, after a warm-up, and return the medians."""
    samples: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in systems}
    for system in systems.values():
        system.run_workload(replace(rounds[0][0], run_count=5, step_count=20))
    for number, workloads in enumerate(rounds, 1):
        print_progress(f"Round {number} of {len(rounds)}")
        for workload in workloads:
            for name, system in systems.items():
                if workload == LONG_RUN and name != RUNSITE and not peers_run_long:
                    continue
                for key, value in measure_workload(system, workload).items():
                    samples[name][key].append(value)
    return {name: {key: round(median(values), 2) for key, values in samples[name].items()} for name in systems}


def compute_ratios(figures: Figures) -> dict[str, float]:
    """Divide Runsite's figures by the best peer's. Only throughput includes DBOS without streams."""
    runsite = figures[RUNSITE]
    observable_peers = [figures[name] for name in PEERS if name != DBOS_WITHOUT_STREAMS]
    return {
        "step_time": runsite["ms_per_step_100"] / min(peer["ms_per_step_100"] for peer in observable_peers),
        "throughput": runsite["steps_per_second"] / max(figures[name]["steps_per_second"] for name in PEERS),
        "bytes": runsite["bytes_per_step"] / min(peer["bytes_per_step"] for peer in observable_peers),
    }


def _list_systems(server: BenchmarkServer, peers: dict[str, PeerClient]) -> dict[str, System]:
    clients: dict[str, BenchmarkServer | PeerClient] = {RUNSITE: server, **peers}
    return {name: System(client.run_workload, client.database_url) for name, client in clients.items()}


def compare_steps(server: BenchmarkServer, peers: dict[str, PeerClient], quick: bool) -> Comparison:
    systems = _list_systems(server, peers)
    if not quick:
        systems[RUNSITE_WATCHED] = System(partial(server.run_workload, watched=True), server.database_url)
    rounds = [[SHORT_RUN] * 5 + [LONG_RUN, CONCURRENT_RUNS]] * (1 if quick else 3)
    figures = measure_rounds(systems, rounds, peers_run_long=not quick)
    growth = figures[RUNSITE]["ms_per_step_1000"] / figures[RUNSITE]["ms_per_step_100"]
    return figures, {**compute_ratios(figures), "time_1000_to_100": growth}


def compare_http_steps(server: BenchmarkServer, peers: dict[str, PeerClient], quick: bool) -> Comparison:
    with run_provider(ENVIRONMENT) as provider_url:
        server.add_http_model(provider_url)
        workloads = [replace(workload, provider_url=provider_url) for workload in (SHORT_RUN, CONCURRENT_RUNS)]
        figures = measure_rounds(_list_systems(server, peers), [workloads] * (1 if quick else 3))
    return figures, compute_ratios(figures)


def compare_concurrency(server: BenchmarkServer, peers: dict[str, PeerClient], quick: bool) -> Comparison:
    """Runsite is measured last, because its runs never end."""
    figures: Figures = {RUNSITE: {}, RUNSITE_1000_RUNS: {}}
    clients: dict[str, BenchmarkServer | PeerClient] = {**peers, RUNSITE: server}
    for name, client in clients.items():
        for run_count in CONCURRENCY_LEVELS:
            if name == RUNSITE and run_count < 1000:
                continue
            step_seconds, megabytes = client.measure_concurrency(run_count)
            print_progress(f"{name}, {run_count} runs: {step_seconds:.3f} s, {megabytes:.0f} MB")
            if step_seconds >= MAX_STEP_SECONDS:
                figures.setdefault(name, {})["fails_at"] = run_count
                break
            figures[name] = {"holds": run_count, "step": step_seconds, "megabytes": megabytes}
            if name == RUNSITE and run_count == 1000:
                figures[RUNSITE_1000_RUNS] = figures[name].copy()
    best_peer_count = max(figures[name].get("holds", 0) for name in peers)
    return figures, {"runs_held": figures[RUNSITE]["holds"] / best_peer_count}


def compare_start_latency(server: BenchmarkServer, peers: dict[str, PeerClient], quick: bool) -> Comparison:
    sample_count = 10 if quick else 40
    latencies = {
        RUNSITE: server.measure_start_latencies(sample_count),
        DBOS_QUEUE: peers[DBOS_WITHOUT_STREAMS].measure_start_latencies(sample_count),
    }
    figures = {
        name: {"median": median(samples) * 1000, "p95": compute_p95(samples) * 1000}
        for name, samples in latencies.items()
    }
    return figures, {"start": median(latencies[RUNSITE]) / median(latencies[DBOS_QUEUE])}


COMPARISONS = {
    "steps": compare_steps,
    "http": compare_http_steps,
    "holding": compare_concurrency,
    "starting": compare_start_latency,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=COMPARISONS, default="steps")
    parser.add_argument("--quick", action="store_true", help="one round, no open pages, 1,000 steps for Runsite only")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        data_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        max_runs = str(2 * CONCURRENCY_LEVELS[-1])
        server = stack.enter_context(run_server(data_directory, RUNSITE_RUNS_PER_WORKER=max_runs))
        assert fetch_value(server.database_url, "SHOW fsync") == "on"
        assert fetch_value(server.database_url, "SHOW synchronous_commit") == "on"
        peers = {name: stack.enter_context(run_peer(name, server.database_url, ENVIRONMENT)) for name in PEERS}
        figures, ratios = COMPARISONS[options.table](server, peers, options.quick)
    ratios = {name: round(ratio, 2) for name, ratio in ratios.items()}
    if options.json:
        print(json.dumps({**ratios, "figures": figures}, indent=2))
        return
    keys = [key for key in COLUMN_TITLES if any(key in values for values in figures.values())]
    titles = ["System", *(COLUMN_TITLES[key] for key in keys)]
    rows = ([name, *map(values.get, keys)] for name, values in figures.items())
    print(format_table(titles, rows), json.dumps(ratios), sep="\n\n")


if __name__ == "__main__":
    main()
