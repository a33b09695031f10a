"""Shared by all wrappers: recording the tool calls and model usage that a framework performs itself."""

import json
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from runsite.sdk.pipe import to_json_value
from runsite.sdk.protocol import Json
from runsite.sdk.session import Session

F = TypeVar("F", bound=Callable[..., Any])
TOOL_TIMEOUT_SECONDS = 86400


def disable_replay(chat: F) -> F:
    """A framework has effects that the journal cannot see, so replaying its turn could repeat them."""
    chat.__dict__["replays"] = False
    return chat


def to_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=to_json_value, ensure_ascii=False)


def _create_uncancellable_future() -> Future[None]:
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future


class FrameworkRecorder:
    """Records a framework's calls in `session`. A `key` is any hashable that identifies one tool call."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._turn = session._turn
        # For each call in progress, the futures of the framework's result and of the worker's recorded call.
        self._open_calls: dict[object, tuple[Future[Any], Future[Any]]] = {}
        self._unreported_usage = [0, 0]  # Input and output tokens.

    def begin_call(
        self, key: object, name: str, arguments: Any, stage: str = "", confirm: bool = False
    ) -> Future[None]:
        """Return a future that completes once the call is within the limits, approved and recorded.

        Otherwise it fails with ToolFailed. The framework makes the call itself, so an approver cannot edit `arguments`.
        """
        arguments = json.loads(to_text(arguments if isinstance(arguments, dict) else {"input": arguments}))
        may_start = _create_uncancellable_future()
        result: Future[Any] = Future()

        def wait_for_framework(**approved_arguments: Json) -> Any:
            may_start.set_result(None)
            return result.result()

        def propagate_rejection(recorded_call: Future[Any]) -> None:
            if not may_start.done():
                may_start.set_exception(recorded_call.exception())

        description = {"parameters": {"const": arguments}, "seconds": TOOL_TIMEOUT_SECONDS, "confirm": confirm}
        recorded_call = self._turn.call_tool(stage, name, arguments, wait_for_framework, description)
        recorded_call.add_done_callback(propagate_rejection)
        self._open_calls[key] = (result, recorded_call)
        return may_start

    def end_call(self, key: object, value: Any = None, error: BaseException | None = None) -> Future[None]:
        """Return a future that completes once the call's `value` or `error` is recorded."""
        recorded = _create_uncancellable_future()
        if key not in self._open_calls:
            recorded.set_result(None)
            return recorded
        result, recorded_call = self._open_calls.pop(key)
        if error:
            result.set_exception(error)
        else:
            result.set_result(value)
        recorded_call.add_done_callback(lambda _: recorded.set_result(None))
        return recorded

    def record_usage(self, model: str | None, input_tokens: int | None, output_tokens: int | None) -> None:
        """Report the tokens in excess of what the endpoint served. Those went directly to a provider."""
        total_input = self._unreported_usage[0] + (input_tokens or 0)
        total_output = self._unreported_usage[1] + (output_tokens or 0)
        endpoint_input, endpoint_output = self._turn.endpoint_usage
        direct_input = max(total_input - endpoint_input, 0)
        direct_output = max(total_output - endpoint_output, 0)
        if direct_input or direct_output:
            self._session.report_usage(model or "unknown", direct_input, direct_output)
        self._unreported_usage = [total_input - direct_input, total_output - direct_output]
