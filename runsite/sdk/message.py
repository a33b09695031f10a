"""A user's message and its attachments."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path

from runsite.sdk.protocol import Json

MODEL_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/heic", "application/pdf")


@dataclass(frozen=True)
class Attachment:
    name: str
    media_type: str
    size: int
    path: Path

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def read_text(self, encoding: str | None = None) -> str:
        """Decode the file as `encoding`, by default as UTF-8, UTF-16 or UTF-32."""
        content = self.read_bytes()
        try:
            return content.decode(encoding or json.detect_encoding(content))
        except UnicodeDecodeError as error:
            error.reason = (
                f"{self.name} is not valid {encoding or 'Unicode'} text. "
                'Pass its encoding, as in read_text(encoding="cp1252")'
            )
            raise


@dataclass(frozen=True)
class Message:
    text: str
    attachments: tuple[Attachment, ...] = ()

    def __str__(self) -> str:
        return self.text

    @property
    def media(self) -> list[Attachment]:
        """The attachments that are images or PDFs."""
        return [file for file in self.attachments if file.media_type in MODEL_MEDIA_TYPES]

    @property
    def content(self) -> Json:
        """The text and the media, as the `content` of an OpenAI chat message."""
        if not self.media:
            return self.text
        parts: list[Json] = [{"type": "text", "text": self.text}]
        for file in self.media:
            url = f"data:{file.media_type};base64,{base64.b64encode(file.read_bytes()).decode()}"
            if file.media_type == "application/pdf":
                parts.append({"type": "file", "file": {"filename": file.name, "file_data": url}})
            else:
                parts.append({"type": "image_url", "image_url": {"url": url}})
        return parts
