"""Classifying library errors and finish reasons: what failed, whether it was billed, and whether to retry."""

import json
import re
from contextlib import suppress
from dataclasses import replace

import httpx2
from pydantic_ai import exceptions
from pydantic_ai.messages import ModelResponse

from agents.config.endpoint import Endpoint
from agents.llm.client import ModelRequestError, Usage
from agents.llm.progress import RequestProgress
from runsite.lib.formatting import truncate_line
from runsite.lib.json_values import sanitize_text
from runsite.sdk.redaction import Redactor

# Self-hosted servers' wording, and limits on images. pydantic-ai recognizes the large providers' own errors.
OVERFLOW_PATTERN = re.compile(
    r"context.(length|size|window)|prompt is too long|too many (input tokens|tokens|images)", re.I
)
GATEWAY_TIMEOUT_STATUSES = (504, 524)
PERMANENT_ERRORS = (
    exceptions.ModelRequestRejectedError,
    exceptions.ModelQuotaExceededError,
    exceptions.ContentFilterError,
    exceptions.UserError,
)

# Finish reasons of all four formats, in lower case.
SUCCESS_REASONS = frozenset(
    {"stop", "tool_calls", "function_call", "completed", "end_turn", "tool_use", "stop_sequence", "eos", "eos_token"}
)
OUTPUT_CAP_REASONS = frozenset({"length", "max_tokens", "max_output_tokens", "continuation"})
CONTEXT_WINDOW_REASONS = frozenset({"model_length", "model_context_window_exceeded"})
CONTENT_FILTER_REASONS = frozenset({"content_filter", "sensitive"})
TRANSIENT_REASONS = frozenset(
    {
        "abort",
        "aborted",
        "cancelled",
        "error",
        "failed",
        "finish_reason_unspecified",
        "insufficient_system_resource",
        "malformed_function_call",
        "malformed_response",
        "network_error",
        "other",
        "pause_turn",
        "schema_enforcement_failed",
        "timeout",
        "too_many_tool_calls",
        "unexpected_tool_call",
    }
)
FAILURE_REASONS = TRANSIENT_REASONS | CONTEXT_WINDOW_REASONS


def check_finish_reason(response: ModelResponse, usage: Usage, progress: RequestProgress) -> bool:
    """Return whether the response reached its output cap. Raise ModelRequestError if it is otherwise incomplete."""
    raw_reason = progress.finish_reason
    if raw_reason is None:
        raw_reason = str((response.provider_details or {}).get("finish_reason") or "")
    reason = raw_reason.lower().removeprefix("function_call_filter: ")  # Gemini's Chat Completions API adds this.
    usage = replace(usage, allows_no_output=not progress.has_output)
    if response.finish_reason == "content_filter" or reason in CONTENT_FILTER_REASONS:
        raise ModelRequestError("The model's provider refused this content.", billable=True, usage=usage)
    if not reason:  # Any usage may be a running total, so it is not the cost.
        raise ModelRequestError("The model's reply broke off before its end.", billable=True, retryable=True)
    if reason in SUCCESS_REASONS or reason in OUTPUT_CAP_REASONS:
        return reason in OUTPUT_CAP_REASONS
    raise ModelRequestError(
        f"The model's generation failed with the finish reason {truncate_line(sanitize_text(raw_reason), 80)}.",
        billable=progress.has_output or usage.input > 0 or usage.output > 0,
        retryable=reason in TRANSIENT_REASONS,
        overflow=reason in CONTEXT_WINDOW_REASONS,
        usage=usage,
    )


def classify_error(error: Exception, endpoint: Endpoint, api_key: str, progress: RequestProgress) -> ModelRequestError:
    # The SDK's error has the whole body, of which pydantic-ai sometimes keeps only the message.
    body = getattr(error.__cause__, "body", None) or getattr(error, "body", None)
    detail = _extract_detail(body) or str(error) or type(error).__name__
    detail = truncate_line(sanitize_text(Redactor([api_key]).redact(detail)), 400)
    if getattr(error, "phase", None) in ("connect", "pool"):
        server = endpoint.base_url or endpoint.provider
        return ModelRequestError(f"Could not connect to the model's server at {server}.", retryable=True)
    if progress.unsent:
        detail = detail.replace("`OpenAIResponsesModel`", "the provider `openai`")
        return ModelRequestError(f"The request could not be made: {detail}")
    if isinstance(error, exceptions.ModelAPIError) and (error.in_stream or hasattr(error, "status_code")):
        return _classify_server_error(error, detail, progress)
    if isinstance(error, exceptions.ModelTimeoutError | httpx2.TimeoutException):
        message = f"The model's server was silent for {endpoint.silence_seconds} s."
        return ModelRequestError(message, billable=True, retryable=True)
    return ModelRequestError(
        f"The model's reply broke off: {detail}", billable=True, retryable=not isinstance(error, PERMANENT_ERRORS)
    )


def _classify_server_error(
    error: exceptions.ModelAPIError, detail: str, progress: RequestProgress
) -> ModelRequestError:
    """Classify an error status, or an error event in a stream. The latter may have no `status_code`."""
    status = getattr(error, "status_code", None)
    is_transient = status is None or status in (408, 409, 429) or status >= 500
    overflow = (
        isinstance(error, exceptions.ModelContextWindowExceededError)
        or status == 413
        or (status in (None, 400, 422) and bool(OVERFLOW_PATTERN.search(detail)))
    )
    summary = "reported an error in its stream" if error.in_stream else f"answered {status}"
    remedy = " Check its API key on the Models page." if status in (401, 403) else ""
    return ModelRequestError(
        f"The model's server {summary}: {detail.rstrip('.')}.{remedy}",
        billable=progress.has_output if error.in_stream else status in GATEWAY_TIMEOUT_STATUSES,
        retryable=is_transient and not isinstance(error, PERMANENT_ERRORS),
        retry_after=error.retry_after,
        overflow=overflow,
    )


def _extract_detail(body: object) -> str:
    """Return an error body's message, followed by the upstream cause that a gateway puts in `metadata.raw`."""
    if not isinstance(body, dict):
        return str(body or "")
    message = _extract_detail(body.get("error") or body.get("message") or body.get("detail") or str(body or ""))
    metadata = body.get("metadata")
    cause = metadata.get("raw") if isinstance(metadata, dict) else None
    if isinstance(cause, str):
        with suppress(ValueError, RecursionError):
            cause = json.loads(cause)
    return f"{message}: {_extract_detail(cause)}" if cause else message
