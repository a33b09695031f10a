"""Tools from MCP servers. Each run has its own connection, so that none sees another's session."""

import asyncio
import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from agents.config.name_patterns import NAME_PATTERN
from agents.llm.catalog import validate_base_url
from agents.llm.providers import run_on_new_loop
from agents.models import McpServer
from agents.tools.external import ToolDescription
from agents.tools.mcp.results import convert_result
from agents.tools.mcp.transport import CALL_TIMEOUT_SECONDS, Session, load_secrets, open_client
from agents.tools.registry import TOOLS, Tool, ToolError, ToolOutput, Workspace
from agents.tools.schemas import flatten_schema, upgrade_schema
from runsite.accounts.models import User
from runsite.accounts.permissions import record_audit_entry
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import truncate_line
from runsite.lib.json_values import Json, sanitize_json
from runsite.sdk.redaction import Redactor

CONNECT_TIMEOUT_SECONDS = 60
MAX_TOOL_COUNT = 500
MAX_SERVER_NAME_LENGTH = 24
MAX_TOOL_NAME_LENGTH = 64
MIN_RESULT_SECRET_LENGTH = 8  # An environment also holds settings, such as DEBUG=1, which occur in ordinary results.
WORKSPACE_KEYWORD = "$workspace"  # A server's tool may have a parameter named `workspace`.


def _create_redactor(server: McpServer, min_length: int = 1) -> Redactor:
    values = load_secrets(server).values()
    tokens = [value.partition(" ")[2] for value in values if value.lower().startswith(("bearer ", "basic ", "token "))]
    return Redactor(secret for secret in (*values, *tokens) if len(secret) >= min_length)


def _describe_error(server: McpServer, error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    cause = f": {error.__cause__}" if str(error.__cause__ or "") not in str(error) else ""
    code = getattr(error, "code", None)  # Of a JSON-RPC error, whose message may be empty.
    fallback = f"JSON-RPC error {code}" if code else type(error).__name__
    text = f"{str(error) or fallback}{cause}"
    return truncate_line(_create_redactor(server).redact(text), 500)


class McpConnection:
    """A run's connection to one server. It opens at the first call, and again after it is lost."""

    def __init__(self, server: McpServer) -> None:
        self._server = server
        self._session: Session | None = None

    def create_tools(self) -> list[Tool]:
        return [self._create_tool(entry) for entry in assign_names(self._server.tools)]

    def _create_tool(self, entry: Json) -> Tool:
        try:
            parameters = upgrade_schema(entry["parameters"])
            offered_parameters = flatten_schema(parameters)
        except (
            TypeError,
            AttributeError,
            RecursionError,
        ):  # Sent to a provider, an invalid schema would fail every request.
            parameters = offered_parameters = {"type": "object", "properties": {}}
        confirm = self._server.confirm and not entry["read_only"]
        description = ToolDescription(**entry | {"parameters": parameters}, confirm=confirm)
        tool = description.build_tool(partial(self._call, description.key))
        return replace(
            tool, offered_parameters=offered_parameters, takes_workspace=True, workspace_keyword=WORKSPACE_KEYWORD
        )

    async def _call(self, name: str, /, **arguments: Any) -> ToolOutput:
        workspace: Workspace = arguments.pop(WORKSPACE_KEYWORD)
        try:
            result = await self._send_call(name, arguments, may_reopen=True)
        except Exception as error:
            raise ToolError(f"MCP server {self._server} failed: {_describe_error(self._server, error)}") from None
        redactor = _create_redactor(self._server, MIN_RESULT_SECRET_LENGTH)
        converted = await asyncio.to_thread(convert_result, result, redactor)
        files = [await workspace.write(file_name, content) for file_name, content in converted.files.items()]
        return ToolOutput(converted.value, images=tuple(file for file in files if file.name in converted.image_names))

    async def _send_call(self, name: str, arguments: Json, *, may_reopen: bool) -> Any:
        if self._session is None or not self._session.is_usable:
            self._session = Session(self._server)
        session = self._session
        try:
            return await session.call_tool(name, arguments)
        except Exception as error:
            from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

            has_expired = isinstance(error, SessionNotFoundError)
            if has_expired or (isinstance(error, ConnectionClosedError) and not self._server.url):
                session.retire()
            if not (has_expired and may_reopen):
                raise
        # The server rejected the request without running it, so even a non-repeatable call can be sent again.
        return await self._send_call(name, arguments, may_reopen=False)

    def close(self) -> None:
        if self._session:
            self._session.retire()


def assign_names(entries: list[Json], taken: Collection[str] = (), previous: Collection[Json] = ()) -> list[Json]:
    """Return `entries` with names that are unique and not in `taken`, adding a hash of the key where necessary.

    A tool that is in `previous`, the server's earlier entries, keeps its name.
    """
    previous_names = {entry["key"]: entry["name"] for entry in previous}
    used_names = set(taken)
    names = {}
    # Of tools with one name, the last keeps it, unless another had it before.
    for entry in reversed(sorted(entries, key=lambda entry: entry["key"] in previous_names)):  # noqa: C413
        name = previous_names.get(entry["key"], entry["name"])
        if name in used_names:
            suffix = hashlib.sha256(f"{entry['group']}/{entry['key']}".encode()).hexdigest()[:8]
            name = f"{name[: MAX_TOOL_NAME_LENGTH - 9]}_{suffix}"
        used_names.add(name)
        names[entry["key"]] = name
    return [entry | {"name": names[entry["key"]]} for entry in entries]


def get_available_tools() -> dict[str, Tool]:
    """Return the built-in tools and those of every MCP server."""
    return TOOLS | {
        tool.name: tool for server in McpServer.objects.all() for tool in McpConnection(server).create_tools()
    }


def save_server(server: McpServer, secrets: dict[str, str] | None, *, user: User) -> McpServer:
    """Connect to `server`, and save it with the list of its tools.

    If `secrets` is None, the stored ones are kept unless the command or the URL has changed.
    """
    if not re.fullmatch(NAME_PATTERN, server.name) or len(server.name) > MAX_SERVER_NAME_LENGTH or server.name in TOOLS:
        raise InvalidRequestError(
            "A name has up to 24 letters, digits, hyphens and underscores, and is not that of a built-in tool."
        )
    if bool(server.command) == bool(server.url):
        raise InvalidRequestError("Give either a command or an address.")
    if server.url:
        validate_base_url(server.url)
    if secrets is not None:
        server.api_key = json.dumps(secrets) if secrets else ""
    else:
        server.clear_key_if_target_changed()
    try:
        entries = sanitize_json(run_on_new_loop(asyncio.wait_for(_fetch_tool_entries(server), CONNECT_TIMEOUT_SECONDS)))
    except Exception as error:
        raise InvalidRequestError(f"Could not list the tools of {server}: {_describe_error(server, error)}") from None
    other_servers = McpServer.objects.exclude(pk=server.pk)
    taken = {*TOOLS, *(tool.name for other in other_servers for tool in McpConnection(other).create_tools())}
    previous = [entry for entry in server.tools if entry["group"] == server.name]
    server.tools = assign_names(entries, taken, previous)
    server.save()
    record_audit_entry(user, "saved the MCP server", server)
    return server


def delete_server(server: McpServer, *, user: User) -> None:
    record_audit_entry(user, "removed the MCP server", server)
    server.delete()


async def _fetch_tool_entries(server: McpServer) -> list[Json]:
    async with open_client(server) as client:
        page = await client.list_tools()
        tools = page.tools
        while page.next_cursor and len(tools) < MAX_TOOL_COUNT:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
    return [
        {
            "name": re.sub(r"[^\w-]", "_", f"{server}_{tool.name}", flags=re.ASCII)[:MAX_TOOL_NAME_LENGTH],
            "key": tool.name,
            "group": server.name,
            "description": tool.description or "",
            "parameters": tool.input_schema,
            "read_only": bool(tool.annotations and tool.annotations.read_only_hint),
            "repeatable": bool(tool.annotations and tool.annotations.idempotent_hint),
            "emoji": "🔌",
            "seconds": CALL_TIMEOUT_SECONDS,
        }
        for tool in tools
    ]
