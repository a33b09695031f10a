"""Running a function in a child process, so that long parsing cannot stall a worker and can be killed."""

import asyncio
import os
import signal
import sys
from contextlib import suppress

import orjson

from agents.tools.child_process.slots import child_slots
from agents.tools.registry import EncodedJson, ToolError
from runsite.lib.json_values import Json

# A child sees none of the server's credentials.
INHERITED_VARIABLES = {"PATH", "HOME", "LANG", "TMPDIR", "XDG_CACHE_HOME", "LD_LIBRARY_PATH"}
MAX_DECODED_JSON_LENGTH = 50_000


async def call_in_child(function: str, **arguments: Json) -> Json:
    """Call `function`, given as `module:name`, with JSON arguments, and return its JSON result.

    An InvalidRequestError in the child is raised as a ToolError.
    """
    async with child_slots.acquire():
        return await run_child(function, **arguments)


async def run_child(function: str, **arguments: Json) -> Json:
    """Like `call_in_child`, for a caller that already holds a slot."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", "-m", "agents.tools.child_process.entry_point", function),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env={name: value for name, value in os.environ.items() if name in INHERITED_VARIABLES},
        start_new_session=True,  # Its process group includes the processes that it starts.
    )
    try:
        stdout, stderr = await child.communicate(orjson.dumps(arguments, default=str))
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    if child.returncode:
        last_error_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"The tool's process ended with code {child.returncode}. {last_error_line}")
    response = orjson.loads(stdout)
    if "error" in response:
        raise ToolError(response["error"])
    return response["value"]


def decode_small_json(text: str) -> object:
    """Decode a child's JSON text, unless it is so long that it will be stored as a file anyway."""
    return orjson.loads(text) if len(text) <= MAX_DECODED_JSON_LENGTH else EncodedJson(text)
