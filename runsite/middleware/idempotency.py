"""Run each form submission once: a repeated POST gets the first one's response, and its view is not called.

Two requests are the same if their user, URL, fields, files and idempotency key are. `static/js/requests.js` sends
the key of an HTMX request in a header. A plain form's key is its CSRF token, which Django masks anew for each page.
"""

import base64
import hashlib
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import orjson
from cryptography.fernet import Fernet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.deprecation import MiddlewareMixin
from django_htmx.middleware import HtmxDetails

from runs.models import FormRequest
from runsite.lib import periodic
from runsite.lib.errors import ConflictError

CSRF_FIELD = "csrfmiddlewaretoken"
RETENTION = timedelta(days=1)
DUPLICATE_WAIT_SECONDS = 15
POLL_INTERVAL_SECONDS = 0.05
# A request that has stored no response after this long is assumed to have lost its web process.
ABANDONED_AFTER = timedelta(seconds=60)


class ResponseStore:
    """The `FormRequest` row of one request.

    A response can hold a new API token. It is encrypted with a key derived from the request, which is not stored,
    so only the client that repeats the request can have it decrypted.
    """

    def __init__(self, fingerprint: bytes) -> None:
        self._digest = salted_hmac("runsite.form-request.digest", fingerprint, algorithm="sha256").hexdigest()
        key = salted_hmac("runsite.form-request.response", fingerprint, algorithm="sha256").digest()
        self._cipher = Fernet(base64.urlsafe_b64encode(key))

    def claim_or_replay(self) -> HttpResponse | None:
        """Return the stored response, or None if the caller is the first and must call the view."""
        deadline = time.monotonic() + DUPLICATE_WAIT_SECONDS
        while True:
            row, created = FormRequest.objects.get_or_create(digest=self._digest)
            if created:
                return None
            if row.encrypted_response is not None:
                metadata, _, content = self._cipher.decrypt(bytes(row.encrypted_response)).partition(b"\n")
                return HttpResponse(content, **orjson.loads(metadata))
            if row.created_at < timezone.now() - ABANDONED_AFTER:
                self.release()
                raise ConflictError(
                    "The server was interrupted while processing this form, so it may have taken effect. "
                    "Check that, and submit it again if it has not."
                )
            if time.monotonic() > deadline:
                raise ConflictError(
                    "This form was already submitted and is still being processed. Try again in a minute."
                )
            time.sleep(POLL_INTERVAL_SECONDS)

    def save(self, response: HttpResponse) -> None:
        metadata = orjson.dumps({"status": response.status_code, "headers": dict(response.headers)})
        encrypted_response = self._cipher.encrypt(metadata + b"\n" + response.content)
        FormRequest.objects.filter(digest=self._digest).update(encrypted_response=encrypted_response)

    def release(self) -> None:
        FormRequest.objects.filter(digest=self._digest).delete()


def compute_fingerprint(request: HttpRequest, idempotency_key: str) -> bytes:
    fields = [(name, values) for name, values in request.POST.lists() if name != CSRF_FIELD]
    fingerprint = hashlib.sha256(ascii([request.user.pk, idempotency_key, request.get_full_path(), fields]).encode())
    for name in request.FILES:
        for upload in request.FILES.getlist(name):
            fingerprint.update(ascii([name, upload.name, upload.size]).encode())
            for chunk in upload.chunks():
                fingerprint.update(chunk)
            upload.seek(0)
    return fingerprint.digest()


class IdempotencyMiddleware(MiddlewareMixin):
    """List it after the CSRF and login checks. The API, which is exempt from CSRF, has its own `IdempotencyKey`."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *arguments: Any) -> HttpResponse | None:
        if request.method != "POST" or getattr(view, "csrf_exempt", False) or not request.user.is_authenticated:
            return None
        is_htmx = bool(HtmxDetails(request))
        idempotency_key = request.headers.get("Idempotency-Key") if is_htmx else request.POST.get(CSRF_FIELD)
        if not idempotency_key:
            return None
        store = ResponseStore(compute_fingerprint(request, idempotency_key))
        try:
            stored_response = store.claim_or_replay()
        except ConflictError as conflict:
            return HttpResponse(str(conflict), "text/plain; charset=utf-8", conflict.status)
        if stored_response is None:
            request.META["runsite.response_store"] = store
        return stored_response

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        store: ResponseStore | None = request.META.get("runsite.response_store")
        if store is None:
            return response
        if isinstance(response, HttpResponse) and response.status_code < 400:
            store.save(response)
        else:
            store.release()  # A rejected or failed request may be retried.
        return response


@periodic.register_job(periodic.Schedule("form-requests", 60))
def delete_expired_requests() -> None:
    FormRequest.objects.filter(created_at__lt=timezone.now() - RETENTION).delete()
