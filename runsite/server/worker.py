"""The entry point of a worker process."""

import os
import warnings
from collections.abc import Sequence

from celery import signals

from runs.models import DEFAULT_QUEUE, Run
from runsite.celery import app
from runsite.lib.errors import InvalidRequestError
from runsite.server import garbage_collection


def run_worker(queues: Sequence[str], run_ref: str | None) -> None:
    """Consume `queues` in this process. With `run_ref`, execute only that run."""
    if run_ref:
        run = Run.objects.filter(ref=run_ref).first()
        if run is None:
            raise InvalidRequestError(f"There is no run {run_ref}.")
        queues = [run.queue]
        app.conf["only_run"] = run.pk
    os.environ.setdefault("CELERY_SKIP_CHECKS", "1")
    warnings.filterwarnings("ignore", message="(?s).*superuser privileges")
    signals.worker_ready.connect(lambda **kwargs: garbage_collection.tune_collection(), weak=False)
    standalone_options = ["--without-mingle", "--without-gossip", "--without-heartbeat"]
    queue_options = ["--queues", ",".join(queues or [DEFAULT_QUEUE])]
    app.worker_main(["--quiet", "worker", "--hostname", f"{os.getpid()}@%h", *queue_options, *standalone_options])
