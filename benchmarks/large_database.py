"""Fills a database with 100,000 runs and over a million steps."""

import psycopg

from benchmarks.server import BenchmarkServer
from benchmarks.workload import Workload

COPY_COUNT = 100_000
ID_OFFSET = 100_000
# SQL expressions in `n`, the number of the copy.
# The kth word of a vocabulary of 200,000 is about 1/k as frequent as the first, as in natural text.
WORD_SQL = "'w' || floor(200000 ^ random())::int || 'x'"
TSVECTOR_SQL = f"array_to_tsvector(ARRAY(SELECT {WORD_SQL} FROM generate_series(n, n + 39)))"
TIMESTAMP_SQL = f"now() - ({COPY_COUNT} - n) * interval '1 minute'"
ID_SQL = f"{ID_OFFSET} + n"
# For each table, the columns whose value differs from the source row's.
COLUMN_OVERRIDES: dict[str, dict[str, str]] = {
    "runs_run": {
        "id": ID_SQL,
        "ref": "'benchmark/20270101-' || lpad((n / 65536)::text, 4, '0') || '-' || lpad(to_hex(n % 65536), 4, '0')",
        "created_at": TIMESTAMP_SQL,
        "conversation": "NULL",
        "cost_usd": "random()",
    },
    "runs_stage": {"id": ID_SQL, "run_id": ID_SQL},
    "agent_steps": {"run_id": ID_SQL, "stage_id": ID_SQL, "started_at": TIMESTAMP_SQL},
    "runs_event": {"run_id": ID_SQL, "stage_id": ID_SQL},
    "runs_usage": {"run_id": ID_SQL, "day": f"({TIMESTAMP_SQL})::date", "cost_usd": "random()"},
    "runs_ledgerentry": {"run_id": ID_SQL},
    "runs_searchentry": {"run_id": ID_SQL, "words": TSVECTOR_SQL},
}


def wait_for_search_index(server: BenchmarkServer) -> None:
    """Wait until every ended run is indexed. Each search request advances the indexer."""
    while server.execute_sql("SELECT FROM runs_run WHERE NOT indexed AND ended_at IS NOT NULL"):
        server.api.get("search/?q=absent")


def populate_database(server: BenchmarkServer) -> None:
    """Insert copies of one real run, spread over 70 days, with random words in the search index."""
    server.run_workload(Workload(1, 5))
    wait_for_search_index(server)
    [(run_id,)] = server.execute_sql("SELECT max(id) FROM runs_run")
    with psycopg.connect(server.database_url, autocommit=True) as connection:
        for table, overrides in COLUMN_OVERRIDES.items():
            description = connection.execute(f"SELECT * FROM {table} LIMIT 0").description or ()
            names = [column.name for column in description if column.name != "id" or column.name in overrides]
            columns = ", ".join(f'"{name}"' for name in names)
            values = ", ".join(overrides.get(name, f'"{name}"') for name in names)
            run_column = "id" if table == "runs_run" else "run_id"
            source = f"generate_series(1, {COPY_COUNT}) n, {table} WHERE {run_column} = {run_id}"
            connection.execute(f"INSERT INTO {table} ({columns}) SELECT {values} FROM {source} ORDER BY n")
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
