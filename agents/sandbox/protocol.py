"""The schemas of the messages that a host sends to its worker. Field names are the keys that the SDK writes."""

from typing import Annotated, Literal

from pydantic import Base64Bytes, BaseModel, Field, TypeAdapter

from agents.tools.external import ToolDescription
from runsite.lib.json_values import Json

Name = Annotated[str, Field(min_length=1, max_length=200)]
StagePath = Annotated[str, Field(max_length=600)]
TokenCount = Annotated[int, Field(ge=0, lt=10**8)]


class HostRequest(BaseModel):
    turn: int
    stage: StagePath
    id: int = 0
    unplaced: bool = False  # It does not come from the code's main flow, so its position is not deterministic.


class TextRequest(HostRequest):
    """Streamed text. With `draft`, it is shown while it streams and is not part of the answer."""

    call: Literal["text"]
    text: str
    draft: str | None = None


class LogRequest(HostRequest):
    call: Literal["log"]
    text: str


class OpenStageRequest(HostRequest):
    call: Literal["open"]
    path: Annotated[StagePath, Field(pattern="^/")]
    name: Name
    state: dict[str, Json]


class CloseStageRequest(HostRequest):
    call: Literal["close"]
    failed: bool
    state: dict[str, Json]


class UsageRequest(HostRequest):
    call: Literal["usage"]
    model: Name
    input: TokenCount
    output: TokenCount


class ToolCallRequest(HostRequest):
    call: Literal["tool"]
    name: Name
    arguments: dict[str, Json]
    function: ToolDescription | None = None
    upload: str = ""
    approval: bool = False  # The call only requests approval, and the code performs the action itself.


class InputRequest(HostRequest):
    call: Literal["input"]
    port: str


class ChunkRequest(HostRequest):
    call: Literal["chunk"]
    key: Annotated[str, Field(pattern=r"^(file-\d{1,9}|data/[0-9a-f]{20}\.[a-z.-]{1,30})$")]
    data: Base64Bytes


class Preview(BaseModel):
    text: Annotated[str, Field(max_length=1000)] = ""
    rows: Annotated[
        list[Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=20)]], Field(max_length=11)
    ] = []


class NodeReturnValue(BaseModel):
    """What a workflow node's function returned."""

    outputs: Annotated[dict[Name, Json], Field(max_length=200)]
    previews: dict[str, Preview | None]
    not_finite: list[Name]
    opened: list[str]


class CallPayload(BaseModel):
    id: str
    name: Name
    arguments: dict[str, Json] | str


class MessagePayload(BaseModel):
    role: Literal["user", "assistant", "tool"]
    text: str
    files: list[str]
    calls: list[CallPayload]
    answers: str  # For the role `tool`, the id of the call.


class ToolSchemaPayload(BaseModel):
    name: Name
    description: str
    parameters: dict[str, Json]


class ModelSettings(BaseModel, extra="forbid"):
    """An allowlist: none of these settings can change the request's URL, headers or price."""

    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    parallel_tool_calls: bool | None = None
    stop_sequences: list[str] | None = None
    tool_choice: Literal["none", "auto", "required"] | list[Name] | None = None
    shape: dict[str, Json] | None = Field(None, alias="schema")


class ModelCallRequest(HostRequest):
    call: Literal["model"]
    model: str | None
    instructions: str
    messages: list[MessagePayload]
    tools: list[ToolSchemaPayload]
    offered: list[str] = []
    max_tokens: Annotated[int, Field(ge=1)] | None
    settings: ModelSettings
    stream: bool = False
    by_endpoint: bool = False


HostMessage = (
    TextRequest
    | LogRequest
    | OpenStageRequest
    | CloseStageRequest
    | UsageRequest
    | ToolCallRequest
    | ModelCallRequest
    | InputRequest
    | ChunkRequest
)
parse_host_message = TypeAdapter[HostMessage](Annotated[HostMessage, Field(discriminator="call")]).validate_python
