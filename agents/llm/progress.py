"""The progress of a model request, which decides its charge when it ends without reported usage."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

# A longer gap between two text deltas may contain hidden reasoning or tool-call arguments.
MAX_TEXT_GAP_SECONDS = 0.1
DISCONNECT_LATENCY_SECONDS = 0.5


@dataclass(slots=True)
class RequestProgress:
    unsent: bool = False  # True only while a client knows that the request has not left the process.
    has_output: bool = False
    upstream_name: str = ""  # The provider to which a gateway routed the request.
    finish_reason: str | None = None  # As a Chat Completions server spelled it. None for the other formats.
    text_bytes: int = 0
    gap_seconds: float = 0
    last_text_at: float = field(default_factory=time.monotonic)

    def record_text(self, text: str) -> None:
        now = time.monotonic()
        if now - self.last_text_at > MAX_TEXT_GAP_SECONDS:
            self.gap_seconds += now - self.last_text_at
        self.last_text_at = now
        self.has_output = True
        self.text_bytes += len(text.encode(errors="replace"))

    def estimate_max_output_tokens(self, tokens_per_second: int) -> int:
        """Return an upper bound on the tokens generated, if the client disconnects now.

        A token has at least one byte. Whenever no text arrived, the model is assumed to have reasoned at full speed.
        """
        hidden_seconds = self.gap_seconds + time.monotonic() - self.last_text_at + DISCONNECT_LATENCY_SECONDS
        return self.text_bytes + math.ceil(hidden_seconds * tokens_per_second)


# A context variable, because HTTP hooks and stream wrappers are called by the provider libraries.
CURRENT_PROGRESS: ContextVar[RequestProgress] = ContextVar("request_progress")


@contextmanager
def track_request() -> Iterator[RequestProgress]:
    """Yield the progress of the request made in this block. A nested block shares the outer block's."""
    progress = CURRENT_PROGRESS.get(None) or RequestProgress()
    with CURRENT_PROGRESS.set(progress):
        yield progress
