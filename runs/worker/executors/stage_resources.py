"""Acquiring a stage's host and MCP connections, and the tools that they provide."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from agents.models import Model
from agents.sandbox import hosted_functions, pool
from agents.sandbox.host import Host, UserCodeError
from agents.sandbox.launch import HostSpec
from agents.tools.mcp.client import McpConnection
from agents.tools.registry import Tool
from agents.tools.selection import apply_tool_config
from runs.worker.context.run_context import RunContext
from runs.worker.executors.stage_specs import StageSpec
from runs.worker.steps.model_requests import ModelConnection

HOST_START_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class StageResources:
    host: Host | None
    tools: dict[str, Tool]  # Those of the stage's spec, its MCP servers and its host.

    def resolve_connection(self, model: Model, connection: ModelConnection | None) -> ModelConnection:
        """Without a `connection`, `model` is a function in the host."""
        if connection:
            return connection
        assert self.host
        return ModelConnection(model, hosted_functions.FunctionClient(self.host), None)


async def acquire_resources(spec: StageSpec, context: RunContext, exit_stack: AsyncExitStack) -> StageResources:
    """The resources are released when `exit_stack` closes."""
    listed_names = {tool.name for tool in spec.config.tools}
    external_tools = []
    for server in spec.mcp_servers:
        connection = McpConnection(server)
        exit_stack.callback(connection.close)
        external_tools += [tool for tool in connection.create_tools() if listed_names & {tool.name, tool.group}]
    host = None
    if spec.host_spec:
        host = await _acquire_host(spec.host_spec, context, exit_stack, cancel_on_stop=not spec.config.is_loop)
        exit_stack.push_async_callback(pool.release_host, host)
        external_tools += hosted_functions.create_hosted_tools(host)
    configured_tools = {tool.name: apply_tool_config(tool, spec.config) for tool in external_tools}
    return StageResources(host, spec.tools | configured_tools)


async def _acquire_host(
    host_spec: HostSpec, context: RunContext, exit_stack: AsyncExitStack, *, cancel_on_stop: bool
) -> Host:
    """The wait for a slot counts against the run's time limit, and not against the timeout for loading."""
    lease = context.lease
    grant = exit_stack.enter_context(pool.get_slot_queue().request(host_spec.owner_id, context.run.pk))
    if not grant.done():
        await _wait_for_grant(grant, context)
    timeout_message = "No host became free for the agent's code."
    try:
        async with lease.apply_timeout(HOST_START_TIMEOUT_SECONDS, cancel_on_stop=cancel_on_stop):
            await grant
        timeout_message = f"The agent's code did not load in {HOST_START_TIMEOUT_SECONDS} s."
        async with lease.apply_timeout(HOST_START_TIMEOUT_SECONDS, cancel_on_stop=cancel_on_stop):
            return await pool.acquire_host(host_spec)
    except TimeoutError:
        raise lease.get_stop_cause() or UserCodeError(timeout_message) from None


async def _wait_for_grant(grant: asyncio.Future[None], context: RunContext) -> None:
    """Return when `grant` completes or the run stops.

    Stages that cannot be replayed keep their hosts while they wait for users. Behind such stages, this one counts as
    idle, so that the run's clock stops. Otherwise it counts as active, so that the run is not parked.
    """
    lease = context.lease
    activity = context.activity

    def should_wake(was_replayable: bool) -> bool:
        return grant.done() or lease.is_replayable != was_replayable or lease.get_stop_cause() is not None

    grant.add_done_callback(lambda _: lease.signalled.set())
    while not (grant.done() or lease.get_stop_cause()):
        waiter = activity.add_waiter(partial(should_wake, lease.is_replayable))
        if lease.is_replayable:
            await waiter
            activity.remove_branch()
        else:
            activity.remove_branch()
            await waiter
