"""The argument of a workflow node's function."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from runsite.sdk.errors import AgentError
from runsite.sdk.pipe import Pipe
from runsite.sdk.protocol import Json, NodeInput
from runsite.sdk.redaction import Redactor
from runsite.sdk.session import Session
from runsite.sdk.turn import Turn
from runsite.sdk.values.packing import ValuePacker, unpack_value


def track_opened_files() -> set[str]:
    """Return a set that collects the files which Python opens in the working directory. It misses opens from C."""
    prefix = f"{Path.cwd()}/"
    opened_files: set[str] = set()

    def handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100  # Unlike resolve(), it reads nothing.
            if path.startswith(prefix):
                opened_files.add(path.removeprefix(prefix))

    sys.addaudithook(handle_audit_event)
    return opened_files


class Inputs(Mapping[str, Any]):
    """A node's inputs by port. Each is fetched from the worker on first access, so the trace records what was read."""

    def __init__(self, turn: Turn, ports: list[str], dataset_directory: Path) -> None:
        self._turn = turn
        self._ports = ports
        self._dataset_directory = dataset_directory
        self._values: dict[str, Any] = {}

    def __getitem__(self, port: str) -> Any:
        if port not in self._values:
            packed_value = self._turn.call("input", "", port=str(port)).result()
            if port not in self._ports:
                raise KeyError(f"The input {port} is not wired, or its node gave no such output.")
            self._values[port] = unpack_value(packed_value, self._dataset_directory)
        return self._values[port]

    def __contains__(self, port: object) -> bool:
        return port in self._ports

    def __iter__(self) -> Iterator[str]:
        return iter(self._ports)

    def __len__(self) -> int:
        return len(self._ports)


class Node(Session):
    """A session that also has `inputs` and `params`. It keeps no state, history or memories."""

    def __init__(self, pipe: Pipe, node_input: NodeInput, redactor: Redactor) -> None:
        super().__init__(pipe, node_input, redactor)
        self.name = node_input["name"]
        self.params = node_input["params"]
        self.inputs = Inputs(self._turn, node_input["found"], Path(node_input["folder"]))

    def fetch(self, url: str) -> Any:
        """Return the readable text of a web page, or the content of a text file."""
        return self.call("fetch_url", url=url)

    def write(self, name: str, content: str | bytes) -> Any:
        """Add a file to the run, which users can view and download."""
        return self._write_file("write_file", name, content.encode() if isinstance(content, str) else bytes(content))

    def _pack_outputs(self, outputs: Any) -> dict[str, Json]:
        if outputs is None:
            outputs = {}
        if not isinstance(outputs, Mapping) or not all(isinstance(port, str) for port in outputs):
            raise AgentError(f"A node returns a dict of its outputs by name, and this gave {type(outputs).__name__}.")
        packer = ValuePacker(self._upload, self._redactor)
        packed_outputs = {}
        non_finite_ports = []
        for port, value in outputs.items():
            packer.is_finite = True
            packed_outputs[port] = packer.pack(value)
            if not packer.is_finite:
                non_finite_ports.append(port)
        return {"outputs": packed_outputs, "previews": packer.previews, "not_finite": non_finite_ports}
