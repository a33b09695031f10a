"""Sending workers the Celery task for a queued run. If the message is lost, workers find the run by polling."""

import logging
from datetime import timedelta
from functools import partial
from typing import Any

from celery import current_app
from django.db import transaction
from django.db.models.functions import Now

from runs.models import Run

DISPATCH_TIMEOUT_SECONDS = 1  # After this, a polling worker claims the run without its message.
logger = logging.getLogger(__name__)


def build_deadline(seconds: float) -> Any:
    """Return an expression for `seconds` from now, by the database's clock, which all machines share."""
    return Now() + timedelta(seconds=seconds)


def send_task(run_id: int, owner_id: int, queue: str) -> None:
    try:
        current_app.send_task("runs.look_at", [run_id, owner_id], queue=queue, ignore_result=True)
    except Exception as error:  # While Redis restarts, kombu also raises exceptions of other libraries.
        logger.warning("Run %s waits for a worker to poll, because Redis is unreachable: %s", run_id, error)


def dispatch_on_commit(run: Run) -> None:
    transaction.on_commit(partial(send_task, run.pk, run.owner_id, run.queue))
