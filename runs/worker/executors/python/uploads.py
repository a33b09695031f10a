"""Binary content that user code sends in chunks: the files that it writes, and a node's datasets."""

import asyncio
import tempfile
from typing import IO

from agents.sandbox.host import UserCodeError
from agents.sandbox.protocol import ChunkRequest
from agents.tools.builtin.artifacts import validate_file_name
from agents.tools.registry import Tool, Workspace
from runsite.lib.formatting import format_count

MAX_TOTAL_BYTES = 2**30
MAX_FILES = 200
WRITE_PARAMETERS = {
    "type": "object",
    "properties": {"name": {"type": "string"}},
    "required": ["name"],
    "additionalProperties": False,
}


class Uploads:
    """Temporary files, by the key that the SDK gives each upload."""

    def __init__(self) -> None:
        self.files: dict[str, IO[bytes]] = {}
        self._byte_count = 0

    async def append(self, chunk: ChunkRequest) -> None:
        self._byte_count += len(chunk.data)
        if self._byte_count > MAX_TOTAL_BYTES or len(self.files) > MAX_FILES:
            raise UserCodeError(
                f"Code makes at most {MAX_FILES} files and datasets, and {MAX_TOTAL_BYTES // 2**30} GB."
            )
        if chunk.key not in self.files:
            self.files[chunk.key] = tempfile.TemporaryFile()  # noqa: SIM115
        await asyncio.to_thread(self.files[chunk.key].write, chunk.data)

    def open_file(self, key: str) -> IO[bytes]:
        self.files[key].seek(0)
        return self.files[key]

    def build_write_tool(self, tool_name: str, key: str) -> Tool:
        """Return a tool that saves the upload `key` as one of the run's files."""

        async def write_upload(name: str, workspace: Workspace) -> str:
            validate_file_name(name)
            file = await workspace.write(name, await asyncio.to_thread(self.open_file(key).read))
            return f"Saved {name}, {format_count(file.size, 'byte')}"

        return Tool(
            tool_name,
            "",
            WRITE_PARAMETERS,
            write_upload,
            takes_workspace=True,
            emoji="💾",
            repeatable=True,
            timeout_seconds=600,
        )

    def close(self) -> None:
        for file in self.files.values():
            file.close()
