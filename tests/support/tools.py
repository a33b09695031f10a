"""Tools for tests, loaded into the real server through RUNSITE_PLUGINS. Their docstrings are sent to models."""

import asyncio
import base64
import datetime
import decimal
import os
import threading
import time

import httpx2

from agents.tools.registry import ToolOutput, Workspace, tool
from runsite.lib.outbound_http import get_ssl_context

PIXEL_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


async def fetch_text(url):
    async with httpx2.AsyncClient(timeout=100, trust_env=False, verify=get_ssl_context()) as client:
        return (await client.get(url)).text


@tool(timeout_seconds=100)
async def write_remote(workspace: Workspace, url: str):
    """Has a side effect, so it must start at most once."""
    return await fetch_text(f"{url}?{workspace.idempotency_key}")


@tool("👀", read_only=True, timeout_seconds=100)
async def read_remote(workspace: Workspace, url: str):
    """Has no side effect."""
    return await fetch_text(f"{url}?{workspace.idempotency_key}")


@tool(read_only=True, timeout_seconds=0.2)
async def read_with_timeout(url: str):
    """Has a short timeout."""
    return await fetch_text(url)


@tool(read_only=True)
async def echo(text: str, times: int = 1):
    """Returns its text."""
    return text * times


@tool(read_only=True)
async def return_unserializable(workspace: Workspace):
    """Returns values that JSON or Postgres cannot store."""
    cycle = []
    cycle.append(cycle)
    return {
        "nul\0": "a\0b",
        "surrogate": "\ud83d",
        "nan": float("nan"),
        "bytes": b"\xff",
        "huge": 10**30,
        "cycle": cycle,
        ("tuple", "key"): {datetime.date(2020, 1, 2)},
        "decimal": decimal.Decimal("1.10"),
    }


@tool()
async def raise_error():
    """Raises KeyError."""
    raise KeyError("missing part")


@tool(repeatable=True)
async def crash_worker(mode: str):
    """Exits the process if `mode` is "exit", and otherwise blocks its event loop forever."""
    if mode == "exit":
        os._exit(9)
    threading.Event().wait()


@tool(read_only=True)
async def take_screenshot(workspace: Workspace):
    """Returns an image."""
    return ToolOutput("Captured.", images=(await workspace.write("screenshot.png", PIXEL_PNG),))


@tool(read_only=True, timeout_seconds=200)
async def measure_loop_lag(url: str):
    """Returns the maximum CPU seconds between two iterations of the worker's event loop, until `url` responds.

    CPU time, unlike wall time, does not depend on what else the machine is running.
    """
    response = asyncio.ensure_future(fetch_text(url))
    max_lag = 0.0
    while not response.done():
        started_at = time.process_time()
        await asyncio.sleep(0.02)
        max_lag = max(max_lag, time.process_time() - started_at)
    return max_lag
