"""Converting a tool's return value into its step's output."""

import asyncio
import hashlib
from dataclasses import asdict

from agents.tools.registry import EncodedJson, ToolOutput
from runs.models import Artifact
from runs.models.step_payloads import MAX_INLINE_RESULT_LENGTH, ToolStepOutput
from runs.worker.context.run_files import CallWorkspace
from runsite.lib.formatting import truncate_line
from runsite.lib.json_values import as_text, offload_if_large, sanitize_json, sanitize_text

EXCERPT_LENGTH = 6_000


async def build_step_output(return_value: object, workspace: CallWorkspace) -> tuple[ToolStepOutput, str]:
    """Return the step's output and summary. A large value is written to a file, and the output has an excerpt."""
    tool_output = return_value if isinstance(return_value, ToolOutput) else ToolOutput(return_value)
    value, text = await offload_if_large(_serialize_value, tool_output.value)
    summary = sanitize_text(truncate_line(text if tool_output.summary is None else tool_output.summary))
    output: ToolStepOutput
    if len(text) <= MAX_INLINE_RESULT_LENGTH:
        output = {"result": value}
    else:
        is_text = isinstance(value, str) and not isinstance(tool_output.value, EncodedJson)
        output = await _write_large_result(text, is_text, workspace)
    if tool_output.state:
        output["state"] = tool_output.state
    if tool_output.images:
        output["images"] = [asdict(image) for image in tool_output.images]
    return output, summary


def _serialize_value(value: object) -> tuple[object, str]:
    """Return `value` as it is stored, and as the model reads it."""
    sanitized = sanitize_json(value)
    return sanitized, as_text(sanitized)


async def _write_large_result(text: str, is_text: bool, workspace: CallWorkspace) -> ToolStepOutput:
    content = text.encode()
    digest = await asyncio.to_thread(hashlib.sha256, content)
    name = f"result-{digest.hexdigest()[:10]}.txt"
    await workspace.write(name, content, Artifact.Origin.RESULT)
    notice = (
        f"[This is the start of {len(text):,} characters. "
        f"Read on with artifact_read: name {name}, offset {EXCERPT_LENGTH}.]"
    )
    return {"result": f"{text[:EXCERPT_LENGTH]}\n{notice}", "artifact": name, "is_text": is_text}
