"""The Celery app. A task message carries only a run id. Leases and timers are stored in Postgres."""

import os
import ssl

from celery import Celery
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "runsite.settings")

app = Celery("runsite", include=["runs.worker.runtime.tasks"])
app.conf.update(
    broker_url=settings.REDIS_URL.replace("unix://", "redis+socket://", 1),
    # kombu skips certificate verification by default. The other Redis clients use redis-py's default, which verifies.
    broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if settings.REDIS_URL.startswith("rediss:") else False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_transport_options={"socket_connect_timeout": 2, "max_retries": 0},
    task_default_queue="runs",
    task_ignore_result=True,
    task_publish_retry_policy={"max_retries": 1},
    worker_pool="threads",
    worker_concurrency=2,
    worker_prefetch_multiplier=64,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
)
app.set_default()
