"""Converting an MCP tool's result to a value and files."""

import base64
import hashlib
import json
import mimetypes
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agents.tools.registry import ToolError
from runsite.lib.json_values import Json
from runsite.sdk.redaction import Redactor


@dataclass
class ConvertedResult:
    value: Json = ""
    files: dict[str, bytes] = field(default_factory=dict)
    image_names: set[str] = field(default_factory=set)


def convert_result(result: Any, redactor: Redactor) -> ConvertedResult:
    """Raises ToolError for a result that is an error. The time grows with the result, so call it in a thread."""
    converted = ConvertedResult()
    texts = [_convert_part(part, None if result.is_error else converted) for part in result.content]
    text = "\n".join(filter(None, texts))
    structured = result.structured_content
    if structured is None or _is_duplicate_of_texts(structured, texts):
        converted.value = redactor.redact(text)
    elif text or result.is_error:
        converted.value = redactor.redact(f"{text}\n{json.dumps(structured, ensure_ascii=False)}".lstrip("\n"))
    else:
        converted.value = redactor.redact(structured)
    if result.is_error:
        raise ToolError(converted.value.strip() or "The MCP tool reported an error, with no message.")
    return converted


def _convert_part(part: Any, converted: ConvertedResult | None) -> str:
    """Return the part's text. Binary content is added to `converted`, under a name made from its hash."""
    resource = getattr(part, "resource", part)
    if isinstance(getattr(resource, "text", None), str):
        return resource.text
    data = getattr(resource, "data", None) or getattr(resource, "blob", None)
    media_type = resource.mime_type or ""
    if data and converted:
        with suppress(ValueError):
            content = base64.b64decode(data.rpartition(",")[2])
            extension = mimetypes.guess_extension(media_type.replace("/jpg", "/jpeg")) or ".bin"
            name = f"{part.type}-{hashlib.sha256(content).hexdigest()[:10]}{extension}"
            converted.files[name] = content
            if media_type.startswith("image/"):
                converted.image_names.add(name)
            return f"[{part.type}: saved as {name}]"
    return f"[{part.type}: {getattr(resource, 'uri', None) or media_type}]"


def _is_duplicate_of_texts(structured: Json, texts: list[str]) -> bool:
    """The protocol recommends sending the same value both ways. SDKs wrap one that is not an object as `result`."""
    if not texts:
        return False
    for values in (texts, [_parse_json(text) for text in texts]):
        single = values[0] if len(values) == 1 else values
        if structured in (single, {"result": single}, {"result": values}):
            return True
    return False


def _parse_json(text: str) -> Json:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text
