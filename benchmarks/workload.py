"""The workload that every system runs. One step is a model call and a tool call with a 1 KB result, both committed."""

import base64
import os
from dataclasses import dataclass
from typing import Any

# The keys are not `role` and `content`, because LangGraph would spend time converting those to its message objects.
Message = dict[str, Any]
LOOKUP_TOOL = {
    "type": "function",
    "function": {
        "name": "lookup",
        "description": "Look an item up.",
        "parameters": {"type": "object", "properties": {"item": {"type": "integer"}}, "required": ["item"]},
    },
}


@dataclass(frozen=True)
class Workload:
    """The model runs in-process and takes `model_seconds`, unless `provider_url` names an HTTP provider."""

    run_count: int
    step_count: int
    model_seconds: float = 0
    provider_url: str = ""


def generate_payload() -> str:
    """Return 1 KB of random text, so that no system gains by compressing it."""
    return base64.b64encode(os.urandom(768)).decode()


def build_model_reply(step_index: int, step_count: int) -> Message:
    if step_index == step_count:
        return {"by": "assistant", "text": "Done."}
    call = {"id": f"call_{step_index}", "name": "lookup", "arguments": {"item": step_index}}
    return {"by": "assistant", "text": "Looking it up.", "tool_calls": [call]}


def build_tool_result(reply: Message) -> Message:
    return {"by": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "text": generate_payload()}
