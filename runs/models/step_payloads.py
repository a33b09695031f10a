"""The shapes of `Step.input` and `Step.output`. The keys are stored, so they cannot be renamed without a migration.

| Kind of step | `input` | `output` |
|---|---|---|
| Model or synthesis | `ModelStepInput` | `ModelReply.to_json()`, or `ModelStepError` |
| Tool | the call's arguments | `ToolStepOutput` |
"""

from typing import Any, Literal, TypedDict

# A tool result with more characters is stored as a file, and its step has only an excerpt.
MAX_INLINE_RESULT_LENGTH = 12_000


class StopCause(TypedDict):
    status: Literal["stopped", "halted"]
    reason: str


class ModelStepInput(TypedDict, total=False):
    """A model request, stored as its difference from an earlier request so that storage is linear."""

    extends: int  # The number of the step whose request this one continues.
    messages: list[dict[str, Any]]  # The messages added since then, as `serialize_messages` returns them.
    shortened: int  # How many times the transcript has been shortened. Only without `extends`.
    setup: dict[str, Any]  # The endpoint, request options and prices. Only when they change.
    notes: list[int]  # The ids of the notes that were added to the transcript for this request.
    cause: StopCause  # Why a synthesis was requested.
    # Requests from user code.
    digest: str  # Of the instructions, messages and tools. Replay matches requests by it.
    alone: bool  # It came through the HTTP endpoint while no other request was in flight.
    endpoint: bool  # It came through the HTTP endpoint while another request was in flight.
    reported: bool  # The code sent the request itself, and only reported its usage.


class ModelStepError(TypedDict, total=False):
    """The output of a model request that failed or was cancelled."""

    error: str
    traceback: str
    gave_up: str  # Only on the last retry: the error that the requester received.
    text: str  # What had been streamed when the request was cancelled.


class ToolStepOutput(TypedDict, total=False):
    """Has either `result` or `error`."""

    result: Any
    artifact: str  # The name of the file with the whole result, if `result` is an excerpt.
    is_text: bool  # Whether that file holds plain text instead of JSON.
    state: Any  # The call's changes to `session.state`.
    images: list[dict[str, Any]]  # The fields of a `RunFile`, for each image that the tool returned.
    error: str
    traceback: str
    edited_arguments: Any  # The arguments that the call ran with, if a reviewer edited them.
    asked_with: Any  # The arguments before that edit.
