"""The declaration of a tool that is not built in: a function in users' code, or a tool of an MCP server."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import BaseModel, Field

from agents.tools.registry import DEFAULT_EMOJI, DEFAULT_TIMEOUT_SECONDS, Tool, ToolFunction
from runsite.lib.json_values import Json


class ToolDescription(BaseModel):
    """The field names are keys that the SDK sends and that `McpServer.tools` stores."""

    name: Annotated[str, Field(min_length=1, max_length=200)]
    key: str = ""  # Its identifier in the host or the MCP server, if that differs from `name`.
    description: str = ""
    parameters: dict[str, Json]
    confirm: bool = False
    repeatable: bool = False
    read_only: bool = False
    emoji: Annotated[str, Field(max_length=16)] | None = None
    seconds: Annotated[float, Field(gt=0, le=86400)] = DEFAULT_TIMEOUT_SECONDS
    group: str = ""

    def build_remote_tool(self, call: Callable[[str, Json], Awaitable[object]]) -> Tool:
        """Return a tool that passes its key and its arguments to `call`."""

        async def call_by_key(**arguments: Json) -> object:
            return await call(self.key or self.name, arguments)

        return self.build_tool(call_by_key)

    def build_tool(self, function: ToolFunction) -> Tool:
        return Tool(
            **self.model_dump(include={"name", "description", "parameters", "confirm", "read_only", "group"}),
            function=function,
            emoji=self.emoji or DEFAULT_EMOJI,
            repeatable=self.repeatable or self.read_only,
            timeout_seconds=self.seconds,
        )
