"""Render a reply while it streams. Finished blocks are rendered once, so the cost does not grow with the reply."""

import asyncio
from functools import cache
from typing import Any, NamedTuple

import redis
import redis.asyncio
from django.conf import settings
from django.utils.html import format_html
from django.utils.safestring import mark_safe

from runs.events.publisher import build_text_key
from runsite.lib import process_pool
from runsite.lib.markdown.renderer import render_plain
from runsite.lib.markdown.streaming import Increment, render_increment

REDIS_TIMEOUT_SECONDS = 2


class TextPosition(NamedTuple):
    byte_offset: int = 0
    block_prefix: str = ""  # The Markdown that reopens the block, if the offset is inside one.


@cache
def _get_redis_client() -> redis.asyncio.Redis:
    return redis.asyncio.Redis.from_url(settings.REDIS_URL, socket_timeout=REDIS_TIMEOUT_SECONDS)


def render_empty_stream(run_id: int) -> str:
    return format_html('<div id="stream-{}" class="stream prose"></div>', run_id)


async def render_new_text(run_id: int, stream_id: int, position: TextPosition) -> tuple[str, TextPosition]:
    """Return the HTML of the text after `position`, and the position before which the HTML is final."""
    try:
        data: Any = await _get_redis_client().getrange(build_text_key(run_id, stream_id), position.byte_offset, -1)
    except redis.RedisError:
        return "", position
    text = data.decode(errors="replace")
    if not text:
        return "", position
    try:
        increment = await asyncio.wrap_future(process_pool.submit(render_increment, position.block_prefix, text))
    except process_pool.ComputationError:
        increment = Increment(render_plain(text), len(text), "", "")
    settled_bytes = len(text[: increment.settled_length].encode())
    next_position = TextPosition(position.byte_offset + settled_bytes, increment.block_prefix)
    settled_html = _render_segment(run_id, position, increment.settled_html)
    unsettled_html = _render_segment(run_id, next_position, increment.unsettled_html)
    return settled_html + unsettled_html, next_position


def _render_segment(run_id: int, start: TextPosition, html: str) -> str:
    if not html:
        return ""
    template = '<div id="text-{0}-{1}" data-into="stream-{0}"{2}>{3}</div>'
    continues_attribute = mark_safe(" data-continues" if start.block_prefix else "")
    return format_html(template, run_id, start.byte_offset, continues_attribute, mark_safe(html))
