"""The writer's Postgres connection. It calls libpq directly, because a cursor adds a sixth to each commit's cost."""

import asyncio
import os
from typing import Self

import psycopg
from psycopg import pq


class PreparedStatementConnection:
    """Executes one prepared statement at a time on the running event loop."""

    def __init__(self, connection: psycopg.AsyncConnection) -> None:
        self._connection = connection
        self._libpq = connection.pgconn
        self._statement_names: dict[bytes, bytes] = {}
        self._socket_ready = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        # libpq closes its descriptor on a failure, and the loop must not keep watching a number that may be reused.
        self._socket = os.dup(connection.fileno())
        self._loop.add_reader(self._socket, self._consume_input)

    @classmethod
    async def connect(cls, url: str, session_sql: str) -> Self:
        """Connect in autocommit mode, and execute `session_sql` once."""
        connection = await psycopg.AsyncConnection.connect(
            url, autocommit=True, connect_timeout=5, client_encoding="UTF8"
        )
        await connection.execute(session_sql)
        return cls(connection)

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def close(self) -> None:
        if self._socket >= 0:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            os.close(self._socket)
            self._socket = -1
            self._libpq.finish()

    async def fetch_value(self, statement: bytes, *parameters: bytes) -> bytes:
        """Return the first column of the first row, as text. `statement` is prepared on first use."""
        if statement not in self._statement_names:
            name = b"s%d" % len(self._statement_names)
            self._libpq.send_prepare(name, statement)
            await self._read_final_result()
            self._statement_names[statement] = name
        self._libpq.send_query_prepared(self._statement_names[statement], parameters)
        result = await self._read_final_result()
        return result.get_value(0, 0) or b""

    def _consume_input(self) -> None:
        try:
            self._libpq.consume_input()
        except psycopg.OperationalError:
            self.close()
        self._socket_ready.set()

    async def _read_final_result(self) -> pq.abc.PGresult:
        while self._libpq.flush():
            self._loop.add_writer(self._socket, self._socket_ready.set)
            await self._wait_for_socket()
            self._loop.remove_writer(self._socket)
        result = await self._read_next_result()
        assert result
        while next_result := await self._read_next_result():  # The commit can still fail after the rows have arrived.
            result = next_result
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
        return result

    async def _read_next_result(self) -> pq.abc.PGresult | None:
        while self._libpq.is_busy():
            await self._wait_for_socket()
        return self._libpq.get_result()

    async def _wait_for_socket(self) -> None:
        self._socket_ready.clear()
        await self._socket_ready.wait()
        if self.closed:
            raise psycopg.OperationalError("The connection was lost.")
