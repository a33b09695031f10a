"""Helpers that check what a deletion leaves in the database."""

import hashlib
from datetime import timedelta
from decimal import Decimal

from django.apps import apps
from django.db import connection
from django.db.models import Sum
from django.utils import timezone

from runs.models import Chunk, OrphanCandidate, Run, Usage
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.waiting import wait_until


def find_tables_containing(text):
    """Return the names of the tables, except file chunks, that have `text` in any column."""
    with connection.cursor() as cursor:
        tables = {model._meta.db_table for model in apps.get_models()} - {"runs_chunk"}
        return {
            table
            for table in tables
            if cursor.execute(f"SELECT FROM {table} r WHERE r::text LIKE %s LIMIT 1", [f"%{text}%"]).rowcount
        }


def is_stored_after_collection(content):
    """Whether a chunk with `content` remains after garbage collection has processed it."""
    digest = hashlib.sha256(content.encode()).hexdigest()
    OrphanCandidate.objects.filter(digest=digest).update(since=timezone.now() - timedelta(hours=2))
    wait_until(lambda: not OrphanCandidate.objects.filter(digest=digest).exists())
    return Chunk.objects.filter(digest=digest).exists()


def create_run_containing(tenant, text, **options):
    """Return an indexed run with `text` in its goal, plan, file and answer."""
    run = tenant.run_agent(
        call_tool("artifact_write", text, name="a.md", content=text), Reply(text), goal=text, **options
    )
    wait_until(lambda: Run.objects.get(pk=run.id).indexed)
    return run


def assert_spending_consistent(tenant):
    """The project's wallet, ledger and usage rows have the same positive total."""
    tenant.project.wallet.refresh_from_db()
    ledger_total = tenant.project.wallet.entries.aggregate(total=Sum("amount_usd"))["total"]
    usage_total = Usage.objects.filter(run__project=tenant.project).aggregate(total=Sum("cost_usd"))["total"]
    assert tenant.project.wallet.spent_usd == ledger_total == usage_total > Decimal(0)
