"""Middleware that tags a request's log lines with the run that its path refers to."""

import re

from django.http import HttpRequest
from django.utils.deprecation import MiddlewareMixin

from runsite.lib.formatting import RUN_REF_PATTERN
from runsite.lib.log_formatting import current_run_ref


class LogContextMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> None:
        match = re.search(RUN_REF_PATTERN, request.path)
        current_run_ref.set(match[0] if match else "")
