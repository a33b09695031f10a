"""Running code in Monty and serializing its value. Runs in a child process, since the value can be large."""

import asyncio

from pydantic_monty import AsyncMonty, CollectString, MontyError

from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import truncate_line
from runsite.lib.json_values import MAX_DEPTH, as_text, sanitize_json

MAX_MEMORY_BYTES = 256 * 2**20
MAX_OUTPUT_BYTES = 32 * 2**20


def run_code(code: str, timeout_seconds: float) -> tuple[str, bool, str]:
    """Return the result as text, whether that text is JSON, and the summary for its card."""
    stdout = CollectString(MAX_OUTPUT_BYTES)
    try:
        value = asyncio.run(_evaluate_code(code, timeout_seconds, stdout))
    except MontyError as error:
        trace = error.display() if hasattr(error, "display") else str(error)
        raise InvalidRequestError(f"{error}\n{stdout.output[-2000:]}{trace}") from None
    if value is None:
        return stdout.output or "It printed nothing and has no value.", False, truncate_line(stdout.output or "null")
    if _estimate_json_size(value, {}, 0) > MAX_OUTPUT_BYTES:
        raise InvalidRequestError(
            f"The last expression's value is larger than {MAX_OUTPUT_BYTES // 2**20} MB. Return less."
        )
    value = sanitize_json(value)
    text = stdout.output + as_text(value)
    return text, not stdout.output and not isinstance(value, str), truncate_line(text)


async def _evaluate_code(code: str, timeout_seconds: float, stdout: CollectString) -> object:
    async with (
        AsyncMonty(max_processes=1) as monty,
        monty.checkout(limits={"max_feed_duration_secs": timeout_seconds, "max_memory": MAX_MEMORY_BYTES}) as session,
    ):
        return await session.feed_run(code, print_callback=stdout)


def _estimate_json_size(value: object, sizes: dict[int, int], depth: int) -> int:
    """Visit each container once, since repeated references can make a small value's JSON enormous."""
    if isinstance(value, str | bytes):
        return len(value) + 3
    if isinstance(value, int):
        return value.bit_length() // 4 + 2
    if depth >= MAX_DEPTH or not isinstance(value, dict | list | tuple | set | frozenset):
        return 4
    if id(value) not in sizes:
        sizes[id(value)] = 0  # Ends a cycle.
        items = [*value, *value.values()] if isinstance(value, dict) else value
        sizes[id(value)] = 2 + sum(_estimate_json_size(item, sizes, depth + 1) for item in items)
    return sizes[id(value)]
