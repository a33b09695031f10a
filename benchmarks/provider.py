"""A minimal OpenAI-compatible streaming server, so that the benchmarks measure the clients.

The instructions select the reply: `steps=60` is the step workload, and `words=20000 rate=1000` is a long text.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from benchmarks.workload import build_model_reply

RESPONSE_HEADERS = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
WORDS_PER_TIMESTAMP = 20
WORDS_PER_PARAGRAPH = 100


def _encode_chunk(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(event), event)


def _encode_event(delta: dict[str, Any] | None, finish: str | None = None, **fields: Any) -> bytes:
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    metadata = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "instant"}
    return _encode_chunk(json.dumps({**metadata, "choices": choices, **fields}))


async def _stream_step(request: bytes, steps: int) -> AsyncIterator[bytes]:
    reply = build_model_reply(request.count(b'"tool_call_id"'), steps)
    for word in re.findall(r"\S+ ?", reply["text"]):
        yield _encode_event({"role": "assistant", "content": word})
    for call in reply.get("tool_calls", ()):
        function = {"name": call["name"], "arguments": ""}
        yield _encode_event({"tool_calls": [{"index": 0, "id": call["id"], "type": "function", "function": function}]})
        yield _encode_event({"tool_calls": [{"index": 0, "function": {"arguments": json.dumps(call["arguments"])}}]})
    yield _encode_event({}, "tool_calls" if "tool_calls" in reply else "stop")


async def _stream_text(words: int, rate: int) -> AsyncIterator[bytes]:
    """Stream `words` words at `rate` per second. Every twentieth word is its send time in microseconds."""
    started_at = time.time()
    for number in range(1, words + 1):
        await asyncio.sleep(started_at + number / rate - time.time())
        word = "word" if number % WORDS_PER_TIMESTAMP else f"at{time.time() * 1e6:.0f}x"
        yield _encode_event({"content": word + (" " if number % WORDS_PER_PARAGRAPH else "\n\n")})
    yield _encode_event({}, "stop")


async def _handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            headers = await reader.readuntil(b"\r\n\r\n")
            request = await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", headers)[0]))
            settings = {name.decode(): int(value) for name, value in re.findall(rb"(steps|words|rate)=(\d+)", request)}
            writer.write(RESPONSE_HEADERS)
            events = _stream_step(request, **settings) if "steps" in settings else _stream_text(**settings)
            async for event in events:
                writer.write(event)
                await writer.drain()
            usage = {"prompt_tokens": len(request) // 4, "completion_tokens": 20}
            writer.write(_encode_event(None, usage={**usage, "total_tokens": sum(usage.values())}))
            writer.write(_encode_chunk("[DONE]") + b"0\r\n\r\n")
    writer.close()


@contextmanager
def run_provider(environment: dict[str, str]) -> Iterator[str]:
    """Run the server in a child process, and yield its base URL."""
    command = [sys.executable, "-m", "benchmarks.provider"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield next(child.stdout or iter(())).strip()
        finally:
            child.kill()


async def main() -> None:
    server = await asyncio.start_server(_handle_connection, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
