"""Routing runs to named queues."""

from datetime import timedelta

from django.db.models.functions import Now

from runs.models import Run
from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import Reply
from tests.support.waiting import wait_until


def test_run_on_named_queue_waits_for_worker_of_that_queue(tenant, server):
    queue = make_unique_name("gpu")
    run = tenant.start_run(Reply("Hi."), launch={"queue": queue})
    assert tenant.run_agent(Reply("Hi.")).status == "completed"
    wait_until(lambda: Run.objects.filter(pk=run.id, due_at__lt=Now() - timedelta(seconds=1)).exists())
    assert run.refresh().status == "queued"
    assert run.queue == queue
    with server.run_extra_worker(queue):
        assert run.wait_until_ended().status == "completed"
