"""Middleware that turns expected exceptions into error responses."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from runsite.accounts import oidc
from runsite.lib.errors import InvalidRequestError
from runsite.views.errors import render_error


class ErrorResponseMiddleware(MiddlewareMixin):
    """Show the message of an `InvalidRequestError` or `PermissionDenied` that a view raises."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        view_name = request.resolver_match.url_name if request.resolver_match else None
        if view_name in oidc.PROVIDER_VIEW_NAMES and isinstance(error, oidc.RESPONSE_ERRORS):
            error = oidc.report_provider_error(error)
        if isinstance(error, InvalidRequestError):
            return render_error(request, str(error), error.status)
        if isinstance(error, PermissionDenied):
            return render_error(request, str(error), 403)
        return None
