"""The API through which an agent makes recorded calls. In async code, await each call; in sync code, it blocks."""

import base64
import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from runsite.sdk.endpoint import chat_completions
from runsite.sdk.errors import AgentError
from runsite.sdk.message import Message
from runsite.sdk.pipe import Pipe
from runsite.sdk.protocol import Json, ModelReply, SessionInput, ToolCall
from runsite.sdk.redaction import Redactor
from runsite.sdk.streaming import TextStream
from runsite.sdk.tools import Function, describe_tool, get_function_name
from runsite.sdk.turn import Turn

Prompt = str | Message | Sequence[Json]
UPLOAD_CHUNK_BYTES = 3 * 2**20
MAX_STATE_BYTES = 1_000_000
WAITING_TOOLS = ("ask_person", "wait_for_event", "sleep")
MODEL_SETTINGS = (*chat_completions.PASSTHROUGH_SETTINGS, "max_tokens", "stop", "response_format")

is_in_tool: ContextVar[bool] = ContextVar("is_in_tool", default=False)
_current_stage: ContextVar[str] = ContextVar("current_stage", default="")


class Answer(str):
    """A model's text.

    `tool_calls` has each call's `id`, `name` and `arguments`. `message` is the reply as an OpenAI chat message, for
    use in a later prompt.
    """

    tool_calls: list[ToolCall]
    message: dict[str, Json]

    @classmethod
    def from_reply(cls, reply: ModelReply) -> "Answer":
        answer = cls(reply["text"])
        answer.tool_calls = reply["calls"]
        answer.message = chat_completions.build_assistant_message(reply)
        return answer


class Session:
    """The second argument of an agent's function: the conversation, and methods whose calls are recorded."""

    def __init__(self, pipe: Pipe, session_input: SessionInput, redactor: Redactor) -> None:
        self.id = session_input["id"]
        self.run_id = session_input["run_id"]
        self.user = session_input["user"]
        self.instructions = session_input["instructions"]
        self.history = session_input["history"]
        self.state = session_input["state"]
        self._turn = Turn(pipe, session_input["turn"])
        self._turn.get_state = lambda: self.state
        self._redactor = redactor
        self._stage_counters: dict[str, Iterator[int]] = {}
        self._upload_ids = itertools.count()

    def call(self, tool: str | Function, /, **arguments: Json) -> Any:
        """Run one of the agent's tools by name, or a function of your own. Raises ToolFailed or Denied."""
        if tool == "artifact_write" and isinstance(arguments.get("content"), bytes | bytearray | memoryview):
            return self._write_file("artifact_write", arguments.get("name"), bytes(arguments["content"]))
        if isinstance(tool, str):
            return self._call_tool(tool, arguments)
        name = get_function_name(tool)
        return self._call_tool(name, arguments, tool, describe_tool(name, tool))

    def _call_tool(
        self,
        name: str,
        arguments: dict[str, Json],
        function: Function | None = None,
        description: dict[str, Json] | None = None,
        **fields: Json,
    ) -> Any:
        needs_approval = description and description.get("confirm")
        if is_in_tool.get() and (name in WAITING_TOOLS or needs_approval):
            raise AgentError("A tool cannot wait for people or events. Give it confirm=True, or ask before calling it.")
        future = self._turn.call_tool(_current_stage.get(), name, arguments, function, description, **fields)
        return self._turn.wait_or_wrap(future, name)

    def _write_file(self, tool_name: str, file_name: Json, content: bytes) -> Any:
        key = f"file-{next(self._upload_ids)}"
        self._upload(key, self._redactor.redact_file(content, f"The file {file_name}"))
        return self._call_tool(tool_name, {"name": file_name}, upload=key)

    def _upload(self, key: str, content: bytes) -> None:
        for start in range(0, len(content) or 1, UPLOAD_CHUNK_BYTES):  # An empty file is one empty chunk.
            data = base64.b64encode(content[start : start + UPLOAD_CHUNK_BYTES]).decode()
            self._turn.notify("chunk", "", key=key, data=data)

    def approve(self, action: str, /, **details: Json) -> Any:
        """Wait for a user to approve `action`. Returns `details`, which they may edit. Raises Denied."""
        return self._request_approval(action, details)

    def _request_approval(self, action: str, details: dict[str, Json], *, editable: bool = True) -> Any:
        parameters = {"type": "object"} if editable else {"const": details}
        description = {"parameters": parameters, "confirm": True, "read_only": True, "emoji": "✋"}
        return self._call_tool(action, details, lambda **approved: approved, description, approval=True)

    def ask(self, question: str) -> Any:
        """Return a user's answer to `question`, or None after the timeout."""
        return self.call("ask_person", question=question)

    def wait_for(self, event: str, timeout: float | None = None) -> Any:
        """Park the run until `runsite emit` sends `event`, and return its payload.

        Raises ToolFailed after `timeout` seconds.
        """
        if timeout is None:
            return self.call("wait_for_event", name=event)
        return self.call("wait_for_event", name=event, seconds=timeout)

    def sleep(self, seconds: float) -> Any:
        """Park the run for `seconds`."""
        return self.call("sleep", seconds=seconds)

    def model(self, prompt: Prompt, *, model: str | None = None, tools: Sequence[Any] = (), **settings: Json) -> Any:
        """Call a model and return its `Answer`. Raises ModelFailed.

        `prompt` is text, a `Message`, or OpenAI chat messages. `tools` has the names or functions that the model may
        call. `settings` are those of OpenAI's API, and `instructions`, which replaces the agent's instructions.
        """
        request = self._build_model_request(prompt, model, settings)
        request["offered"] = [tool for tool in tools if isinstance(tool, str)]
        request["tools"] = [describe_tool(get_function_name(tool), tool) for tool in tools if not isinstance(tool, str)]
        future = self._turn.call("model", _current_stage.get(), Answer.from_reply, **request)
        return self._turn.wait_or_wrap(future, "model")

    def stream(self, prompt: Prompt, *, model: str | None = None, **settings: Json) -> TextStream:
        """Like `model`, but return the text in chunks as it arrives."""
        request = self._build_model_request(prompt, model, settings)
        stage = _current_stage.get()
        return TextStream(lambda on_text: self._turn.call("model", stage, on_text=on_text, stream=True, **request))

    def _build_model_request(self, prompt: Prompt, model: str | None, settings: dict[str, Json]) -> dict[str, Json]:
        if isinstance(prompt, str | Message):
            prompt = [{"role": "user", "content": getattr(prompt, "content", prompt)}]
        instructions = settings.pop("instructions", self.instructions)
        unknown_settings = settings.keys() - MODEL_SETTINGS
        if unknown_settings:
            raise AgentError(
                f"A model call has no setting {min(unknown_settings)}. "
                f"Choose from instructions, {', '.join(MODEL_SETTINGS)}."
            )
        messages = [{"role": "system", "content": instructions}, *prompt]
        return chat_completions.parse_request({"model": model, "messages": messages, **settings})

    def log(self, *words: object) -> None:
        """Add a line to the run's log."""
        self._turn.notify("log", _current_stage.get(), text=" ".join(map(str, words)))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Group the calls inside the `with` block into a stage called `name`."""
        path = self._open_stage(name, _current_stage.get())
        token = _current_stage.set(path)
        failed = True
        try:
            yield
            failed = False
        finally:
            _current_stage.reset(token)
            self._close_stage(path, failed)

    def _open_stage(self, name: str, parent_path: str) -> str:
        """Return the new stage's path. Stages outside the main flow have no fixed order, so they count separately."""
        separator = "#" if self._turn.in_main_flow else "~"
        prefix = f"{parent_path}/{name.replace('/', '%2F')}{separator}"
        number = next(self._stage_counters.setdefault(prefix, itertools.count(1)))
        path = f"{prefix}{number}"
        self._turn.open_stages[path] = parent_path
        self._turn.notify("open", parent_path, path=path, name=name, state=self._snapshot_state())
        return path

    def _close_stage(self, path: str, failed: bool) -> None:
        del self._turn.open_stages[path]
        self._turn.notify("close", path, failed=failed, state=self._snapshot_state())

    def _snapshot_state(self) -> dict[str, Json]:
        """Copy the state. Reject non-JSON values, which would otherwise silently change type in the next turn."""
        try:
            text = json.dumps(dict(self.state), allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise AgentError(f"session.state must be a dict of JSON values. {error}") from None
        if len(text) > MAX_STATE_BYTES:
            raise AgentError(f"session.state is larger than {MAX_STATE_BYTES // 10**6} MB.")
        return json.loads(text)

    def remember(self, key: str, text: str) -> Any:
        """Store a memory about this user for all their chats with this agent. They can view and delete it."""
        return self.call("remember", key=key, text=text)

    def recall(self) -> Any:
        """Return all memories about this user, by key."""
        return self.call("recall")

    def forget(self, key: str) -> Any:
        """Delete the memory with `key`."""
        return self.call("forget", key=key)

    def report_usage(self, model: str, input_tokens: int, output_tokens: int) -> None:
        """Record the usage of a model call that did not go through Runsite."""
        self._turn.notify("usage", _current_stage.get(), model=model, input=input_tokens, output=output_tokens)
