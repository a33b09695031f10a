"""A sandbox's route to its granted network hosts: a loopback port that forwards to the worker's proxy."""

import asyncio
import os
import threading
from contextlib import suppress


async def relay_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    writer.close()


def start_tunnel(socket_path: str) -> None:
    """Forward a loopback port to the Unix socket `socket_path`, and make it the HTTP proxy in the environment."""

    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        proxy_reader, proxy_writer = await asyncio.open_unix_connection(socket_path)
        await asyncio.gather(relay_stream(reader, proxy_writer), relay_stream(proxy_reader, writer))

    loop = asyncio.new_event_loop()  # Its own loop, which users' code cannot block.
    threading.Thread(target=loop.run_forever, daemon=True).start()
    server = asyncio.run_coroutine_threadsafe(asyncio.start_server(handle_connection, "127.0.0.1", 0), loop).result()
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    os.environ.update(dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), url))
