"""The request rate limit. Each web process counts in memory, so that a check needs no query."""

from allauth.account.adapter import get_adapter
from django.conf import settings
from django.http import HttpRequest
from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from runsite.lib.errors import RateLimitExceededError

RATE_LIMIT_WINDOW_SECONDS = 10
_limiter = FixedWindowRateLimiter(MemoryStorage())


def check_rate_limit(request: HttpRequest, user_id: int | None) -> None:
    """Count the request against `user_id`, or against its IP address if that is None."""
    max_requests = max(settings.REQUESTS_PER_MINUTE * RATE_LIMIT_WINDOW_SECONDS // 60, 1)
    rate = RateLimitItemPerSecond(max_requests, RATE_LIMIT_WINDOW_SECONDS)
    client_key = str(user_id or get_adapter().get_client_ip(request))
    if not _limiter.hit(rate, client_key):
        raise RateLimitExceededError(
            f"Rate limit exceeded: more than {max_requests:,} requests in {RATE_LIMIT_WINDOW_SECONDS} s. "
            "Wait, and try again."
        )
