"""Opening a client session with an MCP server."""

import asyncio
import json
import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from typing import Any

import httpx2

from agents.models import McpServer
from runsite.lib.outbound_http import get_ssl_context

CALL_TIMEOUT_SECONDS = 300
MAX_EVENT_BYTES = 32 * 2**20
ERROR_EXCERPT_LENGTH = 4000
CREDENTIAL_ADVICE = "The server did not accept the credentials. An admin can set its headers in Models › MCP servers."


def load_secrets(server: McpServer) -> dict[str, str]:
    return json.loads(server.api_key or "{}")


class _HttpClient(httpx2.AsyncClient):
    """Turns an HTTP error into a JSON-RPC error that names it. The MCP library would discard the status."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        status = response.status_code
        if request.method != "POST" or status < 400 or status == 404:
            return response
        body = (await response.aread())[:ERROR_EXCERPT_LENGTH].decode(errors="replace")
        if status == 400 and "mcp-session-id" in request.headers and "session" in body.lower():
            return httpx2.Response(404, request=request)  # Many servers answer 400 where the protocol says 404.
        if status == 400 and '"jsonrpc"' in body:  # Version negotiation reads the error's code.
            return response
        advice = CREDENTIAL_ADVICE if status in (401, 403) else ""
        details = (advice, response.headers.get("WWW-Authenticate"), body)
        message = " ".join([f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}.", *filter(None, details)])
        error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32603, "message": message}}
        return httpx2.Response(status, json=error, request=request)


@asynccontextmanager
async def open_client(server: McpServer) -> AsyncIterator[Any]:
    mcp = await asyncio.to_thread(import_module, "mcp")  # Importing it takes a second.
    secrets = load_secrets(server)
    async with AsyncExitStack() as exit_stack:
        if server.url:
            from mcp.client.streamable_http import streamable_http_client

            http = _HttpClient(headers=secrets, timeout=CALL_TIMEOUT_SECONDS, verify=get_ssl_context())
            transport = streamable_http_client(
                server.url,
                http_client=await exit_stack.enter_async_context(http),
                max_sse_event_size=MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            )
        else:  # The library passes on only PATH, HOME and the like, so the command gets none of our credentials.
            program, *arguments = shlex.split(server.command)
            command = mcp.StdioServerParameters(command=program, args=arguments, env=secrets)
            transport = mcp.stdio_client(command, sys.__stderr__)  # Celery replaces sys.stderr with a logger.
        # Validating a result would run the server's schema over it on the event loop.
        yield await exit_stack.enter_async_context(mcp.Client(transport, validate_tool_results=False))


class Session:
    """One open client. The library's scopes must end in the task that began them, so it has its own."""

    def __init__(self, server: McpServer) -> None:
        self._client: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._hold_open(server))
        self._call_count = 0
        self._is_retired = False

    @property
    def is_usable(self) -> bool:
        return not self._is_retired and not self._task.done()

    async def _hold_open(self, server: McpServer) -> None:
        try:
            async with open_client(server) as client:
                self._client.set_result(client)
                await asyncio.Future()
        except Exception as error:
            if not self._client.done():
                self._client.set_exception(error)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        self._call_count += 1
        try:
            client = await asyncio.shield(self._client)
            return await client.call_tool(name, arguments)
        finally:
            self._call_count -= 1
            if self._is_retired:
                self.retire()

    def retire(self) -> None:
        """Accept no new calls, and close when the calls in flight have finished."""
        self._is_retired = True
        if not self._call_count and not self._task.cancelling():
            self._task.cancel()
