"""A run's files, and the view of them that one tool call has."""

import asyncio
import io
import shutil
import tempfile
from pathlib import Path

from agents.tools.registry import Collaboration, RunFile
from runs.models import Artifact, Stage
from runs.services.files import copy_file_to, store_file
from runs.worker.journal.recorder import WrittenFile
from runsite.lib.database.async_calls import retry_database_call


class RunFiles:
    """`current` has the latest version of each file, and `writers` the stage whose call wrote it. Both are by name."""

    def __init__(self, current: dict[str, RunFile], writers: dict[str, Stage]) -> None:
        self.current = current
        self.writers = writers
        self._directory: Path | None = None
        self._copied_digests: set[str] = set()
        self._copy_lock = asyncio.Lock()

    async def get_path(self, file: RunFile) -> Path:
        """Return the path of a local copy of `file`, which is made on first use."""
        if self._directory is None:
            self._directory = Path(tempfile.mkdtemp(prefix="runsite-run-"))
        path = self._directory / file.digest
        async with self._copy_lock:
            if file.digest not in self._copied_digests:
                await retry_database_call(copy_file_to, file, path)
                self._copied_digests.add(file.digest)
        return path

    async def delete_local_copies(self) -> None:
        if self._directory:
            await asyncio.to_thread(shutil.rmtree, self._directory, ignore_errors=True)


class CallWorkspace:
    """The `Workspace` of one call. Other calls do not see the files that it writes until its result is recorded."""

    def __init__(self, run_files: RunFiles, idempotency_key: str, collaboration: Collaboration) -> None:
        self._run_files = run_files
        self.idempotency_key = idempotency_key
        self.collaboration = collaboration
        self.written: list[WrittenFile] = []

    @property
    def files(self) -> dict[str, RunFile]:
        return self._run_files.current | {file.name: file for _, file in self.written}

    async def get_path(self, name: str) -> Path:
        return await self._run_files.get_path(self.files[name])

    async def write(self, name: str, content: bytes, origin: str = Artifact.Origin.MADE) -> RunFile:
        # Storing content before the commit is safe, because it is unreachable until an artifact row refers to it.
        file = await store_content(name, content)
        self.written.append((origin, file))
        return file


async def store_content(name: str, content: bytes) -> RunFile:
    """Store `content` without adding it to any run. Each retry gets a new stream."""
    return await retry_database_call(lambda: store_file(name, io.BytesIO(content)))
