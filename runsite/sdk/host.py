"""A host: the process in which users' code runs. It loads that code, and then serves the worker's calls."""

import asyncio
import concurrent.futures
import ctypes
import inspect
import json
import os
import pkgutil
import resource
import signal
import site
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

from runsite.sdk import serving, tunnel
from runsite.sdk.endpoint.http_server import start_endpoint
from runsite.sdk.errors import AgentError
from runsite.sdk.message import Attachment, Message
from runsite.sdk.node import Node, track_opened_files
from runsite.sdk.pipe import Pipe
from runsite.sdk.protocol import Json, NodeInput, SessionInput
from runsite.sdk.redaction import Redactor
from runsite.sdk.session import Session, is_in_tool
from runsite.sdk.tools import Function, collect_functions, convert_arguments, describe_tool
from runsite.sdk.turn import Turn
from runsite.sdk.values.packing import unpack_value

PR_SET_PDEATHSIG = 1
CANCEL_POLL_INTERVAL_SECONDS = 0.05


class Host:
    """Serves the worker's calls. The parameter names of each handler are the JSON keys of its call."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._loop = asyncio.new_event_loop()  # Shared by all turns, so that users' async clients stay usable.
        self._objects_by_role: dict[str, Any] = {}
        self._toolbox: dict[str, Function] = {}

    def run(self) -> None:
        threading.Thread(target=self._serve_pipe, daemon=True).start()
        self._loop.run_forever()

    def _serve_pipe(self) -> None:
        handlers: dict[str, Callable[..., Json]] = {
            "load": self.load_code,
            "chat": self.run_chat_turn,
            "node": self.run_node,
            "present": self.present_value,
            "function": self.call_tool_function,
            "model": self.call_model_function,
            "evaluate": self.call_evaluator,
            "cell": self.run_cell,
        }
        try:
            self._pipe.serve(handlers)
        finally:
            os.killpg(0, signal.SIGKILL)

    def load_code(
        self,
        folder: str,
        packages: str | None,
        limits: dict[str, int],
        proxy: str | None,
        names: dict[str, str],
        secrets: dict[str, str],
    ) -> dict[str, Json]:
        """Import users' code from `folder`, and describe its tools.

        `packages` is a site-packages directory, `limits` are resource limits by name, `proxy` is the socket of the
        worker's proxy, and `names` maps each role, such as `entry`, to a `module:attribute`.
        """
        os.environ.update(secrets)
        self._redactor = Redactor(secrets.values())
        for name, limit in limits.items():
            resource.setrlimit(getattr(resource, name), (limit, limit))
        if proxy:
            tunnel.start_tunnel(proxy)
        start_endpoint()
        os.chdir(folder)
        sys.path.insert(0, folder)
        if packages:
            site.addsitedir(packages)
        self._objects_by_role = {role: _import_object(name) for role, name in names.items()}
        for role, value in self._objects_by_role.items():
            if role != "toolbox" and not callable(value):
                raise AgentError(f"{names[role]} is not a function. A framework's agent needs its wrapper.")
        self._toolbox = collect_functions(self._objects_by_role.get("toolbox", []))
        evaluator = self._objects_by_role.get("evaluator")
        return {
            "tools": [describe_tool(name, function) for name, function in self._toolbox.items()],
            "evaluator": None if evaluator is None else describe_tool("evaluate", evaluator),
            "replays": getattr(self._objects_by_role.get("entry"), "replays", True),
        }

    def run_chat_turn(self, text: str, attachments: list[Json], **session_input: Json) -> dict[str, Json]:
        message = Message(text, tuple(Attachment(**{**file, "path": Path(file["path"])}) for file in attachments))
        session = Session(self._pipe, cast(SessionInput, session_input), self._redactor)
        turn = session._turn
        Turn.current = turn

        def send_text(chunk: object) -> None:
            if not isinstance(chunk, str):
                raise AgentError(f"An agent returns a string or yields strings, and this gave {type(chunk).__name__}.")
            turn.notify("text", "", text=chunk)

        try:
            result = self._resolve_awaitable(self._objects_by_role["entry"](message, session), turn)
            self._stream_result(result, send_text)
        finally:
            Turn.current = None
        return {"state": session._snapshot_state()}

    def run_node(self, entry: str, **node_input: Json) -> dict[str, Json]:
        opened_files = track_opened_files()
        function = _import_object(entry)
        node = Node(self._pipe, cast(NodeInput, node_input), self._redactor)
        Turn.current = node._turn
        try:
            outputs = self._resolve_awaitable(function(node), node._turn)
            return {**node._pack_outputs(outputs), "opened": sorted(opened_files)}
        finally:
            Turn.current = None

    def present_value(self, entry: str, value: Json, folder: str) -> str:
        """Return the text that the function `entry` makes of the packed `value`, whose datasets are in `folder`."""
        function = _import_object(entry)
        text = self._resolve_awaitable(function(unpack_value(value, Path(folder))))
        if not isinstance(text, str):
            raise AgentError(f"{entry} must return text, and gave {type(text).__name__}.")
        return text

    def call_tool_function(self, key: str, arguments: dict[str, Json]) -> dict[str, Json]:
        """Also return the function's changes to the session's state, because it does not run on replay."""
        turn = self._get_tool_turn()
        function = {**self._toolbox, **turn.callbacks}[key]
        state_before = _serialize_items(turn.get_state())
        value = self._invoke_tool(function, arguments)
        state_after = _serialize_items(turn.get_state())
        if state_before == state_after:
            return {"value": value, "state": None}
        change_id = os.urandom(8).hex()
        turn.applied_state_change_ids.add(change_id)
        changed = {name: json.loads(text) for name, text in state_after.items() if state_before.get(name) != text}
        removed = list(state_before.keys() - state_after.keys())
        return {"value": value, "state": {"id": change_id, "set": changed, "removed": removed}}

    def call_evaluator(self, inputs: dict[str, Json]) -> Json:
        self._get_tool_turn()  # So that the evaluator can call the endpoint.
        outputs = self._invoke_tool(self._objects_by_role["evaluator"], inputs)
        if not isinstance(outputs, dict):
            return outputs
        return {name: _convert_to_json_number(value) for name, value in outputs.items()}

    def call_model_function(self, messages: list[Json], tools: list[Json]) -> Any:
        return self._resolve_awaitable(self._objects_by_role["model_function"](messages, tools))

    def run_cell(self, source: str, tables: str) -> list[Json]:
        """Execute a notebook cell, with the directory `tables` as its working directory."""
        from runsite.sdk.notebook_kernel import get_kernel  # Other hosts start faster without it.

        return get_kernel(tables).run_cell(source, self._resolve_awaitable)

    def _resolve_awaitable(self, result: Any, turn: Turn | None = None) -> Any:
        """Return `result`, or run it on the event loop if it is awaitable. With `turn`, it is that turn's main flow."""
        if not inspect.isawaitable(result):
            return result
        future = asyncio.run_coroutine_threadsafe(_await_user_code(result, turn), self._loop)
        try:
            # Poll, because a thread cannot be cancelled while it blocks.
            while not concurrent.futures.wait([future], CANCEL_POLL_INTERVAL_SECONDS).done:
                pass
            return future.result()
        finally:
            future.cancel()

    def _stream_result(self, result: Any, send_text: Callable[[object], None]) -> None:
        """Send `result`, or each of its items if it is an iterator. A generator's return value is sent last."""

        async def send_async_items() -> None:
            async for chunk in result:
                send_text(chunk)

        if isinstance(result, str) or not (hasattr(result, "__aiter__") or isinstance(result, Iterator)):
            send_text(result)
        elif isinstance(result, AsyncIterator) or not hasattr(result, "__iter__"):
            self._resolve_awaitable(send_async_items(), Turn.current)
        else:
            try:
                while True:
                    send_text(next(result))
            except StopIteration as stop:
                send_text(stop.value or "")

    def _get_tool_turn(self) -> Turn:
        if "entry" not in self._objects_by_role and Turn.current is None:
            Turn.current = Turn(self._pipe, 0)  # The host of a built-in loop has no turn of its own.
            Turn.current.main_flow.clear()
        return Turn.current or Turn(self._pipe, 0)

    def _invoke_tool(self, function: Function, arguments: dict[str, Json]) -> Any:
        try:
            arguments = convert_arguments(function, arguments)
        except (ValueError, ArithmeticError) as error:
            raise AgentError(f"Invalid arguments. {error}") from None
        is_in_tool.set(True)
        return self._resolve_awaitable(function(**arguments))


async def _await_user_code(awaitable: Awaitable[Any], turn: Turn | None) -> Any:
    if turn:
        turn.main_flow.add(asyncio.current_task())
    try:
        value = await awaitable
    except SystemExit as error:  # It would stop the event loop.
        raise AgentError(f"The code called exit({error.code!r}).") from error
    if turn:
        for call, name in turn.pending_awaitables.items():
            if not call.done():
                raise AgentError(f"The code returned without waiting for {name}. In async code, await each call.")
    return value


def _convert_to_json_number(value: Any) -> Any:
    """Convert to float the numbers that would otherwise be stored as text."""
    is_large_integer = isinstance(value, int) and 63 < value.bit_length() < 1024
    return float(value) if is_large_integer or isinstance(value, Decimal | Fraction) else value


def _serialize_items(state: dict[str, Json]) -> dict[str, str]:
    return {name: json.dumps(value, default=str) for name, value in dict(state).items()}


def _import_object(name: str) -> Any:
    module_name, _, attribute = name.partition(":")
    try:
        module = pkgutil.resolve_name(f"{module_name}:")
    except ModuleNotFoundError as error:
        raise AgentError(f"Cannot import {module_name}: its environment has no module {error.name}.") from error
    if not hasattr(module, attribute.partition(".")[0]):
        raise AgentError(f"Module {module_name} has no {attribute}. It must be defined when the module is imported.")
    return pkgutil.resolve_name(name)


def main() -> None:
    if sys.platform == "linux":  # Code that is blocked in a C call would never notice that the pipe has closed.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    serving.is_in_host = True
    Host(Pipe()).run()
