"""The health check at /healthz."""

import redis
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError, connection, transaction
from django.http import HttpRequest, JsonResponse

from runs.models import Worker
from runsite.views.errors import is_disk_full_error

DISK_FULL_STATUS = "The disk of Postgres is full"


@login_not_required
def check_health(request: HttpRequest) -> JsonResponse:
    try:
        worker_count = Worker.filter_listening().count()
        _check_database_storage()
        with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=2) as client:
            client.ping()
    except DatabaseError as error:
        status = DISK_FULL_STATUS if is_disk_full_error(error) else "Postgres is unreachable or not migrated"
        return JsonResponse({"status": status}, status=503)
    except redis.RedisError:
        return JsonResponse({"status": "Redis is unreachable"}, status=503)
    return JsonResponse({"status": "ok", "workers": worker_count})


def _check_database_storage() -> None:
    """Raise if Postgres cannot allocate disk space. The query spills about 300 kB to a temporary file."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL work_mem = '64kB'")
        cursor.execute("SELECT count(*) FROM generate_series(1, 20000)")
