"""The host's end of the pipe to its worker: bidirectional remote calls, as JSON Lines."""

import ctypes
import dataclasses
import itertools
import json
import os
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from runsite.sdk import errors
from runsite.sdk.protocol import ErrorReport, Json

MAX_LINE_BYTES = 40 * 2**20


def to_json_value(value: Any) -> Json:
    """The `default` of `json.dumps`: convert a value that JSON cannot represent."""
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, set | frozenset | Iterator) else str(value)


def _convert_keys_to_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _convert_keys_to_strings(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_keys_to_strings(item) for item in value]
    return value


class CallCancelledError(BaseException):
    """Raised in a thread whose call the worker has cancelled."""


def describe_error(error: BaseException) -> ErrorReport:
    """Unwrap exception groups with one member, and omit the SDK's frames from the traceback."""
    while len(members := list(getattr(error, "exceptions", ()))) == 1:
        error = members[0]
    sdk_directory = str(Path(__file__).parent)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(sdk_directory)]
    message = str(error) if isinstance(error, errors.AgentError) else None
    return {"type": type(error).__name__, "message": message, "text": str(error), "traceback": "".join(report.format())}


class PendingCall(NamedTuple):
    future: Future[Any]
    convert_result: Callable[[Json], Any] | None
    on_text: Callable[[str], object] | None


class Pipe:
    def __init__(self) -> None:
        """Take over standard input and output, so that what users' code prints cannot corrupt the protocol."""
        self._reader = os.fdopen(os.dup(0), "rb")
        self._writer = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._write_lock = threading.Lock()
        self._call_ids = itertools.count(1)
        self._handler_threads: dict[int, threading.Thread] = {}
        self._pending_calls: dict[int, PendingCall] = {}

    def send(self, **message: Json) -> None:
        try:
            line = json.dumps(message, default=to_json_value).encode()
        except TypeError:  # A dict has a key that JSON does not allow.
            line = json.dumps(_convert_keys_to_strings(message), default=to_json_value).encode()
        if len(line) >= MAX_LINE_BYTES:
            raise errors.AgentError(f"A value is larger than {MAX_LINE_BYTES // 2**20} MB.")
        with self._write_lock:
            self._writer.writelines([line, b"\n"])
            self._writer.flush()

    def call(
        self,
        message: dict[str, Json],
        convert_result: Callable[[Json], Any] | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> Future[Any]:
        """Call the worker. `convert_result` and `on_text`, which gets streamed text, run on the reader thread."""
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # The worker completes a call even if its caller stops waiting.
        call_id = next(self._call_ids)
        self._pending_calls[call_id] = PendingCall(future, convert_result, on_text)
        self.send(id=call_id, **message)
        return future

    def serve(self, handlers: dict[str, Callable[..., Json]]) -> None:
        """Read messages until the worker closes the pipe. Each of its calls runs on a new thread."""
        for message in map(json.loads, self._reader):
            if "call" in message:
                arguments = (handlers[message["call"]], message["id"], message["with"])
                thread = threading.Thread(target=self._run_handler, args=arguments, daemon=True)
                self._handler_threads[message["id"]] = thread
                thread.start()
            elif "cancel" in message:
                self._cancel_handler(message["cancel"])
            elif "text" in message:
                on_text = self._pending_calls[message["id"]].on_text
                if on_text:
                    on_text(message["text"])
            else:
                self._complete_call(message)

    def _cancel_handler(self, call_id: int) -> None:
        """Raise in the handler's thread as soon as its current blocking call returns."""
        thread = self._handler_threads.get(call_id)
        if thread:
            thread_id = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(CallCancelledError))

    def _complete_call(self, message: dict[str, Json]) -> None:
        call = self._pending_calls.pop(message["id"])
        if "error" in message:
            error_class = getattr(errors, message["error"])
            call.future.set_exception(error_class(message["message"]))
        elif call.convert_result:
            call.future.set_result(call.convert_result(message["value"]))
        else:
            call.future.set_result(message["value"])

    def _run_handler(self, handler: Callable[..., Json], call_id: int, arguments: dict[str, Json]) -> None:
        try:
            try:
                value = handler(**arguments)
            finally:
                del self._handler_threads[call_id]
            self.send(answers=call_id, value=value)
        except BaseException as error:
            self.send(answers=call_id, error=describe_error(error))
