"""Detecting from reported usage that a server dropped part of a request, as Ollama does without an error."""

import re
from collections.abc import Iterator, Sequence

from agents.llm.client import ModelRequestOptions
from agents.llm.messages import Message, ModelReply, TextMessage, TextPart, ToolResult
from runsite.lib.json_values import as_text

# Tokenizers split at spaces and punctuation, and have few tokens longer than these, so a match is at least one token.
TOKEN_PATTERN = re.compile(r"[\u3040-\u9fff]{1,3}|\d{1,3}|[^\W\d\u3040-\u9fff]{1,12}")
MIN_REPORTED_FRACTION = 0.9
TOLERANCE_TOKENS = 64


class TruncationDetector:
    """Follows the requests of one transcript, and counts each message once."""

    def __init__(self) -> None:
        self._options: ModelRequestOptions | None = None
        self._messages: Sequence[Message] = ()
        self._message_count = 0
        self._input_tokens = 0
        self._has_reasoning = False

    def is_truncated(self, options: ModelRequestOptions, messages: Sequence[Message], input_tokens: int) -> bool:
        """Return whether `input_tokens`, as the server reported it, is too few for `options` and `messages`."""
        added = messages[self._message_count :]
        # Chat templates drop earlier reasoning at a user message, which lowers the count without any truncation.
        drops_reasoning = self._has_reasoning and any(isinstance(message, TextMessage) for message in added)
        # Shortening gives the transcript a new list.
        if options is self._options and messages is self._messages and not drops_reasoning:
            known_tokens = self._input_tokens
            texts = list(_iterate_texts(added))
        else:
            known_tokens = 0
            texts = [options.instructions, *_iterate_texts(messages)]
        self._options = options
        self._messages = messages
        self._message_count = len(messages)
        self._input_tokens = input_tokens
        self._has_reasoning = self._has_reasoning or any(map(_has_reasoning, added))
        counted_tokens = input_tokens - known_tokens + TOLERANCE_TOKENS
        return counted_tokens < 0 or _exceeds_token_count(texts, counted_tokens / MIN_REPORTED_FRACTION)


def _exceeds_token_count(texts: Sequence[str], limit: float) -> bool:
    """Counting stops at `limit`, so the work is bounded by the server's context window."""
    if sum(map(len, texts)) <= limit:
        return False
    matches = (match for text in texts for match in TOKEN_PATTERN.finditer(text))
    return any(count > limit for count, _ in enumerate(matches, 1))


def _iterate_texts(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        yield message.model_text if isinstance(message, ToolResult) else message.text
        if isinstance(message, ModelReply):
            yield from (as_text(call.arguments) for call in message.calls if isinstance(call.arguments, dict))


def _has_reasoning(message: Message) -> bool:
    return isinstance(message, ModelReply) and any(
        isinstance(part, TextPart) and part.kind == "thinking" for part in message.parts
    )
