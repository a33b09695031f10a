"""Passing a run's files to its model: text is inlined, images and PDFs are sent as media, and tools read the rest."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.template.defaultfilters import filesizeformat

from agents.formats.extraction import PDF, POWERPOINT, WORD
from agents.formats.file_types import HEIC, get_table_format, is_text, match_signature
from agents.formats.text import is_legacy_encoding, open_text
from agents.llm.messages import Media, TextMessage, escape_system_marker
from agents.models import Model
from agents.tables.names import assign_table_names
from agents.tools.child_process.runner import run_child
from agents.tools.child_process.slots import child_slots
from agents.tools.registry import TOOLS, RunFile, Tool, ToolError
from runs.worker.context.run_files import RunFiles
from runsite.lib.errors import InvalidRequestError
from runsite.lib.json_values import sanitize_text

MAX_INLINE_FILE_BYTES = 64 * 2**10
MAX_TOTAL_INLINE_BYTES = 256 * 2**10
# No provider states an image's cost in advance, so requests reserve for these token counts.
IMAGE_TOKENS = 16_384
TILED_IMAGE_TOKENS = 50_000
PDF_PAGE_TOKENS = 8000
MAX_TOTAL_MEDIA_TOKENS = 250_000
# After Base64 encoding, these fit Anthropic's 5 MB per image and, with a margin for text, Gemini's 20 MB per request.
MAX_IMAGE_BYTES = 3_750_000
MAX_TOTAL_IMAGE_BYTES = 14_000_000
# Anthropic rejects more than 8,000 pixels, or more than 2,000 once a request has over 20 images.
MAX_SIDE_PIXELS = 8000
CLAUDE_MAX_SIDE_PIXELS = 2000
CHILD_TIMEOUT_SECONDS = 60


async def build_goal_message(
    goal: str, attachments: dict[str, RunFile], run_files: RunFiles, model: Model
) -> tuple[TextMessage, dict[str, Tool]]:
    """Return the message with `goal` and `attachments`, and the tools needed to read the files that it omits."""
    if not attachments:
        return TextMessage("user", goal), {}
    inline_texts = await load_inline_texts(attachments.values(), run_files)
    media = await load_media(attachments.values(), run_files, model)
    table_names = assign_table_names(attachments)
    omitted_names = attachments.keys() - inline_texts.keys() - {item.name for item in media}
    listing = ""
    reader_names = set()
    for name, file in attachments.items():
        details = [f"table `{table_names[name]}`"] if get_table_format(name) else []
        if name in omitted_names and file.media_type.startswith("image/"):
            details.append("you cannot see it, and should say so")
        elif name in omitted_names or file.media_type in (WORD, POWERPOINT):
            reader_names.add("query_table" if get_table_format(name) else "artifact_read")
        details.append(filesizeformat(file.size))
        listing += f"\n- {name} ({', '.join(details)})"
    text = f"{goal}\n\nAttached files:{listing}{''.join(inline_texts.values())}"
    return TextMessage("user", text, media), {name: TOOLS[name] for name in sorted(reader_names)}


async def load_inline_texts(files: Collection[RunFile], run_files: RunFiles) -> dict[str, str]:
    """Return a `<file>` element, by name, for each file that fits in the message. Newer files take precedence."""
    elements = {}
    remaining_bytes = MAX_TOTAL_INLINE_BYTES
    for file in reversed(list(files)):
        max_size = min(MAX_INLINE_FILE_BYTES, remaining_bytes)
        with suppress(InvalidRequestError, ToolError, TimeoutError):
            if file.media_type in (WORD, POWERPOINT):
                text, encoding = await _call_in_child(
                    "agents.formats.extraction:read_text",
                    path=await run_files.get_path(file),
                    name=file.name,
                    media_type=file.media_type,
                    offset=0,
                    length=max_size + 1,
                )
                size = len(text.encode())
            elif is_text(file.media_type) and file.size <= max_size:
                path = await run_files.get_path(file)
                text, encoding = await asyncio.to_thread(_read_whole_text, path, file.name)
                size = file.size
            else:
                continue
            if size <= max_size:
                attribute = f' encoding="{encoding}"' if is_legacy_encoding(encoding) else ""
                content = escape_system_marker(sanitize_text(text))
                elements[file.name] = f'\n\n<file name="{file.name}"{attribute}>\n{content}\n</file>'
                remaining_bytes -= size
    return dict(reversed(elements.items()))


async def load_media(files: Collection[RunFile], run_files: RunFiles, model: Model) -> tuple[Media, ...]:
    """Return the images and PDFs that `model` accepts and that fit. Newer files take precedence."""
    accepted = [
        file for file in files if model.accepts_media_type("image/jpeg" if file.media_type == HEIC else file.media_type)
    ]
    image_tokens = TILED_IMAGE_TOKENS if "4o-mini" in model.model_id else IMAGE_TOKENS
    image_count = min(sum(file.media_type != PDF for file in accepted), MAX_TOTAL_MEDIA_TOKENS // image_tokens)
    max_bytes = min(MAX_IMAGE_BYTES, MAX_TOTAL_IMAGE_BYTES // max(image_count, 1))
    is_claude = model.provider == "anthropic" or "claude" in model.model_id.lower()
    max_side = CLAUDE_MAX_SIDE_PIXELS if is_claude else MAX_SIDE_PIXELS
    media = []
    remaining_tokens = MAX_TOTAL_MEDIA_TOKENS
    for file in reversed(accepted):
        path = await run_files.get_path(file)
        with suppress(ToolError, TimeoutError):
            tokens = image_tokens
            if file.media_type == PDF:
                tokens = PDF_PAGE_TOKENS * await _call_in_child("agents.formats.pdf:count_pages", path=path)
            if tokens <= remaining_tokens:
                item = Media(file.name, file.media_type, file.size, file.digest, tokens)
                item.content = await asyncio.to_thread(path.read_bytes)
                if file.media_type != PDF:
                    item = await _fit_image(item, path, max_bytes, max_side)
                media.append(item)
                remaining_tokens -= tokens
    return tuple(reversed(media))


async def _fit_image(image: Media, path: Path, max_bytes: int, max_side: int) -> Media:
    """Convert the image if it exceeds the limits. Its step records the original and the limits, to rebuild it from."""
    output_path = path.with_name(f"{path.name}.{max_bytes}.{max_side}")
    if not await asyncio.to_thread(output_path.exists):
        await _call_in_child(
            "agents.formats.images:convert_image_file",
            path=path,
            output_path=output_path,
            max_bytes=max_bytes,
            max_side=max_side,
        )
    converted = await asyncio.to_thread(output_path.read_bytes)
    if converted:
        image = replace(image, content=converted, max_bytes=max_bytes, max_side=max_side)
    signature = match_signature(image.content[:64])  # A tool may have declared the wrong type.
    return replace(image, media_type=signature[0]) if signature else image


def _read_whole_text(path: Path, name: str) -> tuple[str, str]:
    """Return the file's text and its encoding."""
    with open_text(path, name) as file:
        return file.read(), file.encoding


async def _call_in_child(function_path: str, **arguments: Any) -> Any:
    async with child_slots.acquire(), asyncio.timeout(CHILD_TIMEOUT_SECONDS):
        return await run_child(function_path, **arguments)
