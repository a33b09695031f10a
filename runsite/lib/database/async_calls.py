"""Calling the ORM from coroutines."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from django.db import InterfaceError, OperationalError, connection

RETRY_INTERVAL_SECONDS = 0.3
logger = logging.getLogger(__name__)


class DatabaseExecutor:
    """Runs functions on its own threads, which bounds the number of connections that they use."""

    def __init__(self, thread_count: int) -> None:
        self._threads = ThreadPoolExecutor(thread_count, thread_name_prefix="database")

    async def __call__[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `function` on a thread, and return its connection to the pool before the caller resumes."""

        def call() -> T:
            try:
                return function(*args, **kwargs)
            finally:
                connection.close()

        return await asyncio.get_running_loop().run_in_executor(self._threads, call)


run_in_database_thread = DatabaseExecutor(4)


async def retry_database_call[**P, T](function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` on a database thread, and retry while Postgres is unreachable. It must be idempotent."""
    while True:
        try:
            return await run_in_database_thread(function, *args, **kwargs)
        except (OperationalError, InterfaceError) as error:
            logger.warning("Waiting for Postgres: %s", error)
            await asyncio.sleep(RETRY_INTERVAL_SECONDS)
