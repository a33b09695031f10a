"""The retention period deletes expired runs and keeps the ledger consistent."""

from datetime import timedelta

from django.utils import timezone

from chat.models import Conversation
from runs.models import Run
from tests.support.clients import make_search_marker
from tests.support.scenarios.deletion import (
    assert_spending_consistent,
    create_run_containing,
    find_tables_containing,
    is_stored_after_collection,
)
from tests.support.waiting import wait_until


def test_retention_is_disabled_by_default_and_deletes_only_expired_runs(tenant, server):
    markers = [make_search_marker() for _ in range(3)]
    old_run = create_run_containing(tenant, markers[0])
    old_turn = create_run_containing(tenant, markers[1], mode="chat")
    create_run_containing(tenant, markers[2])
    expired_at = timezone.now() - timedelta(days=31)
    Run.objects.filter(pk__in=[old_run.id, old_turn.id]).update(ended_at=expired_at)
    Conversation.objects.filter(pk=old_turn.conversation).update(updated_at=expired_at)
    assert all(map(is_stored_after_collection, markers))
    assert all(map(find_tables_containing, markers))
    with server.run_extra_web(RUNSITE_RETENTION_DAYS="30"):
        wait_until(lambda: Run.objects.filter(project=tenant.project, mode="deleted").count() == 2)
    assert [(bool(find_tables_containing(marker)), is_stored_after_collection(marker)) for marker in markers] == [
        (False, False),
        (False, False),
        (True, True),
    ]
    assert_spending_consistent(tenant)
