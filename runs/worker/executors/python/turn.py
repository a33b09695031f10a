"""One turn of a Python agent, from the call of its function to its outcome."""

import asyncio
import itertools
import shutil
from collections.abc import Awaitable
from typing import Any

from pydantic import ValidationError

from agents.llm.messages import TextMessage
from agents.runtime.journal import GracefulStop, RunOutcome
from agents.sandbox import protocol
from agents.sandbox.host import UserCodeError
from agents.tools.registry import RunFile
from runs.events.publisher import StreamedText
from runs.models import Artifact, Stage
from runs.services.files import select_latest_files
from runs.services.replayability import list_external_calls
from runs.worker.context.run_context import RunContext
from runs.worker.executors.python.model_calls import ModelCallHandler
from runs.worker.executors.python.replay import CallMatcher
from runs.worker.executors.python.scopes import Scope, ScopeTracker
from runs.worker.executors.python.tool_calls import ToolCallHandler
from runs.worker.executors.python.uploads import Uploads
from runs.worker.executors.stage_resources import StageResources
from runs.worker.executors.stage_specs import StageSpec
from runs.worker.journal.rows import StepRow
from runs.worker.steps.attachments import load_inline_texts
from runsite.lib.database.async_calls import retry_database_call
from runsite.sdk.errors import AgentError
from runsite.sdk.redaction import StreamRedactor

NOT_RESUMABLE = RunOutcome("interrupted", "Its worker stopped, and this agent cannot be replayed from its record.")
MAX_LOG_LINES = 2000
MAX_LOG_LINE_LENGTH = 4000
MAX_ANSWER_LENGTH = 1_000_000
MAX_CONCURRENT_CALLS = 200
MAX_FILENAME_BYTES = 240

type CallRequest = protocol.ToolCallRequest | protocol.ModelCallRequest
type StageFields = dict[str, Any]  # Values to store in the stage's row.

# A host is reused, so each message names its turn.
_turn_ids = itertools.count(1)


class CodeTurn:
    """Calls the agent's function in the host of `resources`, and serves its requests until it returns.

    Create it in the task that calls `run`. A workflow's `NodeFunctionCall` overrides the methods that differ for nodes.
    """

    HOST_METHOD = "chat"

    def __init__(self, context: RunContext, stage: Stage, spec: StageSpec, resources: StageResources) -> None:
        assert resources.host
        self._context = context
        self._stage = stage
        self._spec = spec
        self._resources = resources
        self._host = resources.host
        self._turn_id = next(_turn_ids)
        self._is_replayable = spec.config.replay and bool(self._host.load_result["replays"])
        self._scopes = ScopeTracker(context, stage)
        self._task = asyncio.current_task()
        self._request_tasks: set[asyncio.Task[None]] = set()
        self._abort_cause: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._text_chunks: dict[str | None, list[str]] = {}  # By draft id. Those of the answer are under None.
        self._stream_redactor = StreamRedactor(self._host.redactor)
        self._uploads = Uploads()
        self._text_length = 0
        self._log_line_count = 0

    async def run(self) -> RunOutcome:
        context = self._context
        stage = self._stage
        attempt = context.run.attempt
        if stage.input.get("began") == attempt:
            return NOT_RESUMABLE
        steps = self._scopes.list_recorded_steps()
        if list_external_calls(steps):
            if list_external_calls(step for step in steps if step.attempt == attempt):
                return NOT_RESUMABLE
            self._is_replayable = False
        context.stages.request_tasks[stage.pk] = self._request_tasks
        try:
            if not self._is_replayable:
                context.lease.unreplayable_stage_ids.add(stage.pk)
                await context.writer.update_stage(stage, input={**stage.input, "began": attempt})
            return await self._run_code(steps if self._is_replayable else [])
        finally:
            context.lease.unreplayable_stage_ids.discard(stage.pk)
            context.activity.blocked_tasks.discard(self._task)
            del context.stages.request_tasks[stage.pk]
            self._uploads.close()

    async def _run_code(self, steps: list[StepRow]) -> RunOutcome:
        context = self._context
        run = context.run
        await self._scopes.start(is_replayable=self._is_replayable)
        matcher = CallMatcher(steps, context.inbox.interrupts, run.attempt, run.last_step)
        self._model_calls = ModelCallHandler(context, self._spec, self._resources, self._stage.pk, matcher)
        self._tool_calls = ToolCallHandler(context, self._host, self._spec, self._resources.tools, matcher)
        # The page identifies a stream by its step number. This stream has no step, and restarts with each lease.
        with StreamedText(run.pk, -run.epoch) as self._stream:
            async with asyncio.TaskGroup() as self._task_group:
                outcome, stage_fields = await self._call_host(await self._build_arguments())
                await self._wait_for_requests(is_code_running=outcome.status in ("stopped", "halted"))
        self._scopes.mark_active()
        if any(stage_fields.values()) or self._stage.input.get("state"):
            await context.writer.update_stage(self._stage, **stage_fields)
        return outcome

    async def _build_arguments(self) -> dict[str, Any]:
        """Return the arguments of `HOST_METHOD`."""
        context = self._context
        uploads: list[RunFile] = []
        if context.attachments:
            artifacts = context.run.artifacts.filter(origin=Artifact.Origin.UPLOAD).order_by("pk")
            uploads = list((await retry_database_call(select_latest_files, artifacts)).values())
        attachments = [await self._copy_attachment(file) for file in uploads]
        inline_texts = await load_inline_texts(uploads, context.files)
        text = self._spec.goal + "".join(inline_texts.values())
        return {**self._build_session_arguments(), "text": text, "attachments": attachments}

    async def _copy_attachment(self, file: RunFile) -> dict[str, Any]:
        """Copy `file` into the host's directory, and return its description for the SDK."""
        filename = file.name.encode()[-MAX_FILENAME_BYTES:].decode(errors="ignore")
        source_path = await self._context.files.get_path(file)
        await asyncio.to_thread(shutil.copy, source_path, self._host.directory / "files" / filename)
        path_in_host = self._host.plan.host_directory / "files" / filename
        return {"name": file.name, "media_type": file.media_type, "size": file.size, "path": str(path_in_host)}

    def _build_session_arguments(self) -> dict[str, Any]:
        run = self._context.run
        spec = self._spec
        messages = [message for message in spec.history if isinstance(message, TextMessage)]
        return {
            "turn": self._turn_id,
            "id": str(run.conversation or run.pk),
            "run_id": run.pk,
            "user": spec.username,
            "instructions": spec.config.instructions,
            "history": [{"role": message.role, "content": message.text} for message in messages],
            "state": self._stage.input.get("state", {}),
        }

    async def _call_host(self, arguments: dict[str, Any]) -> tuple[RunOutcome, StageFields]:
        """Return when the function returns or raises, the run stops, or the turn is aborted."""
        host = self._host
        host.listener = self._receive_message
        call = asyncio.ensure_future(host.call(self.HOST_METHOD, **arguments))
        stop = asyncio.ensure_future(self._context.lease.wait_for_stop())
        try:
            await asyncio.wait([call, stop, self._abort_cause], return_when=asyncio.FIRST_COMPLETED)
            if self._abort_cause.done():
                raise self._abort_cause.result()
            if not call.done():
                raise stop.result()
            return await self._handle_return_value(call.result())
        except GracefulStop as cause:
            host.is_tainted = True
            return RunOutcome(cause.status, cause.reason, self._get_partial_answer()), {"trace": host.output_tail}
        except UserCodeError as error:
            is_output_in_trace = error.trace.startswith(host.output_tail[:20])
            trace = error.trace if is_output_in_trace else f"{error.trace}\n{host.output_tail}"
            outcome = RunOutcome("failed", self._describe_error(error), self._get_partial_answer())
            return outcome, {"trace": trace.strip()}
        finally:
            host.listener = None
            if not call.done():
                host.is_tainted = True
            call.cancel()
            stop.cancel()
            # Retrieve any exception, so that asyncio does not log it as unhandled.
            call.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _handle_return_value(self, return_value: Any) -> tuple[RunOutcome, StageFields]:
        answer = self._get_partial_answer() if None in self._text_chunks else ""
        stage_fields: StageFields = {"trace": self._host.output_tail}
        if not self._stage.is_node:  # A node's `data` is its `NodeResult`.
            stage_fields["data"] = return_value["state"]
        return RunOutcome("completed", "" if answer.strip() else "The agent said nothing.", answer), stage_fields

    def _describe_error(self, error: UserCodeError) -> str:
        return str(error)

    async def _send_input(self, request: protocol.InputRequest) -> None:
        raise UserCodeError("Only a workflow's node has inputs.")

    def _may_upload(self, tool_name: str) -> bool:
        """Whether a call of `tool_name` may save uploaded content as a file."""
        tool = self._tool_calls.tools.get(tool_name)
        return tool is not None and tool.capabilities.accepts_upload

    def _get_partial_answer(self) -> str:
        """Return the answer so far or, without one, the latest draft."""
        chunks = self._text_chunks.get(None) or next(reversed(self._text_chunks.values()), ())
        return self._host.redactor.redact("".join(chunks))  # A secret may span several chunks.

    async def _wait_for_requests(self, *, is_code_running: bool) -> None:
        """Wait until the calls in flight are recorded. In a chat turn, the stop cancels them."""
        if not self._request_tasks:
            return
        self._host.is_tainted = True
        if self._stage.is_root:
            self._context.lease.apply_signals("stopped", "The turn had ended.")
        if not self._is_replayable and not is_code_running:
            # No code is left to report the result of a framework's own tool.
            self._host.terminate("The turn ended before this call did.")
        self._scopes.mark_active()
        await self._context.activity.wait_until(lambda: not self._request_tasks)

    def _abort_turn(self, cause: Exception) -> None:
        if not self._abort_cause.done():
            self._abort_cause.set_result(cause)

    async def _receive_message(self, message: dict[str, Any]) -> None:
        """Called for one message at a time, in order. Calls get their own tasks; other messages block later ones."""
        if message["turn"] != self._turn_id or self._abort_cause.done() or (self._task and self._task.cancelling()):
            return
        self._scopes.mark_active()
        try:
            request = protocol.parse_host_message(message)
            match request:
                case protocol.TextRequest():
                    self._append_text(request)
                case protocol.LogRequest():
                    await self._record_log_line(request)
                case protocol.OpenStageRequest():
                    await self._scopes.open_scope(request)
                case protocol.CloseStageRequest():
                    await self._scopes.close_scope(request)
                case protocol.UsageRequest():
                    await self._model_calls.record_usage(self._scopes.get_scope(request.stage).stage, request)
                case protocol.InputRequest():
                    await self._send_input(request)
                case protocol.ChunkRequest():
                    await self._uploads.append(request)
                case _:
                    self._start_call(request)
        except GracefulStop as cause:
            self._abort_turn(cause)
        except ValidationError as error:
            self._reject_message(message, error)
        if self._host.listener:
            self._scopes.reset_idle_timer()

    def _reject_message(self, message: dict[str, Any], error: ValidationError) -> None:
        """A message with an `id` awaits a response, and gets an error. Any other invalid message fails the turn."""
        details = error.errors()[0]
        problem = f"{'.'.join(map(str, details['loc'][1:]))}: {details['msg']}"
        if "id" not in message:
            raise UserCodeError(f"The agent asked for something that is not valid. {problem}.") from None
        self._host.send(id=message["id"], error="AgentError", message=f"The call is not valid. {problem}.")

    def _append_text(self, request: protocol.TextRequest) -> None:
        self._text_length += len(request.text) + 1
        if self._text_length > MAX_ANSWER_LENGTH:
            raise UserCodeError(f"The agent's answer is longer than {MAX_ANSWER_LENGTH:,} characters.")
        if not request.text:
            return
        has_drafts = any(draft is not None for draft in self._text_chunks)
        if self._stage.is_root and (request.draft is not None or not has_drafts):
            separator = "\n\n" if self._text_chunks and request.draft not in self._text_chunks else ""
            if text := self._stream_redactor.feed(separator + request.text):
                self._stream.append(text)
        self._text_chunks.setdefault(request.draft, []).append(request.text)

    async def _record_log_line(self, request: protocol.LogRequest) -> None:
        stage_id = self._scopes.get_scope(request.stage).stage.pk
        self._log_line_count += 1
        if self._scopes.recorded_line_counts[stage_id] > 0:  # It was recorded before this replay.
            self._scopes.recorded_line_counts[stage_id] -= 1
            return
        if self._log_line_count <= MAX_LOG_LINES:
            text = request.text[:MAX_LOG_LINE_LENGTH] or " "
        elif self._log_line_count == MAX_LOG_LINES + 1:
            text = "Further lines are left out."
        else:
            return
        self._context.recorder.log_event(stage_id, "output", text)
        await self._context.recorder.flush()

    def _start_call(self, request: CallRequest) -> None:
        if len(self._request_tasks) >= MAX_CONCURRENT_CALLS:
            raise UserCodeError(f"The agent made more than {MAX_CONCURRENT_CALLS} calls at once.")
        if not self._is_replayable:
            request.unplaced = True  # Its positions must differ from those of an earlier attempt.
        scope = self._scopes.get_scope(request.stage)
        scope.request_count += 1
        self._context.activity.add_branches(1)
        self._request_tasks.add(self._task_group.create_task(self._serve_call(scope, request)))

    async def _serve_call(self, scope: Scope, request: CallRequest) -> None:
        try:
            value = await self._dispatch_call(scope.stage, request)
            self._update_replayability()
            self._host.send(id=request.id, value=value)
        except AgentError as error:
            self._host.send(id=request.id, error=type(error).__name__, message=str(error))
        except (GracefulStop, UserCodeError) as cause:
            self._abort_turn(cause)  # The code cannot catch a stop or a limit.
        scope.request_count -= 1
        self._request_tasks.discard(asyncio.current_task())
        if self._host.listener:
            self._scopes.reset_idle_timer()
        self._context.activity.remove_branch()

    def _dispatch_call(self, stage: Stage, request: CallRequest) -> Awaitable[dict[str, Any]]:
        if isinstance(request, protocol.ToolCallRequest):
            planned_by = 0 if request.approval else self._model_calls.claim_planned_call(request.name)
            self._update_replayability()
            write_tool = None
            if request.upload in self._uploads.files and self._may_upload(request.name):
                write_tool = self._uploads.build_write_tool(request.name, request.upload)
            return self._tool_calls.call_tool(stage, request, planned_by, write_tool)

        def on_text(text: str) -> None:
            if request.stream and text:
                self._host.send(id=request.id, text=text)

        return self._model_calls.request_reply(stage, request, self._tool_calls.tools, on_text)

    def _update_replayability(self) -> None:
        if self._model_calls.has_external_calls:
            self._context.lease.unreplayable_stage_ids.add(self._stage.pk)
        elif self._is_replayable:
            self._context.lease.unreplayable_stage_ids.discard(self._stage.pk)
