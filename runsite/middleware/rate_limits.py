"""Middleware that applies the request rate limit to pages."""

from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from runsite.accounts.rate_limits import check_rate_limit
from runsite.lib.errors import RateLimitExceededError
from runsite.views.errors import render_error

# The API applies the limit itself, after it has authenticated the token.
EXEMPT_PATH_PREFIXES = ("/api/", "/healthz")


class RateLimitMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        if request.path.startswith(EXEMPT_PATH_PREFIXES):
            return None
        try:
            check_rate_limit(request, request.user.pk)
        except RateLimitExceededError as error:
            return render_error(request, str(error), error.status)
        return None
