"""The log format of all server processes. It adds the current run's reference and masks credentials."""

import json
import logging
import re
from contextvars import ContextVar
from datetime import UTC, datetime

from runsite.lib.formatting import replace_control_characters
from runsite.lib.secrets import mask_credentials

# Sign-in, invitation and reset links carry their secret in the path.
SECRET_PATH = re.compile(r"(/(?:login|invite|confirm-email|reset/key)/)[\w:-]{20,}")
current_run_ref = ContextVar("current_run_ref", default="")


class LogFormatter(logging.Formatter):
    """Formats a record as text, or with `as_json` as one line of JSON."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        text = SECRET_PATH.sub(r"\1***", mask_credentials(super().format(record)))
        message, _, traceback = text.partition("\nTraceback")
        if traceback:
            traceback = f"Traceback{traceback}"
        run_ref = getattr(record, "run", current_run_ref.get())
        if not self._as_json:
            prefix = f"{self.formatTime(record)} {record.levelname} {record.name}"
            if run_ref:
                prefix += f" [{run_ref}]"
            return replace_control_characters(f"{prefix}: {message}\n{traceback}".rstrip())
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "run": run_ref,
            "event": getattr(record, "event", ""),
            "message": message,
            "traceback": traceback,
        }
        return json.dumps({name: value for name, value in fields.items() if value})
