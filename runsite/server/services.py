"""Postgres and Redis: embedded, unless DATABASE_URL or REDIS_URL names another."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psycopg
import redis

from runsite.lib.conda_packages import install_service_programs
from runsite.lib.data_directory import DataDirectory
from runsite.lib.database.connections import has_dedicated_sessions
from runsite.lib.errors import ConflictError, InvalidRequestError
from runsite.server import postgres
from runsite.server.supervisor import ChildProcess, Supervisor, supervise


def start_services(supervisor: Supervisor) -> None:
    if not os.environ.get("DATABASE_URL"):
        postgres.start_postgres(supervisor)
    if not os.environ.get("REDIS_URL"):
        _start_redis(supervisor)


def _start_redis(supervisor: Supervisor) -> None:
    data_directory = supervisor.data_directory
    socket_directory = data_directory.get_socket_directory()
    socket_options = ["--port", "0", "--unixsocket", str(socket_directory / "redis.sock"), "--unixsocketperm", "700"]
    storage_options = ["--save", "", "--dir", str(socket_directory)]
    command = [str(install_service_programs() / "valkey-server"), *socket_options, *storage_options]
    child = supervisor.start(ChildProcess("Redis", command, log_path=data_directory.get_log_path("redis")))
    supervisor.wait_until(lambda: _ping_redis(data_directory) is None, child)


def _ping_redis(data_directory: DataDirectory) -> Exception | None:
    """Return the connection error, or None if Redis responds."""
    try:
        with redis.Redis.from_url(data_directory.get_redis_url(), socket_connect_timeout=5, retry=None) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        return error
    return None


def require_services(data_directory: DataDirectory) -> None:
    """Raise InvalidRequestError unless Postgres and Redis are reachable and usable."""
    start_hint = f"Start `runsite up` on {data_directory.path} first"
    if not data_directory.path.exists() and not os.environ.get("DATABASE_URL"):
        raise InvalidRequestError(
            f"There is no data directory {data_directory.path}. Check --data, or start `runsite up` first."
        )
    try:
        supports_sessions = has_dedicated_sessions(data_directory.get_database_url(), connect_timeout=10)
    except psycopg.Error as error:
        remedy = "Check DATABASE_URL" if os.environ.get("DATABASE_URL") else f"{start_hint}, or set DATABASE_URL"
        raise InvalidRequestError(f"Cannot reach Postgres. {remedy}.\n{str(error).splitlines()[0]}") from None
    if not supports_sessions:
        raise InvalidRequestError(
            "DATABASE_URL leads to a connection pooler in transaction mode, such as PgBouncer with `pool_mode = "
            "transaction`. Runsite needs session settings, prepared statements and advisory locks. Set `pool_mode = "
            "session`, or connect to Postgres directly."
        )
    redis_error = _ping_redis(data_directory)
    if redis_error:
        remedy = "Check REDIS_URL" if os.environ.get("REDIS_URL") else f"{start_hint}, or set REDIS_URL"
        raise InvalidRequestError(f"Cannot reach Redis. {remedy}.\n{redis_error}")


@contextmanager
def ensure_services(data_directory: DataDirectory) -> Iterator[None]:
    """Use the services that are already running, or else run them for the duration of the block."""
    with ExitStack() as stack:
        with suppress(ConflictError):  # Another supervisor holds the data directory.
            start_services(stack.enter_context(supervise(data_directory)))
        yield
