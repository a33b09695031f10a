"""The host's side of one turn: its calls to the worker, and the state that they share."""

import asyncio
import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, ClassVar

from runsite.sdk.pipe import Pipe
from runsite.sdk.protocol import Json
from runsite.sdk.tools import Function


class Turn:
    """One execution of an agent's or a node's function. A `stage` argument is a path, and "" is the root stage."""

    current: ClassVar["Turn | None"] = None

    def __init__(self, pipe: Pipe, number: int) -> None:
        self._pipe = pipe
        self._number = number
        self._callback_ids = itertools.count()
        self.callbacks: dict[str, Function] = {}  # The functions that the worker may call back, by key.
        self.open_stages: dict[str, str] = {}  # The parent of each open stage, by path.
        self.main_flow: set[object] = {threading.current_thread()}  # The thread and tasks that run the entry function.
        self.pending_awaitables: dict[asyncio.Future[Any], str] = {}  # Each with the name of its call.
        self.get_state: Callable[[], dict[str, Json]] = dict
        self.applied_state_change_ids: set[str] = set()
        self.endpoint_usage = [0, 0]  # Input and output tokens of the requests that the HTTP endpoint served.

    @property
    def in_main_flow(self) -> bool:
        try:
            return asyncio.current_task() in self.main_flow
        except RuntimeError:  # No event loop is running.
            return threading.current_thread() in self.main_flow

    @property
    def innermost_stage(self) -> str:
        """The stage of a request that names none: the innermost open stage, or the common ancestor of several."""
        parents = dict(self.open_stages)  # A copy, because other threads open and close stages.
        leaves = parents.keys() - parents.values()
        return os.path.commonpath(list(leaves) or [""]).rstrip("/")

    def wait_or_wrap(self, future: Future[Any], call_name: str) -> Any:
        """Return the result. Inside an event loop, where blocking would stall other tasks, return an awaitable."""
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None
        if loop is None:  # Outside the `except` block, so that the call's exception has no irrelevant context.
            return future.result()
        awaitable = asyncio.wrap_future(future, loop=loop)
        self.pending_awaitables[awaitable] = call_name
        awaitable.add_done_callback(self.pending_awaitables.pop)
        return awaitable

    def notify(self, method: str, stage: str, **fields: Json) -> None:
        """Send a message that has no response."""
        self._pipe.send(call=method, turn=self._number, stage=stage, **fields)

    def call(
        self,
        method: str,
        stage: str,
        convert_result: Callable[[Json], Any] | None = None,
        on_text: Callable[[str], object] | None = None,
        **fields: Json,
    ) -> Future[Any]:
        message = {"call": method, "turn": self._number, "stage": stage, "unplaced": not self.in_main_flow, **fields}
        return self._pipe.call(message, convert_result, on_text)

    def call_tool(
        self,
        stage: str,
        name: str,
        arguments: Json,
        function: Function | None = None,
        description: dict[str, Json] | None = None,
        **fields: Json,
    ) -> Future[Any]:
        """Call the agent's tool `name`, or else `function`, whose schema and flags are in `description`.

        The worker calls `function` back once the call is approved and its intent is committed.
        """
        key = f"#{next(self._callback_ids)}"
        if function:
            self.callbacks[key] = function
            fields["function"] = {**(description or {}), "name": name, "key": key}
        future = self.call("tool", stage, self._apply_tool_response, name=name, arguments=arguments, **fields)
        future.add_done_callback(lambda _: self.callbacks.pop(key, None))
        return future

    def _apply_tool_response(self, response: dict[str, Json]) -> Json:
        """Return the call's result. A replayed tool did not run, so apply its recorded changes to the state."""
        change = response["state"]
        if change and change["id"] not in self.applied_state_change_ids:
            state = self.get_state()
            for key in change["removed"]:
                state.pop(key, None)
            state.update(change["set"])
        return response["result"]
