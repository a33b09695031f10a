"""The payloads that cross the pipe between a host and its worker."""

from typing import Any, TypedDict

Json = Any  # A JSON value whose shape users' code or a third party decides.


class ToolCall(TypedDict):
    id: str
    name: str
    arguments: Json


class ModelReply(TypedDict):
    text: str
    calls: list[ToolCall]
    usage: list[int]  # Input tokens and output tokens.
    cut_short: bool


class SessionInput(TypedDict):
    id: str
    run_id: int
    turn: int
    user: str
    instructions: str
    history: list[dict[str, str]]
    state: dict[str, Json]


class NodeInput(SessionInput):
    name: str
    params: dict[str, Json]
    found: list[str]  # The input ports that have a value.
    folder: str  # The directory of the dataset files.


class ErrorReport(TypedDict):
    type: str
    message: str | None  # Set only for an `AgentError`, whose message chat users may see.
    text: str
    traceback: str
