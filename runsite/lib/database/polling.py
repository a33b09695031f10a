"""Cheap checks for periodic jobs, which usually find nothing to do."""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.db import connection
from django.db.models import QuerySet

type Selector = Callable[[], QuerySet[Any]]


@cache
def _compile_query(select: Selector) -> tuple[str, tuple[Any, ...]]:
    return select().order_by().values("pk")[:1].query.sql_with_params()


def has_rows(select: Selector) -> bool:
    """`select().exists()`, without the ORM's cost of building the query, which is several times that of running it.

    `select` is called once, so its query must be constant: use the database's `Now()`, not Python's clock.
    """
    with connection.cursor() as cursor:
        cursor.execute(*_compile_query(select))
        return cursor.fetchone() is not None
