"""Error responses, and Django's handlers for 400, 500 and CSRF failures."""

import errno
import sys

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.db import DatabaseError, InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django_htmx.middleware import HtmxDetails
from psycopg.errors import DiskFull

ERROR_TEMPLATE = "refused.html"
PLAIN_TEXT = "text/plain; charset=utf-8"


def render_error(request: HttpRequest, message: str, status: int) -> HttpResponse:
    """Render an error page. An HTMX request gets plain text, so that the current page keeps its unsent input."""
    if HtmxDetails(request):  # `request.htmx` is not set yet if an earlier middleware rejects the request.
        return HttpResponse(message, PLAIN_TEXT, status)
    return render(request, ERROR_TEMPLATE, {"message": message}, status=status)


def handle_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "The request did not come from a current page of this server. Reload and try again."
    if reason.startswith("Origin"):
        message += " Behind a proxy, set RUNSITE_PUBLIC_URL."
    return render_error(request, message, 403)


def handle_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig):
        max_megabytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20
        return render_error(request, f"A request is at most {max_megabytes} MB, excluding files.", 413)
    if isinstance(exception, DisallowedHost):
        return HttpResponse("This server does not accept that host name. Set RUNSITE_PUBLIC_URL.", "text/plain", 400)
    return render_error(request, "The request is malformed, or has too many fields or files.", 400)


def handle_server_error(request: HttpRequest) -> HttpResponse:
    """Django's `handler500`. It also covers errors in middleware, and it must not query the database."""
    message, status = _describe_server_error(sys.exception())
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": message, "problems": []}, status=status)
    if HtmxDetails(request):
        return HttpResponse(message, PLAIN_TEXT, status)
    template = "500.html" if status == 500 else ERROR_TEMPLATE
    # Render without the request, because its context processors read the session.
    return render(None, template, {"message": message}, status=status)


def _describe_server_error(error: BaseException | None) -> tuple[str, int]:
    """Return a message for the user, and the HTTP status."""
    if is_disk_full_error(error):
        return "The server's disk is full, so this was not saved. Try again once its operator has freed space.", 507
    if isinstance(error, OperationalError | InterfaceError):
        return "The server's database is unavailable. Try again, or ask its operator to run `runsite doctor`.", 503
    return "The server failed to process this request. Its log has the details.", 500


def is_disk_full_error(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return isinstance(error, DatabaseError) and isinstance(error.__cause__, DiskFull)
