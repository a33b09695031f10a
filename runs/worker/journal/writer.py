"""The one coroutine in a worker that writes steps. It commits all waiting runs in one statement."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable
from decimal import Decimal
from importlib.resources import files

import orjson
import psycopg
from django.conf import settings

from runs.events.publisher import publish_topics
from runs.worker.journal.commit_conflicts import RunState, WalletBalance, find_conflicts, sum_wallet_charges
from runs.worker.journal.connection import PreparedStatementConnection
from runs.worker.journal.rows import COMMITTED, Commit, CommitResult

logger = logging.getLogger(__name__)

COMMIT_SQL = files("runs.worker.journal").joinpath("commit.sql").read_bytes()
INSERT_ARTIFACTS_SQL = b"""artifacts AS (
    INSERT INTO runs_artifact (run_id, step, origin, name, media_type, size, digest)
    SELECT * FROM json_to_recordset($7) AS artifact (
        run bigint, step int, origin text, name text, media_type text, size bigint, digest text
    )
    WHERE (TABLE outcome)
),"""
SELECT_STATE_SQL = b"""SELECT json_build_array(
    ARRAY(
        SELECT json_build_array(id, epoch, commit_count, stop_status, stop_reason, inbox_version)
        FROM runs_run WHERE id = ANY($1)
    ), ARRAY(
        SELECT json_build_array(id, (limit_usd - spent_usd)::text, held_usd::text, synthesis_held_usd::text)
        FROM accounts_wallet WHERE id = ANY($2) AND limit_usd IS NOT NULL
    )
)"""
# The statement is planned once, possibly while the tables are empty, and the plan must still use their indexes.
SESSION_SQL = (
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off"
)
# A larger batch would save little, and would keep runs in lockstep, each waiting for all the others.
MAX_BATCH_SIZE = 50
RETRY_DELAY_SECONDS = 0.2
# SQLSTATE classes: a deadlock, a full disk, a shutdown. Other errors, such as an oversized row, would recur.
TRANSIENT_ERROR_CLASSES = ("40", "53", "57")

type PendingCommit = tuple[Commit, asyncio.Future[CommitResult]]


class BatchWriter:
    """Queues the commits of all runs in a process. `run_forever` must be running for `commit` to return."""

    def __init__(self) -> None:
        self._queue: deque[PendingCommit] = deque()
        # Commits that end a loop iteration go first. If they queued a second time, their model requests would start
        # in a burst, and the replies would arrive in one too.
        self._priority_queue: deque[PendingCommit] = deque()
        self._has_commits = asyncio.Event()
        self._connection: PreparedStatementConnection | None = None

    async def commit(self, commit: Commit) -> CommitResult:
        future: asyncio.Future[CommitResult] = asyncio.get_running_loop().create_future()
        queue = self._priority_queue if commit.ends_iteration else self._queue
        queue.append((commit, future))
        self._has_commits.set()
        return await future

    async def run_forever(self) -> None:
        while await self._has_commits.wait():
            batch_size = min(len(self._priority_queue) + len(self._queue), MAX_BATCH_SIZE)
            batch = [(self._priority_queue or self._queue).popleft() for _ in range(batch_size)]
            if not (self._priority_queue or self._queue):
                self._has_commits.clear()
            await self._write_batch(batch)

    async def _write_batch(self, batch: list[PendingCommit]) -> None:
        """Resolve every future in `batch`. A failed try resolves the conflicting commits, and the rest are retried."""
        # Rows are matched to runs by id, so the cancelled commit of a replaced lease must not be sent.
        while batch := [pending for pending in batch if not pending[1].done()]:
            try:
                results = await self._send_until_connected([commit for commit, _ in batch])
            except Exception as error:
                if len(batch) > 1:  # Bisect until the invalid row is alone, so that it fails only its own run.
                    middle = len(batch) // 2
                    await self._write_batch(batch[:middle])
                    await self._write_batch(batch[middle:])
                elif not batch[0][1].done():
                    batch[0][1].set_exception(error)
                return
            publish_topics(*(f"run:{run_id}" for run_id, result in results.items() if result is COMMITTED))
            for commit, future in batch:
                if commit.totals.run in results and not future.done():
                    future.set_result(results[commit.totals.run])

    async def _send_until_connected(self, commits: list[Commit]) -> dict[int, CommitResult]:
        """Return results by run id. Retry while Postgres is unavailable, because the commits exist nowhere else."""
        has_warned = False
        while True:
            try:
                if self._connection is None or self._connection.closed:
                    self._connection = await self._reconnect()
                if await _execute_commits(self._connection, commits):
                    return {commit.totals.run: COMMITTED for commit in commits}
                return await _load_conflicts(self._connection, commits)
            except psycopg.Error as error:
                is_connected = self._connection is not None and not self._connection.closed
                if is_connected and not _is_transient(error):
                    raise
                if not has_warned:
                    logger.warning("Holding %d commits until Postgres takes them: %s", len(commits), error)
                has_warned = True
                await asyncio.sleep(RETRY_DELAY_SECONDS)

    async def _reconnect(self) -> PreparedStatementConnection:
        if self._connection:
            self._connection.close()
        return await PreparedStatementConnection.connect(settings.DATABASE_URL, SESSION_SQL)


def _is_transient(error: psycopg.Error) -> bool:
    return (error.sqlstate or "")[:2] in TRANSIENT_ERROR_CLASSES


def _encode_json(rows: object) -> bytes:
    return orjson.dumps(rows, default=str)


def _encode_array(ids: Iterable[int]) -> bytes:
    return b"{%b}" % orjson.dumps(list(ids))[1:-1]


async def _execute_commits(connection: PreparedStatementConnection, commits: list[Commit]) -> bool:
    """Return whether all of `commits` were written. If not, none was."""
    run_totals = sorted((commit.totals for commit in commits), key=lambda totals: totals.run)
    charges = sum_wallet_charges(commits)
    statement = COMMIT_SQL
    parameters = [
        _encode_array(totals.run for totals in run_totals),
        _encode_json(run_totals),
        _encode_array(charges),
        _encode_json([{"wallet": wallet_id, **vars(charge)} for wallet_id, charge in charges.items()]),
        _encode_json([step for commit in commits for step in commit.steps]),
        _encode_json([event for commit in commits for event in commit.events]),
    ]
    artifacts = [artifact for commit in commits for artifact in commit.artifacts]
    if artifacts:
        statement = COMMIT_SQL.replace(b"-- {artifacts}", INSERT_ARTIFACTS_SQL)
        parameters.append(_encode_json(artifacts))
    return await connection.fetch_value(statement, *parameters) == b"t"


async def _load_conflicts(connection: PreparedStatementConnection, commits: list[Commit]) -> dict[int, CommitResult]:
    run_ids = _encode_array(commit.totals.run for commit in commits)
    wallet_ids = _encode_array({wallet_id for commit in commits for wallet_id in commit.wallets})
    run_rows, wallet_rows = orjson.loads(await connection.fetch_value(SELECT_STATE_SQL, run_ids, wallet_ids))
    runs = {run_id: RunState(*columns) for run_id, *columns in run_rows}
    balances = {wallet_id: WalletBalance(*map(Decimal, amounts)) for wallet_id, *amounts in wallet_rows}
    return find_conflicts(commits, runs, balances)
