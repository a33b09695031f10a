"""The interface of a model client: its request options, usage and errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import orjson

from agents.llm.messages import Message, ModelReply
from runsite.lib.json_values import Json

# Providers wrap tool schemas in a prompt of their own, of up to about this many tokens.
TOOL_OVERHEAD_TOKENS = 600
SETTINGS_OVERHEAD_TOKENS = 100
REQUEST_OVERHEAD_TOKENS = 32
MAX_TOKEN_COUNT = 10**8

DEFAULT_BASE_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "google": "https://generativelanguage.googleapis.com/",
}


@dataclass(frozen=True)
class ModelRequestOptions:
    """Everything in a request but its messages. The field names are keys in the stored input of a model step."""

    max_output_tokens: int
    instructions: str = ""
    tools: Sequence[Json] = ()
    may_call: bool = True
    settings: Json = None  # Such as `temperature`, from users' code. `schema` asks for JSON of that shape.
    calls_as_text: bool = False  # Send earlier calls and results as plain text, and no tools.

    @cached_property
    def max_prompt_tokens(self) -> int:
        """An upper bound on the tokens that the options add to a request. No token is shorter than a byte."""
        token_count = len(self.instructions.encode()) + REQUEST_OVERHEAD_TOKENS
        if self.tools:
            token_count += len(orjson.dumps(self.tools)) + TOOL_OVERHEAD_TOKENS
        if self.settings:
            token_count += len(orjson.dumps(self.settings)) + SETTINGS_OVERHEAD_TOKENS
        return token_count


@dataclass(frozen=True, slots=True)
class Usage:
    """Input includes cached and cache-write tokens, and output includes reasoning."""

    input: int
    output: int
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    allows_no_output: bool = False  # Set when generation failed before any output. Otherwise 0 means unreported.

    @property
    def is_plausible(self) -> bool:
        """Whether the counts are in range and consistent, so that they can be charged."""
        min_output = 0 if self.allows_no_output else 1
        return (
            0 < self.input < MAX_TOKEN_COUNT
            and min_output <= self.output < MAX_TOKEN_COUNT
            and 0 <= self.reasoning < MAX_TOKEN_COUNT
            and min(self.cached, self.cache_write) >= 0
            and self.cached + self.cache_write <= self.input
        )


class ModelRequestError(Exception):
    """A request ended without a reply.

    `billable` means that the provider may have charged for it anyway, and `overflow` that it exceeded the context
    window. `retry_after` is in seconds. `trace` is visible only in the full steps.
    """

    def __init__(
        self,
        message: str,
        *,
        billable: bool = False,
        retryable: bool = False,
        retry_after: float | None = None,
        overflow: bool = False,
        usage: Usage | None = None,
        trace: str = "",
    ) -> None:
        super().__init__(message)
        self.billable = billable
        self.retryable = retryable
        self.retry_after = retry_after
        self.overflow = overflow
        self.usage = usage
        self.trace = trace


class ModelClient(Protocol):
    async def request_reply(
        self, options: ModelRequestOptions, messages: Sequence[Message], on_text: Callable[[str], None]
    ) -> tuple[ModelReply, Usage | None]:
        """Make exactly one request, passing each text delta to `on_text`. Raises ModelRequestError."""
