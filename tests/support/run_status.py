"""Reading a run's status from the session's database, on a connection that is separate from the test's own."""

from functools import cache

import psycopg
from django.conf import settings

from runs.models import Run


@cache
def _get_connection():
    return psycopg.connect(settings.DATABASE_URL, autocommit=True)


def read_run_status(run_id):
    """Return the status, or None if the run does not exist or Postgres is down."""
    try:
        row = _get_connection().execute(f"SELECT status FROM {Run._meta.db_table} WHERE id = %s", [run_id]).fetchone()
    except psycopg.OperationalError:
        _get_connection.cache_clear()
        return None
    return row[0] if row else None
