"""Postgres connections: their session settings, and checks of what the server behind them supports."""

from typing import Any, Self

import psycopg

# A process that freezes inside a transaction must not keep runs and wallets locked.
# No query here runs long enough to benefit from JIT compilation.
SESSION_SETTINGS = "SET idle_in_transaction_session_timeout = '8s'; SET jit = off"
SAMPLES_PER_CONNECTION = 5


class ConfiguredConnection(psycopg.Connection[Any]):
    """Applies `SESSION_SETTINGS` with SET, because PgBouncer rejects the startup parameter `options`."""

    @classmethod
    def connect(cls, conninfo: str = "", **kwargs: Any) -> Self:
        connection = super().connect(conninfo, **kwargs)
        connection.execute(SESSION_SETTINGS)
        connection.commit()
        return connection


def has_dedicated_sessions(url: str, connect_timeout: int) -> bool:
    """Whether each connection to `url` keeps one backend process to itself. Under transaction pooling it does not."""
    options: dict[str, Any] = {"autocommit": True, "prepare_threshold": None, "connect_timeout": connect_timeout}
    with psycopg.connect(url, **options) as first, psycopg.connect(url, **options) as second:
        first_pids = _sample_backend_pids(first)
        second_pids = _sample_backend_pids(second)
    return len(first_pids) == len(second_pids) == 1 and first_pids != second_pids


def _sample_backend_pids(connection: psycopg.Connection[Any]) -> set[object]:
    return {connection.execute("SELECT pg_backend_pid()").fetchone() for _ in range(SAMPLES_PER_CONNECTION)}
