"""Packing a node's values as JSON, and unpacking them. Tables and arrays become dataset files, never pickles."""

import hashlib
import importlib
import io
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from runsite.sdk.errors import AgentError
from runsite.sdk.message import Attachment
from runsite.sdk.protocol import Json
from runsite.sdk.redaction import Redactor
from runsite.sdk.values import datetimes, tables
from runsite.sdk.values.table_redaction import redact_array, redact_table

MAX_INLINE_BYTES = 64 * 2**10
MAX_DEPTH = 40
PREVIEW_COLUMNS = 20
PREVIEW_LENGTH = 600


def build_dataset_reference(content: bytes, extension: str, shape: list[int] | None) -> dict[str, Json]:
    """Name a dataset by its hash, so that equal values have equal references. `extension` selects its reader."""
    name = f"data/{hashlib.sha256(content).hexdigest()[:20]}.{extension}"
    return {"$dataset": name, "format": extension.rpartition(".")[2], "shape": shape, "bytes": len(content)}


class ValuePacker:
    """Packs values, and calls `upload` with the name and content of each dataset.

    Values are redacted first, so that neither a truncated preview nor a compressed file contains a secret.
    `is_finite` becomes False when a packed value contains NaN or infinity.
    """

    def __init__(self, upload: Callable[[str, bytes], None], redactor: Redactor) -> None:
        self._upload = upload
        self._redactor = redactor
        self.previews: dict[str, Json] = {}
        self.is_finite = True

    def pack(self, value: Any) -> Json:
        packed = self._pack_nested(value, 0)
        text = json.dumps(packed, separators=(",", ":"))
        if len(text) <= MAX_INLINE_BYTES:
            return packed
        return self._store_dataset(text.encode(), "json", [len(packed)], {"text": text[:PREVIEW_LENGTH]})

    def _store_dataset(self, content: bytes, extension: str, shape: list[int] | None, preview: Json) -> Json:
        if extension != "json":  # The strings in JSON are already redacted.
            content = self._redactor.redact_file(content, "An output")
        reference = build_dataset_reference(content, extension, shape)
        name = reference["$dataset"]
        if name not in self.previews:
            self.previews[name] = preview
            self._upload(name, content)
        return reference

    def _pack_nested(self, value: Any, depth: int) -> Json:
        if value is None or type(value) is bool:
            return value
        if isinstance(value, str | int):
            value = self._redactor.redact(value)
        if isinstance(value, str):
            is_storable = "\0" not in value and (value.isascii() or value.encode(errors="replace").decode() == value)
            return value if is_storable else {"$text": json.dumps(value)}
        if isinstance(value, float):
            self.is_finite &= math.isfinite(value)
            return float(value) if math.isfinite(value) else {"$float": str(float(value))}
        if isinstance(value, int):
            return int(value) if abs(value) < 2**63 else {"$int": hex(value)}
        if depth > MAX_DEPTH:
            raise AgentError(f"An output is nested more than {MAX_DEPTH} levels deep, or holds itself.")
        if isinstance(value, list | tuple):
            return [self._pack_nested(item, depth + 1) for item in value]
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and key.isprintable() and not key.startswith("$") for key in value):
                return {self._redactor.redact(key): self._pack_nested(item, depth + 1) for key, item in value.items()}
            return {"$pairs": self._pack_nested(list(value.items()), depth)}
        return self._pack_object(value, depth)

    def _pack_object(self, value: Any, depth: int) -> Json:
        """Recognize a type by name, because its library may not be installed."""
        library = type(value).__module__.partition(".")[0]
        class_name = type(value).__name__
        type_name = f"{library}.{class_name}"
        if isinstance(value, bytes | bytearray):
            return self._store_dataset(bytes(value), "bin", None, None)
        packed_datetime = datetimes.pack_datetime(value, type_name)
        if packed_datetime:
            return packed_datetime
        if type_name == "numpy.ndarray":
            return self._pack_array(value)
        if library == "numpy" and isinstance(value, importlib.import_module("numpy").generic):
            return self._pack_nested(value.item(), depth + 1)
        if type_name in tables.TABLE_KINDS:
            return self._pack_table(value, tables.TABLE_KINDS[type_name])
        if type_name == "matplotlib.Figure":
            output = io.BytesIO()
            value.savefig(output, format="png", dpi=110)
            return self._store_dataset(output.getvalue(), "png", None, None)
        raise AgentError(
            f"An output cannot hold a value of type {class_name}. "
            "Make it a list or another JSON value, a date, bytes, a table, a NumPy array or a figure."
        )

    def _pack_array(self, array: Any) -> Json:
        numpy = importlib.import_module("numpy")
        if array.dtype.hasobject:
            raise AgentError("An array of Python objects could only be pickled. Give it a dtype, or make it a list.")
        array = redact_array(array, self._redactor)
        output = io.BytesIO()
        numpy.save(output, array, allow_pickle=False)
        self.is_finite &= array.dtype.kind not in "fc" or bool(numpy.isfinite(array).all())
        return self._store_dataset(output.getvalue(), "npy", list(array.shape), {"text": repr(array)[:PREVIEW_LENGTH]})

    def _pack_table(self, table: Any, table_kind: str) -> Json:
        output = io.BytesIO()
        cell_packer = ValuePacker(_reject_nested_dataset, self._redactor)
        try:
            table = redact_table(table, table_kind, self._redactor)
            rows, is_finite = tables.write_table(
                table_kind, table, output, lambda cell: cell_packer._pack_nested(cell, 0)
            )
        except ImportError as error:
            raise AgentError("A table is stored as Parquet. Add pyarrow to the requirements.") from error
        self.is_finite &= is_finite and cell_packer.is_finite
        preview = [[str(cell)[:100] for cell in list(row)[:PREVIEW_COLUMNS]] for row in rows]
        return self._store_dataset(output.getvalue(), f"{table_kind}.parquet", list(table.shape), {"rows": preview})


def _reject_nested_dataset(name: str, content: bytes) -> None:
    raise AgentError("A table's cells can hold JSON values and dates, but not a mix with bytes, arrays or tables.")


def _read_dataset(path: Path) -> Any:
    extension = path.name.partition(".")[2]
    match extension:
        case "json":
            return unpack_value(json.loads(path.read_bytes()), path.parent)
        case "npy":
            return importlib.import_module("numpy").load(path, allow_pickle=False)
        case "png" | "bin":
            return path.read_bytes()
    return tables.read_table(extension.removesuffix(".parquet"), path, lambda cell: unpack_value(cell, path.parent))


def unpack_value(value: Json, directory: Path) -> Any:
    """Reverse `ValuePacker.pack`. Datasets and attachments are read from `directory`."""
    match value:
        case list():
            return [unpack_value(item, directory) for item in value]
        case {"$dataset": str(name)}:
            return _read_dataset(directory / Path(name).name)
        case {"$file": name, "media_type": media_type, "bytes": size, "digest": digest}:
            return Attachment(name, media_type, size, directory / digest)
        case {"$float": text}:
            return float(text)
        case {"$int": text}:
            return int(text, 16)
        case {"$text": text}:
            return json.loads(text)
        case {"$time": type_name}:
            return datetimes.unpack_datetime(type_name, value.get("value"), value.get("zone"))
        case {"$pairs": pairs}:
            return {tuple(key) if isinstance(key, list) else key: item for key, item in unpack_value(pairs, directory)}
        case dict():
            return {key: unpack_value(item, directory) for key, item in value.items()}
    return value
