"""A sandbox's only network access: an HTTP proxy that connects to the hosts that an admin has granted."""

import asyncio
import re
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from runsite.sdk.tunnel import relay_stream

MAX_CONNECTIONS = 32
CONNECT_TIMEOUT_SECONDS = 10
FORBIDDEN_RESPONSE = b"HTTP/1.1 403 A server admin has not granted this agent that host\r\nContent-Length: 0\r\n\r\n"


async def start_proxy(socket_path: Path, granted_hosts: Collection[str]) -> asyncio.AbstractServer:
    """Listen on the Unix socket `socket_path`. `granted_hosts` has `host:port` pairs."""
    connection_slots = asyncio.Semaphore(MAX_CONNECTIONS)

    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            if not connection_slots.locked():
                async with connection_slots:
                    await _forward_request(reader, writer, granted_hosts)

    return await asyncio.start_unix_server(handle_connection, socket_path)


async def _forward_request(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, granted_hosts: Collection[str]
) -> None:
    head = await reader.readuntil(b"\r\n\r\n")
    request_line, _, headers = head.decode("latin-1").partition("\r\n")
    method, target, version = request_line.split(" ")
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    port = url.port or 80
    if f"{url.hostname}:{port}" not in granted_hosts:
        writer.write(FORBIDDEN_RESPONSE)
        return
    upstream_reader, upstream_writer = await asyncio.wait_for(
        asyncio.open_connection(url.hostname, port), CONNECT_TIMEOUT_SECONDS
    )
    if method == "CONNECT":
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    else:
        path = url.path or "/"
        if url.query:
            path += f"?{url.query}"
        # No keep-alive, because the connection's next request could be meant for another host.
        headers = re.sub(r"(?im)^(proxy-)?connection:.*\n", "", headers)
        upstream_writer.write(f"{method} {path} {version}\r\nConnection: close\r\n{headers}".encode("latin-1"))
    await asyncio.gather(relay_stream(reader, upstream_writer), relay_stream(upstream_reader, writer))
