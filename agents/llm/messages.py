"""The messages that a loop exchanges with its model. Field names are also keys in the stored steps."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from runsite.lib.json_values import Json, as_text

OPTIONAL_FIELDS = ("cut_short", "native")  # Stored only if they are not empty.
SYSTEM_MARKER_PATTERN = re.compile(r"[\[［](?=" + r"[\W_]{0,3}".join(["", *"runsite"]) + ")", re.IGNORECASE)


@dataclass(slots=True)
class Media:
    """An image or a PDF. Steps store every field but `content`. `tokens` is an upper bound on its tokens."""

    name: str
    media_type: str
    size: int
    digest: str
    tokens: int
    content: bytes = b""
    # If not 0, the stored image was converted to fit these limits before it was sent.
    max_bytes: int = 0
    max_side: int = 0


@dataclass(slots=True)
class TextMessage:
    """Plain text: the goal, an earlier message of the conversation, or an instruction from Runsite."""

    role: Literal["user", "assistant"]
    text: str
    media: tuple[Media, ...] = ()


@dataclass(slots=True)
class TextPart:
    """Text or thinking in a reply. `native` holds what its provider needs in later requests, such as a signature."""

    kind: Literal["text", "thinking"]
    text: str
    native: dict[str, Json] = field(default_factory=dict)


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Json] | str  # A string is what the model sent instead of a JSON object.
    native: dict[str, Json] = field(default_factory=dict)
    kind: Literal["call"] = "call"


@dataclass(slots=True)
class ModelReply:
    """`cut_short` means that it reached the output cap. `step` is the number of the step that recorded it, or 0."""

    parts: list[TextPart | ToolCall]
    cut_short: bool = False
    native: dict[str, Json] = field(default_factory=dict)
    step: int = 0

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, TextPart) and part.kind == "text")

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    def to_json(self) -> Json:
        parts = [{"kind": part.kind, **_serialize_fields(part, part.__slots__)} for part in self.parts]
        return {**_serialize_fields(self, OPTIONAL_FIELDS), "parts": parts}

    @classmethod
    def from_json(cls, data: Json, step: int) -> ModelReply:
        parts = [ToolCall(**part) if part["kind"] == "call" else TextPart(**part) for part in data["parts"]]
        return cls(parts, data.get("cut_short", False), data.get("native", {}), step)


@dataclass(slots=True)
class ToolResult:
    """A tool call's result, as the model reads it.

    `spilled` means that the full result was saved as a file. `clip` is the length to which the text is truncated.
    `images` has the name, media type, size and digest of each image that the tool returned. `media` has those that the
    stage's model accepts.
    """

    call: ToolCall
    text: str
    ok: bool
    step: int
    spilled: bool = False
    clip: int | None = None
    images: tuple[Json, ...] = ()
    media: tuple[Media, ...] = ()

    @property
    def model_text(self) -> str:
        if self.clip is not None:
            return f"{escape_system_marker(self.text[: self.clip])}\n[The rest was left out to fit the context window.]"
        text = escape_system_marker(self.text)
        omitted_count = len(self.images) - len(self.media)
        if omitted_count > 0:
            return f"{text}\n[You cannot see {omitted_count} of this result's images, and should say so.]"
        return text

    @property
    def model_media(self) -> tuple[Media, ...]:
        """A clipped result is sent without its images."""
        return self.media if self.clip is None else ()

    @classmethod
    def from_json(cls, call: ToolCall, output: Json, step: int) -> ToolResult:
        text = output["error"] if "error" in output else as_text(output["result"])
        if "edited_arguments" in output:
            text = f"A reviewer changed the arguments to {as_text(output['edited_arguments'])}. The result:\n{text}"
        images = tuple(output.get("images", ()))
        return cls(call, text, "error" not in output, step, spilled="artifact" in output, images=images)


Message = TextMessage | ModelReply | ToolResult


def escape_system_marker(text: str) -> str:
    """Remove the marker `[Runsite]` from untrusted text. Only messages from Runsite and its operators may have it."""
    return SYSTEM_MARKER_PATTERN.sub("(quoted) ", text) if "[" in text or "［" in text else text


def _serialize_fields(item: TextPart | ToolCall | ModelReply, names: Iterable[str]) -> dict[str, Json]:
    fields = ((name, getattr(item, name)) for name in names)
    return {name: value for name, value in fields if value or name not in OPTIONAL_FIELDS}
