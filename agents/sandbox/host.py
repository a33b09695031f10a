"""The worker's side of one host process. Everything that the process sends is untrusted."""

import asyncio
import itertools
import json
import os
import signal
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import orjson

from agents.config.kinds import AgentKind
from agents.sandbox import bubblewrap
from agents.sandbox.launch import HostSpec, prepare_launch
from agents.sandbox.proxy import start_proxy
from runsite.lib.json_values import Json, sanitize_json, sanitize_text
from runsite.sdk.pipe import MAX_LINE_BYTES
from runsite.sdk.redaction import Redactor

MAX_OUTPUT_TAIL_LENGTH = 8000
MAX_TRACEBACK_LENGTH = 200_000
MAX_ERROR_MESSAGE_LENGTH = 2000
MAX_INLINE_LINE_BYTES = 100_000  # A longer line is parsed in a thread.
MAX_OUTPUT_BYTES_PER_SECOND = 20e6
RESOURCE_CHECK_INTERVAL_SECONDS = 1


class UserCodeError(Exception):
    """A failure of users' code. Its message may be shown to anyone who can see the run.

    `trace` is visible only in the full steps. `full_message` adds the text of an exception that is not the SDK's.
    """

    def __init__(self, message: str, trace: str = "", full_message: str = "") -> None:
        super().__init__(message)
        self.trace = trace
        self.full_message = full_message or message


class Host:
    """A child process that runs a revision's code, and exchanges lines of JSON with the worker.

    `listener` receives every message that is not the response to a `call`. `output` is the end of the process's stderr.
    """

    def __init__(self, spec: HostSpec) -> None:
        self.spec = spec
        self.listener: Callable[[Json], Awaitable[None]] | None = None
        self.redactor = Redactor(value for _, value in spec.secrets)
        self._reset_process_state()

    def _reset_process_state(self) -> None:
        self.load_result: dict[str, Json] = {}
        # A tainted host is not reused: code of an earlier call may still run in it, or a node's state could affect
        # the next node.
        self.is_tainted = self.spec.revision.config.kind is AgentKind.WORKFLOW
        self.output = b""
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="runsite-host-", ignore_cleanup_errors=True)
        self.directory = Path(self._temporary_directory.name)
        self._process: Process | None = None
        self._proxy: asyncio.AbstractServer | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._pending_calls: dict[int, asyncio.Future[Json]] = {}
        self._call_ids = itertools.count(1)
        self._initial_scratch_files: set[tuple[str, int]] = set()  # Those that importing the code created.
        self._termination_reason = ""
        self._is_suspended = False

    async def start(self) -> None:
        """Start the process and load the code. Raises UserCodeError."""
        try:
            self.plan = await asyncio.to_thread(prepare_launch, self.spec, self.directory)
            if self.plan.load_arguments["proxy"]:
                self._proxy = await start_proxy(self.directory / "proxy", self.spec.hosts)
            process = await asyncio.create_subprocess_exec(
                *self.plan.command,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env=self.plan.environment,
                start_new_session=True,
                limit=MAX_LINE_BYTES,
            )
        except OSError as error:
            raise UserCodeError(f"The agent's code could not be started: {error.strerror}.", str(error)) from None
        self._process = process
        self._tasks = [asyncio.create_task(self._read_messages(process))]
        self._output_task = asyncio.create_task(self._read_output(process))
        self._tasks.append(self._output_task)
        if self.plan.is_sandboxed:
            self._tasks.append(asyncio.create_task(self._enforce_resource_limits(process)))
        self.load_result = await self.call("load", **self.plan.load_arguments)
        if self.plan.is_sandboxed and not self.is_tainted:
            self._initial_scratch_files = await asyncio.to_thread(bubblewrap.list_scratch_files, process.pid)

    async def restart(self) -> None:
        """Replace a process that has ended with a new one, keeping the listener."""
        self._reset_process_state()
        await self.start()

    @property
    def is_alive(self) -> bool:
        return not self._termination_reason

    def send(self, **message: Json) -> None:
        if self.is_alive and self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))

    async def call(self, method: str, /, **arguments: Json) -> Json:
        """Call `method` in the host and return its value. Raises UserCodeError."""
        if not self.is_alive:
            raise UserCodeError(self._termination_reason)
        call_id = next(self._call_ids)
        response = asyncio.get_running_loop().create_future()
        self._pending_calls[call_id] = response
        self.send(id=call_id, call=method, **{"with": arguments})
        try:
            return await response
        except asyncio.CancelledError:
            self.is_tainted = True
            self.send(cancel=call_id)
            raise
        finally:
            del self._pending_calls[call_id]

    def terminate(self, reason: str = "The agent's process was ended.") -> None:
        """Kill the process group, and fail the pending calls with `reason`."""
        if not self.is_alive:
            return
        self._termination_reason = reason
        self._send_signal(signal.SIGKILL)
        for response in self._pending_calls.values():
            if not response.done():
                response.set_exception(UserCodeError(reason, self.output_tail))
        for task in self._tasks:
            task.cancel()
        if self._proxy:
            self._proxy.close()
        if self._process:
            # Unread output would keep the pipes open, and asyncio has no public way to close them.
            self._process._transport.close()  # type: ignore[attr-defined]
        asyncio.get_running_loop().run_in_executor(None, self._temporary_directory.cleanup)

    def set_suspended(self, is_suspended: bool) -> None:
        """Stop or resume a sandboxed process, which must get no CPU time between runs. This clears `output`."""
        self._is_suspended = is_suspended
        self.output = b""
        if self.plan.is_sandboxed:
            self._send_signal(signal.SIGSTOP if is_suspended else signal.SIGCONT)

    async def has_residual_state(self) -> bool:
        """Return whether a run left processes or scratch files in the sandbox, which the next run must not find."""
        if not self.plan.is_sandboxed or self._process is None:
            return False
        return await asyncio.to_thread(bubblewrap.has_residual_state, self._process.pid, self._initial_scratch_files)

    @property
    def output_tail(self) -> str:
        """The redacted end of `output` under a heading, or an empty string if there is no output."""
        text = self.redactor.redact(sanitize_text(self.output.decode(errors="replace")))
        if len(self.output) >= self._max_output_bytes:  # Truncation may have left the end of a secret at its start.
            text = text[self.redactor.max_length :]
        return f"The end of its output:\n{text[-MAX_OUTPUT_TAIL_LENGTH:]}" if text.strip() else ""

    @property
    def _max_output_bytes(self) -> int:
        return MAX_OUTPUT_TAIL_LENGTH + self.redactor.max_length

    def _send_signal(self, signal_number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if self._process:
                os.killpg(self._process.pid, signal_number)

    def _parse_line(self, line: bytes) -> Json:
        return self.redactor.redact(sanitize_json(json.loads(line)))  # orjson rejects NaN and unpaired surrogates.

    async def _read_messages(self, process: Process) -> None:
        assert process.stdin and process.stdout
        try:
            while True:
                line = await process.stdout.readline()
                if not line.endswith(b"\n"):
                    break
                if len(line) > MAX_INLINE_LINE_BYTES:
                    message = await asyncio.to_thread(self._parse_line, line)
                else:
                    message = self._parse_line(line)
                await self._dispatch_message(message)
                del message  # It can be large, and the next line may take long to arrive.
                with suppress(ConnectionError):
                    await process.stdin.drain()
                await asyncio.sleep(0)  # Yield to other runs, however much the process sends.
            await asyncio.wait([asyncio.ensure_future(process.wait()), self._output_task], timeout=1)
            self.terminate(f"The agent's process ended, with code {process.returncode}.")
        except UserCodeError as error:
            self.terminate(str(error))
        except Exception as error:
            self.output += f"\n{error!r}"[:MAX_OUTPUT_TAIL_LENGTH].encode(errors="replace")
            self.terminate("The agent's process sent something that Runsite cannot read.")

    async def _dispatch_message(self, message: Json) -> None:
        if "answers" not in message:
            if self.listener:
                await self.listener(message)
            return
        response = self._pending_calls.get(message["answers"])
        if response is None or response.done():
            return
        if "error" in message:
            response.set_exception(_parse_error(message["error"]))
        else:
            response.set_result(message["value"])

    async def _read_output(self, process: Process) -> None:
        assert process.stderr
        while data := await process.stderr.read(2**20):
            self.output = (self.output + data)[-self._max_output_bytes :]
            # Backpressure: heavy output slows down only the process that writes it.
            await asyncio.sleep(len(data) / MAX_OUTPUT_BYTES_PER_SECOND)

    async def _enforce_resource_limits(self, process: Process) -> None:
        while True:
            if not self._is_suspended:
                violation = await asyncio.to_thread(bubblewrap.describe_exceeded_limit, process.pid)
                if violation:
                    self.terminate(f"The agent's code {violation}, and was ended.")
                    return
            await asyncio.sleep(RESOURCE_CHECK_INTERVAL_SECONDS)


def _parse_error(error: dict[str, str]) -> UserCodeError:
    """`error["message"]` is set only for the SDK's own exceptions, whose text may be shown to anyone."""
    public_message = error["message"] or f"The agent's code raised {error['type'][:100]}."
    full_message = error["message"] or f"{error['type']}: {error['text']}".removesuffix(": ")
    return UserCodeError(
        public_message[:MAX_ERROR_MESSAGE_LENGTH],
        error["traceback"][-MAX_TRACEBACK_LENGTH:],
        full_message[:MAX_ERROR_MESSAGE_LENGTH],
    )
