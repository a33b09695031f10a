"""Render a growing text so that each update costs only what was added, even inside one long block."""

import re
from typing import NamedTuple

from runsite.lib.markdown.renderer import create_parser, render_html

MAX_UNSETTLED_LENGTH = 4000

_block_parser = create_parser().disable(["inline", "linkify", "tables", "direction"])


class Increment(NamedTuple):
    """Settled text is final and is rendered once. Unsettled text is rendered again by the next update."""

    settled_html: str
    settled_length: int
    unsettled_html: str
    # The header of the table, or the opening fence of the code block, that the unsettled text continues.
    block_prefix: str


def _split_lines(text: str) -> list[str]:
    return re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)


def split_settled(text: str) -> tuple[str, str]:
    """Split off the blocks that appended text cannot change. The last block may still merge with the one before."""
    starts = [token.map[0] for token in _block_parser.parse(text) if token.level == 0 and token.map]
    if len(starts) < 3:
        return "", text
    lines = _split_lines(text)
    return "".join(lines[: starts[-2]]), "".join(lines[starts[-2] :])


def _split_long_block(text: str) -> tuple[int, str]:
    """Return an index near the end of `text` at which to split it, and the block prefix for the remainder."""
    min_index = len(text) - MAX_UNSETTLED_LENGTH // 2
    index = text.rfind("\n", min_index) + 1 or text.rfind(" ", min_index) + 1 or len(text)
    # One more character shows whether the last block is still open.
    tokens = _block_parser.parse(f"{text[:index]}x")
    lines = _split_lines(text)
    blocks = [(token.type, token.map[0]) for token in tokens if token.level == 0 and token.map]
    block_type, first_line = blocks[-1] if blocks else ("", 0)
    if block_type in ("table_open", "fence"):
        prefix = "".join(lines[first_line : first_line + (2 if block_type == "table_open" else 1)])
        return index, prefix if len(prefix) <= MAX_UNSETTLED_LENGTH // 2 else ""
    if block_type.endswith("list_open"):
        item_line = max(token.map[0] for token in tokens if token.level == 1 and token.map)
        item_index = sum(map(len, lines[:item_line]))
        return item_index if item_index >= min_index else index, ""
    return index, ""


def _render_part(text: str, *, is_continuation: bool) -> str:
    html = render_html(text)
    if is_continuation and html.startswith("<table"):
        return re.sub(r"(?s)<thead>.*?</thead>", "", html, count=1)
    return html


def render_increment(block_prefix: str, text: str) -> Increment:
    """`text` is what follows the settled part, and `block_prefix` comes from the previous increment."""
    settled, unsettled = split_settled(block_prefix + text)
    next_prefix = "" if settled else block_prefix
    if len(unsettled) > MAX_UNSETTLED_LENGTH:
        index, next_prefix = _split_long_block(unsettled)
        settled += unsettled[:index]
        unsettled = next_prefix + unsettled[index:]
    return Increment(
        settled_html=_render_part(settled, is_continuation=bool(block_prefix)),
        settled_length=len(settled) - len(block_prefix) if settled else 0,
        unsettled_html=_render_part(unsettled, is_continuation=bool(next_prefix)),
        block_prefix=next_prefix,
    )
