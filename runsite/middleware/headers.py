"""Middleware that adjusts the headers and redirects of every response."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.csp import csp_override
from django_htmx.middleware import HtmxDetails

from runsite.accounts.rate_limits import RATE_LIMIT_WINDOW_SECONDS

SIGN_IN_PATH_PREFIXES = ("/login/", "/accounts/", "/invite/")


class DefaultHeadersMiddleware(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if response.status_code == 429:
            response.headers.setdefault("Retry-After", str(RATE_LIMIT_WINDOW_SECONDS))
        response.headers.setdefault("Cache-Control", "no-store")
        if response.get("Content-Type") == "application/json":
            response["Runsite-API"] = "1"  # Lets a client verify that its URL leads to a Runsite server.
        return response


class HtmxSignedOutMiddleware(MiddlewareMixin):
    """Replace the login redirect of an HTMX request with a 401. HTMX would follow it and report success."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if response.status_code == 302 and HtmxDetails(request):
            return HttpResponse("You are signed out. Sign in from another tab, then try again.", "text/plain", 401)
        return response


class SingleSignOnCspMiddleware:
    """Omit `form-action` from the CSP of sign-in pages, whose forms redirect to the identity provider.

    It matches by path because most of those views are allauth's. List it after Django's CSP middleware.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        if not settings.OIDC_ISSUER:
            raise MiddlewareNotUsed
        self._get_response = get_response
        sign_in_policy: dict[str, Any] = {**settings.SECURE_CSP, "form-action": None}
        self._get_sign_in_response = csp_override(sign_in_policy)(get_response)

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.path.startswith(SIGN_IN_PATH_PREFIXES):
            return self._get_sign_in_response(request)
        return self._get_response(request)
