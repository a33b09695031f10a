"""Node values in the form that the SDK packs them: JSON, with references in place of datasets and files."""

import asyncio
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from agents.sandbox.host import Host, UserCodeError
from agents.tools.registry import RunFile
from runs.models.node_results import get_dataset_name
from runs.services.files import read_file
from runs.worker.context.run_context import RunContext
from runs.worker.context.run_files import RunFiles, store_content
from runsite.lib.database.async_calls import retry_database_call
from runsite.sdk.values.packing import MAX_INLINE_BYTES, build_dataset_reference

MAX_LOADED_BYTES = 32 * 2**20
SCAN_BLOCK_BYTES = 2**20
MAX_REFERENCE_BYTES = 100
PREVIEW_BYTES = 600
DATASET_REFERENCE = re.compile(rb'"\$dataset":"(data/[0-9a-f]{20}\.[a-z.-]{1,30})"')


class PackedList(NamedTuple):
    value: Any  # The list, or a reference to its dataset.
    previews: dict[str, Any]
    datasets: list[RunFile]


def is_truthy(value: Any) -> bool:
    """A dataset is true unless it has no rows."""
    if get_dataset_name(value):
        return value.get("shape") is None or 0 not in value["shape"][:1]
    return bool(value)


def is_too_large(value: Any, run_files: RunFiles) -> bool:
    """Whether `value` refers to a file that would hold the worker's GIL for too long while it is parsed."""
    file = run_files.current.get(get_dataset_name(value) or "")
    return file is not None and file.size > MAX_LOADED_BYTES


async def load_value(value: Any, run_files: RunFiles) -> Any:
    """Resolve a reference to JSON that is a dataset only because of its size. Return any other value unchanged."""
    name = get_dataset_name(value)
    if name is None or not name.endswith(".json") or name not in run_files.current:
        return value
    if is_too_large(value, run_files):
        raise UserCodeError(f"{name} is over {MAX_LOADED_BYTES // 2**20} MB, so only a node's function can read it.")
    content = await retry_database_call(read_file, run_files.current[name])
    try:
        return await asyncio.to_thread(orjson.loads, content)
    except orjson.JSONDecodeError:
        raise UserCodeError(f"{name} is not valid JSON.") from None


async def pack_list(items: list[Any]) -> PackedList:
    """Store `items` as a dataset if they exceed the inline size, as the SDK does."""
    content = orjson.dumps(items)
    if len(content) <= MAX_INLINE_BYTES:
        return PackedList(items, {}, [])
    reference = build_dataset_reference(content, "json", [len(items)])
    name = reference["$dataset"]
    file = await store_content(name, content)
    return PackedList(reference, {name: {"text": content[:PREVIEW_BYTES].decode(errors="ignore")}}, [file])


async def copy_referenced_files(value: Any, context: RunContext, host: Host) -> None:
    """Copy the files that `value` refers to, directly or through JSON datasets, into the host's directory."""
    for name in set(await asyncio.to_thread(list, _iter_referenced_names(value))):
        is_attachment = name in context.attachments
        file = context.attachments.get(name) or context.files.current.get(name)
        if file is None:
            continue
        target_path = host.directory / "files" / (file.digest if is_attachment else Path(name).name)
        if target_path.exists():
            continue
        await asyncio.to_thread(shutil.copy, await context.files.get_path(file), target_path)
        if not is_attachment and name.endswith(".json"):
            await copy_referenced_files(await asyncio.to_thread(_scan_references, target_path), context, host)


def _iter_referenced_names(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and ("$dataset" in value or "$file" in value):
        yield str(value.get("$dataset") or value["$file"])
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, list | dict):
                yield from _iter_referenced_names(item)


def _scan_references(path: Path) -> list[dict[str, str]]:
    """Return the dataset references in a JSON file, without parsing it."""
    names = set()
    window = b""
    with path.open("rb") as file:
        while block := file.read(SCAN_BLOCK_BYTES):
            window = window[-MAX_REFERENCE_BYTES:] + block
            names.update(DATASET_REFERENCE.findall(window))
    return [{"$dataset": name.decode()} for name in names]
