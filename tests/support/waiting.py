"""Polling for a condition."""

import time

DEFAULT_TIMEOUT_SECONDS = 45
MAX_POLL_INTERVAL_SECONDS = 0.25


def wait_until(condition, timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
    """Return the first truthy result of `condition`. Polling backs off, because each poll may be a server request."""
    started_at = time.monotonic()
    while True:
        result = condition()
        if result:
            return result
        elapsed = time.monotonic() - started_at
        assert elapsed < timeout_seconds, f"The condition was still false after {timeout_seconds} s."
        time.sleep(min(0.03 + elapsed / 5, MAX_POLL_INTERVAL_SECONDS))
