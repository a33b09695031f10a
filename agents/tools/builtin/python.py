"""The `python` tool."""

from agents.tools.child_process.runner import call_in_child, decode_small_json
from agents.tools.registry import ToolOutput, tool

EXECUTION_TIMEOUT_SECONDS = 30


@tool("🐍", read_only=True, summary_argument="code", timeout_seconds=EXECUTION_TIMEOUT_SECONDS + 90)
async def python(code: str) -> ToolOutput:
    """Run Python in a sandbox, and get what it prints and the value of its last expression.

    There is no network, no files and no numpy or pandas; math, re, json and datetime work.
    Nothing is kept between calls.
    """
    text, is_json, summary = await call_in_child(
        "agents.tools.builtin.python_interpreter:run_code", code=code, timeout_seconds=EXECUTION_TIMEOUT_SECONDS
    )
    return ToolOutput(decode_small_json(text) if is_json else text, summary)
