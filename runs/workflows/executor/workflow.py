"""The executor of the `workflow` kind: it runs nodes in dependency order, concurrently, and builds the answer."""

import asyncio
import json
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import asdict
from functools import partial
from typing import Any

from agents.config.workflow_nodes import RUN_NODE_NAME, NodeConfig, include_upstream
from agents.runtime.journal import GracefulStop, RunOutcome
from agents.sandbox.host import UserCodeError
from agents.tools.builtin.artifacts import find_unused_name
from runs.models import Artifact, Stage
from runs.models.node_results import SKIPPED_BY_CONDITION, NodeResult, get_dataset_name
from runs.models.stages import build_node_path
from runs.reports.trace import build_completed_trace
from runs.worker.context.run_context import RunContext
from runs.worker.context.run_files import store_content
from runs.worker.executors.base import StageExecutor, StageResult, register_executor
from runs.worker.executors.stage_resources import acquire_resources
from runs.worker.executors.stage_specs import StageSpec
from runs.workflows.executor import node_state, values
from runs.workflows.executor.node import NodeRunner, get_error_details
from runs.workflows.planning import KIND_NAME
from runsite.lib.database.async_calls import retry_database_call
from runsite.lib.errors import InvalidRequestError

PRESENT_TIMEOUT_SECONDS = 120
MAX_ANSWER_LENGTH = 1_000_000
MISSING = object()  # The value of a port whose node did not output it.


@register_executor(KIND_NAME)
class WorkflowExecutor(StageExecutor):
    """Executes only a root stage, because nothing can delegate to a workflow."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._nodes = context.root_config.nodes
        self._stages = {node.name: context.stages.by_path[build_node_path(node.name)] for node in self._nodes}
        self._unfinished_names = {name for name, stage in self._stages.items() if not stage.ended_at}
        self._file_writers: dict[str, list[NodeConfig]] = defaultdict(list)  # By file name.
        self._first_failure: RunOutcome | None = None

    async def execute_stage(self, stage: Stage, spec: StageSpec) -> StageResult:
        context = self.context
        for recorded in context.stages.by_path.values():
            if recorded.is_node and recorded.state == Stage.State.FAILED:
                context.set_failure_reason(f"Node {recorded} failed: {NodeResult.from_stage(recorded).error}")
        for node in self._nodes:
            self._check_file_names(node)
        async with asyncio.TaskGroup() as tasks:
            for node in self._nodes:
                if node.name in self._unfinished_names:
                    context.activity.add_branches(1)
                    tasks.create_task(self._run_node(node))
            await context.activity.wait_until(lambda: not self._unfinished_names)
        return StageResult(await self._build_outcome(spec))

    async def _run_node(self, node: NodeConfig) -> None:
        context = self.context
        stage = self._stages[node.name]
        dependencies = node.dependencies
        await context.activity.wait_until(lambda: not dependencies & self._unfinished_names)
        await context.wait_if_draining()
        skip_reason = self._get_skip_reason(node) if stage.state == Stage.State.PENDING else None
        if skip_reason:
            await context.writer.write(partial(node_state.skip_node, stage=stage, reason=skip_reason))
        else:
            port_values = {name: self._get_port_value(port) for name, port in node.inputs.items()}
            inputs = {name: value for name, value in port_values.items() if value is not MISSING}
            runner = NodeRunner(context, node, stage, inputs, self._list_upstream_digests(node))
            await runner.run()
            if runner.outcome.status != "completed" and self._first_failure is None:
                self._first_failure = runner.outcome
            self._check_file_names(node)
        self._unfinished_names.remove(node.name)
        context.activity.remove_branch()

    def _check_file_names(self, node: NodeConfig) -> None:
        """Fail the run if two independent nodes wrote the same file, because timing would decide which is kept."""
        for name in NodeResult.from_stage(self._stages[node.name]).files_written:
            for other in self._file_writers[name]:
                if other.name not in self._list_upstream(node) and node.name not in self._list_upstream(other):
                    self.context.set_failure_reason(
                        f"Nodes {other.name} and {node.name} both wrote {name}, and neither runs after the other. "
                        "Give each node's file a name of its own."
                    )
            self._file_writers[name].append(node)

    def _list_upstream(self, node: NodeConfig) -> set[str]:
        return include_upstream(self._nodes, node.dependencies)

    def _list_upstream_digests(self, node: NodeConfig) -> dict[str, str]:
        """Return the digests, by name, of the files that are certain to exist when `node` starts."""
        names = set(self.context.attachments)
        for upstream_name in self._list_upstream(node):
            result = NodeResult.from_stage(self._stages[upstream_name])
            names.update(result.files_written, result.previews)
        files = self.context.files.current
        return {name: files[name].digest for name in sorted(names) if name in files}

    def _get_skip_reason(self, node: NodeConfig) -> str | None:
        if self.context.failure_reason:
            return "Another node failed first."
        if cause := self.context.lease.get_stop_cause():
            return cause.reason
        if node.when and node.condition:
            value = self._get_port_value(node.condition)
            is_true = value is not MISSING and values.is_truthy(value)
            if is_true == node.when.startswith("not "):
                return SKIPPED_BY_CONDITION
        return None

    def _get_port_value(self, port: str) -> Any:
        """Return the packed value of `port`, which is `node.output`, or `MISSING`."""
        name, _, output = port.partition(".")
        if name == RUN_NODE_NAME:
            return self._build_run_outputs().get(output, MISSING)
        return (self._stages[name].data or {}).get("outputs", {}).get(output, MISSING)

    def _build_run_outputs(self) -> dict[str, Any]:
        """Return the outputs of the implicit node that supplies the run's goal and attachments."""
        files = [
            {"$file": file.name, "media_type": file.media_type, "bytes": file.size, "digest": file.digest}
            for file in self.context.attachments.values()
        ]
        return {"goal": self.context.stages.root.input["goal"], "files": files}

    async def _build_outcome(self, spec: StageSpec) -> RunOutcome:
        context = self.context
        status = self._first_failure.status if self._first_failure else "failed"
        is_incomplete = any(stage.state == Stage.State.FAILED or _is_aborted(stage) for stage in self._stages.values())
        cause = context.lease.get_stop_cause() if is_incomplete else None
        # A node that was stopped with the run sets `failure_reason` too, but then the stop is the run's outcome.
        is_failure_from_stop = cause and status == cause.status and cause.reason != context.failure_reason
        if context.failure_reason and not is_failure_from_stop:
            return RunOutcome("failed" if status == "stopped" else status, context.failure_reason)
        try:
            answer = await self._build_answer(spec, is_stopped=cause is not None)
        except GracefulStop as late_cause:
            return RunOutcome(late_cause.status, late_cause.reason)
        except (UserCodeError, InvalidRequestError) as error:
            message, trace = get_error_details(error)
            await context.writer.update_stage(context.stages.root, trace=trace)
            return RunOutcome("failed", f"The result could not be presented: {message}")
        if cause:
            return RunOutcome(cause.status, cause.reason, answer)
        port = spec.config.result
        if port and self._get_port_value(port) is MISSING:
            was_skipped = self._stages[port.partition(".")[0]].state == Stage.State.SKIPPED
            return RunOutcome("completed" if was_skipped else "failed", f"There is no result, as nothing gave {port}.")
        return RunOutcome("completed", "", answer)

    async def _build_answer(self, spec: StageSpec, *, is_stopped: bool) -> str:
        """Return the config's `result` as text or, if it names none, the run's trace."""
        config = spec.config
        run_files = self.context.files
        if config.result is None:
            if is_stopped:
                return ""
            trace = await retry_database_call(build_completed_trace, self.context.run.pk)
            return await asyncio.to_thread(_format_json, trace)
        packed = self._get_port_value(config.result)
        if packed is MISSING:
            return ""
        if config.present is not None and not is_stopped:
            return await self._fit_answer(await self._call_present_function(spec, packed))
        value = packed if values.is_too_large(packed, run_files) else await values.load_value(packed, run_files)
        text = value if isinstance(value, str) else await asyncio.to_thread(_format_json, value)
        if len(text) > MAX_ANSWER_LENGTH and get_dataset_name(packed):
            return json.dumps(packed, indent=2)
        return await self._fit_answer(text)

    async def _call_present_function(self, spec: StageSpec, value: Any) -> str:
        lease = self.context.lease
        async with AsyncExitStack() as exit_stack:
            host = (await acquire_resources(spec, self.context, exit_stack)).host
            assert host
            await values.copy_referenced_files(value, self.context, host)
            directory = str(host.plan.host_directory / "files")
            try:
                async with lease.apply_timeout(PRESENT_TIMEOUT_SECONDS, cancel_on_stop=True):
                    return str(await host.call("present", entry=spec.config.present, value=value, folder=directory))
            except TimeoutError:
                cause = lease.get_stop_cause()
                raise cause or InvalidRequestError(f"It took over {PRESENT_TIMEOUT_SECONDS} s.") from None

    async def _fit_answer(self, text: str) -> str:
        """Text over `MAX_ANSWER_LENGTH` characters becomes a file of the run, and the answer names that file."""
        if len(text) <= MAX_ANSWER_LENGTH:
            return text
        name = find_unused_name("result.md", self.context.files.current)
        file = await store_content(name, await asyncio.to_thread(text.encode))
        await self.context.writer.write(
            lambda run: run.artifacts.get_or_create(origin=Artifact.Origin.MADE, **asdict(file))
        )
        return f"The result has {len(text):,} characters, too many for an answer. All of it is in the file {name}."


def _format_json(value: Any) -> str:
    """iterencode() returns to the interpreter between items, so the event loop's thread gets the GIL."""
    return "".join(json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value))


def _is_aborted(stage: Stage) -> bool:
    """Whether the node was skipped because of a failure or a stop."""
    if stage.state != Stage.State.SKIPPED or stage.input.get("left_out"):
        return False
    return NodeResult.from_stage(stage).skipped != SKIPPED_BY_CONDITION
