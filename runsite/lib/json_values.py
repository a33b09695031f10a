"""Converting arbitrary Python values to JSON values that Postgres can store."""

import asyncio
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import orjson
from pydantic import BaseModel

Json = Any  # A JSON value whose shape is not known statically.

MAX_DEPTH = 50
MAX_INLINE_ITEMS = 2000
MAX_INLINE_CHARACTERS = 100_000
SURROGATE = re.compile("[\ud800-\udfff]")


def as_text(value: Json) -> str:
    """Return a string unchanged, and any other value as compact JSON."""
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def sanitize_text(text: str) -> str:
    """Replace NUL with its visible symbol, and surrogates with the replacement character."""
    text = text.replace("\0", "␀")
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def sanitize_json(value: object, depth: int = 0, ancestor_ids: tuple[int, ...] = ()) -> Json:
    """Return a storable copy of `value`. `ancestor_ids` are the ids of the enclosing containers, to detect cycles."""
    match value:
        case str():
            return sanitize_text(str.__str__(value))
        case None | bool():
            return value
        case int():
            return int(value) if abs(value) < 2**63 else _format_large_integer(value)
        case float():
            return float(value) if math.isfinite(value) else str(value)
        case bytes() | bytearray():
            return sanitize_text(value.decode(errors="backslashreplace"))
        case _ if depth >= MAX_DEPTH or id(value) in ancestor_ids:
            return "[nested too deeply]"
        case BaseModel():
            return sanitize_json(value.model_dump(), depth, ancestor_ids)
        case Mapping():
            container_ids = (*ancestor_ids, id(value))
            return {
                sanitize_text(str(key)): sanitize_json(item, depth + 1, container_ids) for key, item in value.items()
            }
        case list() | tuple() | set() | frozenset():
            container_ids = (*ancestor_ids, id(value))
            return [sanitize_json(item, depth + 1, container_ids) for item in value]
    return sanitize_text(str(value))


def _format_large_integer(value: int) -> str:
    return str(value) if value.bit_length() < 14_000 else hex(value)  # Python prints at most 4,300 digits.


def _is_small(value: object) -> bool:
    """Takes bounded time, however large `value` is."""
    pending = [value]
    item_count = 0
    character_count = 0
    while pending:
        item = pending.pop()
        if isinstance(item, str | bytes):
            character_count += len(item)
        elif isinstance(item, dict | list | tuple | set):
            item_count += len(item)
            if item_count > MAX_INLINE_ITEMS:
                return False
            pending += item.values() if isinstance(item, dict) else item
    return character_count <= MAX_INLINE_CHARACTERS


async def offload_if_large[V, T](function: Callable[[V], T], value: V) -> T:
    """Call a pure-Python `function` that traverses `value`: inline if that is small, and otherwise on a thread."""
    return function(value) if _is_small(value) else await asyncio.to_thread(function, value)
