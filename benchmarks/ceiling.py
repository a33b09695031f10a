"""The limit of one Postgres: its cost per step, and its step throughput without an agent loop."""

import asyncio
import os
import tempfile
import time
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import django

from benchmarks.large_database import wait_for_search_index
from benchmarks.reporting import format_table
from benchmarks.server import BenchmarkServer, run_server
from benchmarks.workload import Workload, generate_payload

WalletIds = tuple[int, int]
WORKLOADS = {
    "One run": Workload(1, 3000),
    "50 runs": Workload(50, 200),
    "500 runs, a 1 s model": Workload(500, 20, model_seconds=1),
}
COUNTERS_SQL = "SELECT pg_current_wal_lsn() - '0/0', pg_current_xact_id()::text::bigint"
TRIAL_SECONDS = 5
CENT = Decimal("0.01")


def measure_step_costs(server: BenchmarkServer) -> Iterator[list[object]]:
    """Yield the costs per step of real runs, from their start until they are indexed for search."""

    def read_counters() -> list[float]:
        [(wal_bytes, transaction_count)] = server.execute_sql(COUNTERS_SQL)
        cpu_milliseconds = [1000 * server.get_cpu_seconds(name) for name in ("Postgres", "Worker 1")]
        return [*cpu_milliseconds, float(wal_bytes) / 1000, transaction_count]

    for name, workload in WORKLOADS.items():
        counters_before = read_counters()
        server.run_workload(workload)
        wait_for_search_index(server)
        total_steps = workload.run_count * workload.step_count
        counter_pairs = zip(counters_before, read_counters(), strict=True)
        yield [name, *((after - before) / total_steps for before, after in counter_pairs)]


async def _measure_commit_rate(runs_by_writer: list[list[Any]], wallets_by_writer: list[WalletIds]) -> float:
    """Return the steps per second of real `BatchWriter`s whose runs only commit."""
    from runs.worker.journal.rows import COMMITTED, Commit, EventRow, RunTotals, StepRow
    from runs.worker.journal.writer import BatchWriter

    deadline = time.monotonic() + TRIAL_SECONDS
    tool_output = {"result": generate_payload()}
    commit_count = 0

    def build_commit(run: Any, wallet_ids: WalletIds) -> Commit:
        """Complete the run's last step and open the next. Odd steps are model requests, which cost a cent."""
        number = run.last_step
        if number % 2:
            closed_kind, opened_kind, output, cost = "model", "tool", {"parts": []}, CENT
        else:
            closed_kind, opened_kind, output, cost = "tool", "model", tool_output, Decimal(0)
        common = {"run_id": run.pk, "stage_id": run.stage, "attempt": 1, "name": "flood"}
        closed = StepRow(kind=closed_kind, input={}, number=number, status="completed", output=output, **common)
        opened = StepRow(kind=opened_kind, input={"extends": number}, number=number + 1, position=number + 1, **common)
        totals = RunTotals(
            run.pk, run.epoch, run.commit_count, run.commit_count + 1, True, events=1, last_step=number + 1, cost=cost
        )
        event = EventRow(run.pk, 1, run.stage, closed=number, opened=number + 1)
        return Commit(totals, wallet_ids, cost, CENT - cost, steps=[closed, opened], events=[event])

    async def commit_until_deadline(writer: BatchWriter, run: Any, wallet_ids: WalletIds) -> None:
        nonlocal commit_count
        while time.monotonic() < deadline:
            result = await writer.commit(build_commit(run, wallet_ids))
            assert result is COMMITTED
            run.commit_count += 1
            run.last_step += 1
            commit_count += 1

    writers = [BatchWriter() for _ in runs_by_writer]
    writer_tasks = [asyncio.create_task(writer.run_forever()) for writer in writers]
    assignments = zip(writers, runs_by_writer, wallets_by_writer, strict=True)
    await asyncio.gather(
        *(commit_until_deadline(writer, run, wallet_ids) for writer, runs, wallet_ids in assignments for run in runs)
    )
    for task in writer_tasks:
        task.cancel()
    return commit_count / 2 / TRIAL_SECONDS


def measure_commit_rates(server: BenchmarkServer) -> Iterator[list[object]]:
    """Commit steps to real runs whose model never replies. They are marked as indexed, so the indexer skips them."""
    os.environ |= {"RUNSITE_DATA": str(server.data_directory), "DJANGO_SETTINGS_MODULE": "runsite.settings"}
    for name in ("DATABASE_URL", "REDIS_URL"):
        os.environ.pop(name, None)
    django.setup()
    from django.db.models import Min

    from runs.models import Run
    from runsite.accounts.models import Project, Wallet

    server.add_workload_agent(Workload(1, 1, model_seconds=3600), "blocked")
    run_ids = [server.post("runs/", agent="blocked", goal="Go.")["id"] for _ in range(200)]
    blocked_runs = Run.objects.filter(pk__in=run_ids)
    while blocked_runs.filter(last_step=0).exists():
        time.sleep(0.1)
    blocked_runs.update(indexed=True)
    runs = list(blocked_runs.annotate(stage=Min("stages")))
    wallet_ids = [Project.objects.create(name=f"project-{index}").wallet.pk for index in range(8)]
    Wallet.objects.filter(pk__in=wallet_ids).update(limit_usd=10**6, held_usd=1000)
    wallet_pairs = list(zip(wallet_ids[::2], wallet_ids[1::2], strict=True))
    for writer_count, run_count in ((1, 1), (4, 1), (1, 50), (4, 50)):
        runs_by_writer = [runs[index * run_count : (index + 1) * run_count] for index in range(writer_count)]
        shared_rate = asyncio.run(_measure_commit_rate(runs_by_writer, wallet_pairs[:1] * writer_count))
        separate_rate = asyncio.run(_measure_commit_rate(runs_by_writer, wallet_pairs[:writer_count]))
        yield [f"{writer_count} × {run_count}", shared_rate, separate_rate]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, run_server(Path(directory)) as server:
        server.run_workload(Workload(5, 20))  # Warm up.
        titles = ["For each step", "Postgres, ms of CPU", "The worker, ms of CPU", "Write-ahead log, KB", "Commits"]
        print(format_table(titles, measure_step_costs(server)), end="\n\n", flush=True)
        titles = ["Writers × runs", "Steps/s, one project", "Steps/s, a project each"]
        print(format_table(titles, measure_commit_rates(server)))


if __name__ == "__main__":
    main()
