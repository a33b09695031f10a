"""Executing one node: reusing its result, calling it once, or calling it for each item of a list."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from agents.config.schema import AgentConfig
from agents.config.workflow_checks import GOAL_PLACEHOLDER_PATTERN
from agents.config.workflow_nodes import NodeConfig
from agents.llm.messages import escape_system_marker
from agents.runtime.journal import GracefulStop, RunOutcome
from agents.sandbox.host import UserCodeError
from agents.tools.registry import RunFile
from agents.tools.selection import select_tools
from runs.models import Run, Stage
from runs.models.node_results import NodeResult, get_dataset_name
from runs.models.stages import build_node_path
from runs.services.start import MAX_GOAL_LENGTH, resolve_limits
from runs.worker.context.run_context import RunContext
from runs.worker.executors import stage_specs
from runs.worker.executors.base import execute_agent
from runs.worker.executors.stage_resources import acquire_resources
from runs.worker.executors.stage_specs import StageSpec
from runs.workflows.executor import node_state, values
from runs.workflows.executor.function_call import NodeFunctionCall
from runs.workflows.executor.suspension import run_suspendable
from runs.workflows.fingerprints import NodeSources, compute_fingerprint
from runs.workflows.planning import find_reusable_stage
from runsite.lib.database.async_calls import retry_database_call
from runsite.lib.errors import InvalidRequestError
from runsite.lib.json_values import as_text

MAX_ITEMS = 1000


def get_error_details(error: UserCodeError | InvalidRequestError) -> tuple[str, str]:
    """Return the error's full message, and its traceback if it is from user code."""
    if isinstance(error, UserCodeError):
        return error.full_message, error.trace
    return str(error), ""


class NodeRunner:
    """Executes `node` as `stage`, and records its result.

    `inputs` are its packed values, by input name. `file_digests` has the files that exist before it starts.
    """

    def __init__(
        self, context: RunContext, node: NodeConfig, stage: Stage, inputs: dict[str, Any], file_digests: dict[str, str]
    ) -> None:
        self._context = context
        self._writer = context.writer
        self._node = node
        self._stage = stage
        self._inputs = inputs
        self._file_digests = file_digests
        self._sources = NodeSources({}, set())
        self._uses_default_model = False
        self._consumer_count = 0  # Of the tasks that are still taking items.
        self.outcome = RunOutcome("completed")  # That of the first call that did not complete, if any.

    async def run(self) -> None:
        stage = self._stage
        try:
            fingerprint, self._sources, plan = await retry_database_call(self._plan_node)
            if isinstance(plan, Stage):
                reuse_node = partial(node_state.reuse_node, stage=stage, source=plan)
                self._context.files.current |= await self._writer.write(reuse_node)
                return
        except InvalidRequestError as error:
            await self._fail_stage(stage, RunOutcome("failed", str(error)), NodeResult())
            return
        if self._node.each:
            await self._writer.write(partial(node_state.start_node, stage=stage, fingerprint=fingerprint))
            await self._fan_out(plan)
        else:
            await self._run_stage(stage, plan, self._inputs, fingerprint)

    def _plan_node(self) -> tuple[str, NodeSources, Stage | StageSpec]:
        """Return the node's fingerprint and sources, and either an earlier stage to reuse or the spec to run."""
        node = self._node
        stage = self._stage
        config = stage_specs.build_stage_config(stage, node.tools)
        mcp_servers = stage_specs.list_mcp_servers(config)
        fingerprint, sources = compute_fingerprint(
            node, stage.revision, config, select_tools(config), mcp_servers, self._inputs, self._file_digests
        )
        self._uses_default_model = not (node.model or config.model)
        options = self._context.stages.root.input
        reusable = None
        if options.get("reuse") and stage.state == Stage.State.PENDING and node.name not in options["only"]:
            reusable = find_reusable_stage(self._context.run, fingerprint, options["source"])
        return fingerprint, sources, reusable or self._build_spec(config)

    def _build_spec(self, config: AgentConfig) -> StageSpec:
        """A function node uses the run's model and limits, and an agent node those of its agent."""
        run = self._context.run
        node = self._node
        model = stage_specs.select_model(config, node.model or (run.model if node.run else None))
        limits = stage_specs.get_run_limits(run) if node.run else resolve_limits(config, Run.Mode.AGENT)
        goal = self._stage.input.get("task", "")
        return stage_specs.build_spec(run, self._stage, config, model, select_tools(config), goal, limits)

    async def _finish_stage(self, stage: Stage, result: NodeResult, datasets: list[RunFile]) -> None:
        opened_files = set(result.data_files) & stage.revision.files.keys()
        if opened_files - self._sources.texts.keys():
            result.uncovered = True
        opened_data_files = {name for name in opened_files if not name.endswith(".py")}
        result.data_files = sorted(self._sources.data_file_names | opened_data_files)
        await self._writer.write(
            lambda run: node_state.finish_node(run, stage, result, datasets, self._uses_default_model)
        )
        self._context.files.current |= {file.name: file for file in datasets}

    async def _fail_stage(self, stage: Stage, outcome: RunOutcome, result: NodeResult) -> None:
        context = self._context
        if context.failure_reason and outcome.reason == context.failure_reason:
            reason = "Another node failed before it ended."
            await self._writer.write(partial(node_state.skip_node, stage=stage, reason=reason))
            return
        if self.outcome.status == "completed":
            self.outcome = outcome
        context.set_failure_reason(f"Node {stage} {outcome.status}: {outcome.reason}")
        failed_result = replace(result, outputs={}, previews={}, error=outcome.reason or outcome.status)
        await self._finish_stage(stage, failed_result, [])

    async def _run_stage(self, stage: Stage, spec: StageSpec, inputs: dict[str, Any], fingerprint: str = "") -> None:
        """Call the node once, as its own stage or as that of an item, and record the result."""
        result = NodeResult()
        datasets: list[RunFile] = []
        try:
            goal = await self._build_goal(inputs, result) if self._node.agent else None
            await self._writer.write(partial(node_state.start_node, stage=stage, fingerprint=fingerprint, task=goal))
            call_node = partial(self._call_node, stage, spec, inputs, goal, result)
            if spec.host_spec:
                outcome, result, datasets = await run_suspendable(self._context, stage, call_node)
            else:
                outcome, result, datasets = await call_node()
        except GracefulStop as cause:
            outcome = RunOutcome(cause.status, cause.reason)
        except (UserCodeError, InvalidRequestError) as error:
            message, trace = get_error_details(error)
            await self._writer.write(partial(node_state.start_node, stage=stage))
            await self._writer.update_stage(stage, trace=trace)
            outcome = RunOutcome("failed", message)
        if outcome.status == "completed":
            await self._finish_stage(stage, result, datasets)
        else:
            await self._fail_stage(stage, outcome, result)

    async def _call_node(
        self, stage: Stage, spec: StageSpec, inputs: dict[str, Any], goal: str | None, result: NodeResult
    ) -> tuple[RunOutcome, NodeResult, list[RunFile]]:
        """`goal` is None for a function node. `result` has the inputs that were read to build it."""
        if goal is not None:
            outcome, _ = await execute_agent(self._context, stage, replace(spec, goal=goal))
            result.outputs = {"answer": outcome.answer}
            stage.answer = outcome.answer
            return outcome, result, []
        async with AsyncExitStack() as exit_stack:
            resources = await acquire_resources(spec, self._context, exit_stack)
            call = NodeFunctionCall(self._context, stage, spec, resources, self._node, inputs)
            outcome = await call.run()
            return outcome, call.result, call.datasets

    async def _build_goal(self, inputs: dict[str, Any], result: NodeResult) -> str:
        """Fill in the placeholders of an agent node's goal, and add the inputs that they name to `result`."""
        node = self._node
        texts = {}
        for name in dict.fromkeys(GOAL_PLACEHOLDER_PATTERN.findall(node.goal)):
            if name in node.inputs:
                result.inputs_read.append({"port": name, "found": name in inputs})
                if name not in inputs:
                    raise InvalidRequestError(f"Its goal needs the input {name}, but there is no {node.inputs[name]}.")
                packed_value = inputs[name]
            else:
                packed_value = node.params[name]
            value = await values.load_value(packed_value, self._context.files)
            dataset_name = get_dataset_name(value)
            texts[name] = escape_system_marker(f"the file {dataset_name}" if dataset_name else as_text(value))
        goal = GOAL_PLACEHOLDER_PATTERN.sub(lambda match: texts[match[1]], node.goal)
        if len(goal) > MAX_GOAL_LENGTH:
            raise InvalidRequestError(f"With its inputs, the goal is longer than {MAX_GOAL_LENGTH:,} characters.")
        return goal

    async def _fan_out(self, spec: StageSpec) -> None:
        node = self._node
        activity = self._context.activity
        input_name = node.each or ""
        result = NodeResult(inputs_read=[{"port": input_name, "found": input_name in self._inputs}])
        try:
            items = await values.load_value(self._inputs.get(input_name), self._context.files)
        except UserCodeError:
            items = None
        if not isinstance(items, list) or len(items) > MAX_ITEMS:
            reason = f"`each` needs {node.inputs[input_name]}"
            if input_name in self._inputs:
                reason += f" to be a list of at most {MAX_ITEMS:,} items and {values.MAX_LOADED_BYTES // 2**20} MB."
            else:
                reason += ", but its node was skipped or did not give it."
            await self._fail_stage(self._stage, RunOutcome("failed", reason), result)
            return
        item_stages = [self._get_item_stage(index) for index in range(len(items))]
        queue = iter([(stage, item) for stage, item in zip(item_stages, items, strict=True) if not stage.ended_at])
        activity.add_branches(node.concurrency)
        async with asyncio.TaskGroup() as tasks:
            for _ in range(node.concurrency):
                self._consumer_count += 1
                tasks.create_task(self._consume_items(queue, input_name, spec))
            await activity.wait_until(lambda: not self._consumer_count)
        await self._join_items(item_stages, result)

    def _get_item_stage(self, index: int) -> Stage:
        """Return the item's recorded stage, or an unsaved one."""
        parent = self._stage
        name = f"{parent.name}[{index}]"
        path = build_node_path(name)
        recorded = self._context.stages.by_path.get(path)
        return recorded or Stage(run=self._context.run, parent=parent, path=path, name=name, revision=parent.revision)

    async def _consume_items(self, queue: Iterator[tuple[Stage, Any]], input_name: str, spec: StageSpec) -> None:
        """All consumers share `queue`. After a failure or a stop, only items that had already started are run."""
        context = self._context
        for stage, item in queue:
            if stage.state == Stage.State.RUNNING or not (context.failure_reason or context.lease.get_stop_cause()):
                await self._run_stage(stage, spec, {**self._inputs, input_name: item})
        self._consumer_count -= 1
        context.activity.remove_branch()

    async def _join_items(self, item_stages: list[Stage], result: NodeResult) -> None:
        """Finish the node. Each of its outputs is the list of its items' outputs, in order."""
        item_results = [NodeResult.from_stage(stage) for stage in item_stages]
        reads = {(read["port"], read["found"]): read for read in result.inputs_read}
        for item in item_results:
            reads |= {(read["port"], read["found"]): read for read in item.inputs_read}
            result.previews |= item.previews
            result.data_files += item.data_files
            result.uncovered |= item.uncovered
        result.inputs_read = list(reads.values())
        if any(stage.state != Stage.State.PASSED for stage in item_stages):
            await self._fail_fan_out(item_stages, result)
            return
        writer_counts = Counter(name for item in item_results for name in item.files_written)
        if duplicates := [name for name, count in writer_counts.items() if count > 1]:
            reason = f"Several items wrote {duplicates[0]}. Give each item's file a name of its own."
            await self._fail_stage(self._stage, RunOutcome("failed", reason), result)
            return
        datasets: list[RunFile] = []
        for port in dict.fromkeys([*self._node.ports, *(port for item in item_results for port in item.outputs)]):
            if all(port in item.outputs for item in item_results):
                packed = await values.pack_list([item.outputs[port] for item in item_results])
                result.outputs[port] = packed.value
                result.previews |= packed.previews
                datasets += packed.datasets
        result.not_finite = sorted({port for item in item_results for port in item.not_finite})
        await self._finish_stage(self._stage, result, datasets)

    async def _fail_fan_out(self, item_stages: list[Stage], result: NodeResult) -> None:
        failed = next((stage for stage in item_stages if stage.state == Stage.State.FAILED), None)
        if failed:
            reason = f"{failed}: {NodeResult.from_stage(failed).error}"
        else:
            cause = self._context.lease.get_stop_cause()
            reason = self._context.failure_reason or (cause.reason if cause else "")
        await self._writer.update_stage(self._stage, trace=failed.trace if failed else "")
        await self._fail_stage(self._stage, RunOutcome("failed", reason), result)
