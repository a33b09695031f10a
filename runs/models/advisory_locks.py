"""Postgres advisory locks, for resources that have no row to lock. Each is held until its transaction ends."""

from django.db import connection

CLAIMS = 1
SEARCH_INDEX = 2


def acquire_advisory_lock(purpose: int, number: int = 0, *, wait: bool = True) -> bool:
    """Lock resource `number` of `purpose`. Without `wait`, return False if another transaction holds it."""
    with connection.cursor() as cursor:
        function = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
        cursor.execute(f"SELECT {function}(%s, %s)", [purpose, number % 2**31])
        return wait or bool(cursor.fetchone()[0])
