"""The `Tool` class, the interfaces that a tool call uses, and the registry of built-in tools."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from agents.tools.capabilities import Capabilities, get_capabilities, register_capabilities
from agents.tools.schemas import JsonSchema, create_validator
from runsite.lib.formatting import truncate_line
from runsite.lib.json_values import Json, as_text, offload_if_large

DEFAULT_EMOJI = "🛠️"
DEFAULT_TIMEOUT_SECONDS = 60
MAX_REPORTED_ERRORS = 10
FIXED_ARGUMENTS_MESSAGE = "They cannot be edited, because the agent's framework has made this call"

TOOLS: dict[str, Tool] = {}

type ToolFunction = Callable[..., Awaitable[object]]


class ToolError(Exception):
    """A failure whose message is returned to the model.

    `trace` is visible only in the full steps. `summary` replaces the message on the call's card.
    """

    def __init__(self, message: str, trace: str = "", summary: str = "") -> None:
        super().__init__(message)
        self.trace = trace
        self.summary = summary


class EncodedJson(str):
    """A large result that is already JSON text, so that the event loop neither parses nor traverses it."""


@dataclass(frozen=True)
class RunFile:
    name: str
    media_type: str
    size: int
    digest: str


@dataclass(frozen=True)
class ToolOutput:
    """A result together with the `summary` that its card shows."""

    value: object
    summary: str | None = None
    state: Json = None  # The call's changes to its session's state, which replay must apply again.
    images: tuple[RunFile, ...] = ()  # Files from `Workspace.write` to show to a model that accepts images.


class Collaboration(Protocol):
    """A call's access to users and to other agents. Every method is idempotent for one call."""

    async def ask_person(self, question: str) -> tuple[str, str] | None:
        """Return the name of the user who answered and the answer, or None after the timeout."""

    async def delegate(self, agent: str, task: str, wait: bool) -> str: ...

    async def send_message(self, to: str, text: str) -> None: ...

    async def check_in(self) -> bool:
        """Wait for a message or a report. Return False if none can arrive."""

    async def wait_for(self, event: str | None, seconds: float) -> Json:
        """Wait up to `seconds` for `event` and return its payload. If `event` is None, sleep for `seconds`."""

    async def remember(self, key: str, text: str | None) -> None:
        """Store `text` as a memory about the run's owner, or delete the memory if `text` is None."""

    async def recall(self) -> dict[str, str]: ...


class Workspace(Protocol):
    """A call's access to its run."""

    @property
    def idempotency_key(self) -> str:
        """A key that is equal for every retry of this call, and different for every other call."""

    @property
    def collaboration(self) -> Collaboration: ...

    @property
    def files(self) -> dict[str, RunFile]: ...

    async def get_path(self, name: str) -> Path:
        """Return a copy of the file on disk, in a directory that is deleted when the run leaves this worker."""

    async def write(self, name: str, content: bytes) -> RunFile:
        """Add a file to the run. It is committed together with the call's result."""


class _UntitledSchemaGenerator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@lru_cache(maxsize=1024)
def _generate_schema(parameters: type[BaseModel]) -> JsonSchema:
    schema = parameters.model_json_schema(schema_generator=_UntitledSchemaGenerator)
    del schema["title"]
    return schema


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: type[BaseModel] | JsonSchema  # A JSON Schema if the tool is not built in.
    function: ToolFunction
    takes_workspace: bool = False
    emoji: str = DEFAULT_EMOJI
    read_only: bool = False
    repeatable: bool = False  # A call that a crash interrupted may run again.
    summary_argument: str | None = None  # The argument that represents a call on its card.
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    is_available: Callable[[], bool] = field(default=lambda: True)  # False while the server lacks a required service.
    waits: bool = False  # It only waits for users or agents: it has no timeout, and its run may park during a call.
    confirm: bool = False  # Every call needs approval.
    is_internal: bool = False  # It only updates the run's own record, so a project's tool rules do not apply.
    group: str = ""  # A name under which a config lists it together with other tools.
    offered_parameters: JsonSchema | None = None  # Sent to models in place of `parameters`, which still validates.
    workspace_keyword: str = "workspace"
    sdk_function: ToolFunction | None = None  # Replaces `function` if the caller is users' code and not a model.

    @property
    def capabilities(self) -> Capabilities:
        return get_capabilities(self.name)

    @cached_property
    def schema(self) -> dict[str, Json]:
        """The definition that models are sent."""
        parameters = self.parameters if isinstance(self.parameters, dict) else _generate_schema(self.parameters)
        return {"name": self.name, "description": self.description, "parameters": self.offered_parameters or parameters}

    def validate(self, arguments: dict[str, Json] | str) -> dict[str, Any]:
        """Return the keyword arguments for `function`, or raise ToolError."""
        if isinstance(arguments, str):
            raise ToolError("The arguments were cut off or are not a JSON object. Send the call again.")
        if isinstance(self.parameters, dict):
            return validate_against_schema(arguments, self.parameters)
        try:
            return vars(self.parameters.model_validate(arguments))
        except ValidationError as error:
            raise _create_arguments_error((item["loc"], item["msg"]) for item in error.errors()) from None

    async def call(self, arguments: dict[str, Json] | str, workspace: Workspace) -> object:
        validated_arguments = await offload_if_large(self.validate, arguments)
        workspace_argument = {self.workspace_keyword: workspace} if self.takes_workspace else {}
        return await self.function(**validated_arguments, **workspace_argument)


def _create_arguments_error(errors: Iterable[tuple[Iterable[object], str]]) -> ToolError:
    """`errors` has the path and the message of each invalid value."""
    descriptions = []
    for path, message in islice(errors, MAX_REPORTED_ERRORS):
        dotted_path = ".".join(map(str, path))
        descriptions.append(": ".join(filter(None, [dotted_path, truncate_line(message)])))
    return ToolError(f"Invalid arguments. {'; '.join(descriptions)}.")


def validate_against_schema(arguments: dict[str, Json], schema: JsonSchema) -> dict[str, Json]:
    """Return `arguments`, or raise ToolError if they do not match the untrusted `schema`."""
    try:
        errors = list(islice(create_validator(schema).iter_errors(arguments), MAX_REPORTED_ERRORS))
    except Exception as error:
        raise ToolError(f"The tool's schema cannot be used: {truncate_line(str(error))}") from None
    if errors:
        is_fixed = "const" in schema
        raise _create_arguments_error(
            (error.path, FIXED_ARGUMENTS_MESSAGE if is_fixed else error.message) for error in errors
        )
    return arguments


def tool[F: ToolFunction](
    emoji: str = DEFAULT_EMOJI,
    *,
    read_only: bool = False,
    repeatable: bool = False,
    waits: bool = False,
    capabilities: Capabilities | None = None,
    summary_argument: str | None = None,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    is_available: Callable[[], bool] = lambda: True,
    sdk_function: ToolFunction | None = None,
    registry: dict[str, Tool] = TOOLS,
) -> Callable[[F], F]:
    """Register an async function in `registry`. The other parameters are the fields of `Tool`.

    Models are sent the function's name, its type hints as the schema and its docstring as the description. A parameter
    named `workspace` receives the call's `Workspace`.
    """

    def register(function: F) -> F:
        name = function.__name__
        registry[name] = Tool(
            name=name,
            description=" ".join((function.__doc__ or "").split()),
            parameters=_create_parameters_model(function),
            function=function,
            takes_workspace="workspace" in inspect.signature(function).parameters,
            emoji=emoji,
            read_only=read_only,
            repeatable=repeatable or read_only or waits,
            waits=waits,
            summary_argument=summary_argument,
            timeout_seconds=timeout_seconds,
            is_available=is_available,
            sdk_function=sdk_function,
        )
        if capabilities:
            register_capabilities(name, capabilities)
        return function

    return register


def _create_parameters_model(function: ToolFunction) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "workspace"
    }
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return create_model(function.__name__, __config__=config, **fields)


def get_tool_emoji(name: str) -> str:
    return TOOLS[name].emoji if name in TOOLS else DEFAULT_EMOJI


def format_arguments(name: str, arguments: Json) -> str:
    """Return the one-line summary of a call to the tool `name`."""
    if not isinstance(arguments, dict):
        return truncate_line(as_text(arguments))
    if name in TOOLS and TOOLS[name].summary_argument in arguments:
        return truncate_line(as_text(arguments[TOOLS[name].summary_argument]))
    return truncate_line(", ".join(f"{key}: {truncate_line(as_text(value), 80)}" for key, value in arguments.items()))
