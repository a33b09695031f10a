"""Loading what a stage needs from the database. Call these functions in a database thread."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agents.config.kinds import AgentKind
from agents.config.schema import AgentConfig
from agents.config.sections import ToolConfig
from agents.llm.catalog import FUNCTION_PROVIDER, get_agent_model, get_default_model
from agents.llm.messages import Message, escape_system_marker
from agents.llm.prices import get_model_rates
from agents.llm.providers import get_shared_client
from agents.models import McpServer, Model
from agents.sandbox.launch import HostSpec
from agents.tools.registry import TOOLS, Tool
from agents.tools.selection import select_tools
from runs.models import Run, Stage
from runs.services.copying import load_copied_messages
from runs.services.history import load_history
from runs.services.stages import list_delegates
from runs.services.start import resolve_limits
from runs.worker.steps.model_requests import ModelConnection
from runsite.lib.formatting import truncate_line


@dataclass(frozen=True, kw_only=True)
class StageSpec:
    """All that a stage needs from the database. `acquire_resources` adds what needs a process or a connection."""

    config: AgentConfig
    goal: str
    history: Sequence[Message] = ()
    model: Model | None = None
    connection: ModelConnection | None = None  # Also None if the model is a function, whose client needs the host.
    tools: dict[str, Tool] = field(default_factory=dict)
    max_steps: int = 0
    max_tool_calls: int = 0
    host_spec: HostSpec | None = None  # None if the config has no code.
    mcp_servers: Sequence[McpServer] = ()
    username: str = ""  # Of the run's owner, if the config has code.


def prepare_root(run: Run, stage: Stage, config_overrides: Mapping[str, Any] | None = None) -> StageSpec:
    """`config_overrides` are applied after the model and tools have been selected."""
    config = build_stage_config(stage)
    model = select_model(config, run.model)
    history = [*load_copied_messages(stage), *load_history(stage)]
    descriptions = {
        name: truncate_line(revision.config.description) for name, revision in list_delegates(run, config).items()
    }
    tools = select_tools(config, delegates=descriptions if config.kind == AgentKind.LOOP else None)
    if config_overrides:
        config = config.model_copy(update=config_overrides)
    return build_spec(run, stage, config, model, tools, run.goal, get_run_limits(run), history)


def prepare_delegation(run: Run, stage: Stage) -> StageSpec:
    config = build_stage_config(stage)
    model = select_model(config, stage.input.get("model"))
    goal = stage.input["task"]
    if config.is_loop:
        heading = f"[Runsite] You are {stage}. The agent {run.agent} gave you this task, and your answer is its report."
        goal = f"{heading}\n\n{escape_system_marker(goal)}"
    limits = resolve_limits(config, Run.Mode.AGENT)
    return build_spec(run, stage, config, model, select_tools(config, in_team=True), goal, limits)


def build_spec(
    run: Run,
    stage: Stage,
    config: AgentConfig,
    model: Model | None,
    tools: dict[str, Tool],
    goal: str,
    limits: Mapping[str, int],
    history: Sequence[Message] = (),
) -> StageSpec:
    """`limits` has the keys `steps` and `tool_calls`."""
    return StageSpec(
        config=config,
        goal=goal,
        history=history,
        model=model,
        connection=create_connection(model) if model else None,
        tools=tools,
        max_steps=limits["steps"],
        max_tool_calls=limits["tool_calls"],
        host_spec=HostSpec.from_revision(stage.revision, run.owner_id) if config.has_code else None,
        mcp_servers=list_mcp_servers(config),
        username=run.owner.username if config.has_code else "",
    )


def build_stage_config(stage: Stage, extra_tool_names: Iterable[str] = ()) -> AgentConfig:
    """Return the config of the stage's revision, with the stage's own instructions and `extra_tool_names`."""
    config = stage.revision.config
    listed_names = {tool.name for tool in config.tools}
    extra_tools = [ToolConfig(name=name) for name in extra_tool_names if name not in listed_names]
    instructions = stage.input.get("instructions", config.instructions)
    return config.model_copy(update={"instructions": instructions, "tools": [*config.tools, *extra_tools]})


def get_run_limits(run: Run) -> dict[str, int]:
    return {"steps": run.limit_steps, "tool_calls": run.limit_tool_calls}


def select_model(config: AgentConfig, model_name: str | None) -> Model | None:
    """`model_name` overrides the config's. User code that names no model can run on a server that has none."""
    if config.is_loop or model_name or config.model or config.model_function:
        return get_agent_model(config, model_name)
    return get_default_model()


def create_connection(model: Model) -> ModelConnection | None:
    """Return None for a model that is a function. A provider's first client imports its library, taking seconds."""
    if model.provider == FUNCTION_PROVIDER:
        return None
    return ModelConnection(model, get_shared_client(model.endpoint, model.api_key), get_model_rates(model))


def list_mcp_servers(config: AgentConfig) -> list[McpServer]:
    """Return the servers that `config` lists, by their own name or by one of their tools."""
    names = {tool.name for tool in config.tools} - TOOLS.keys()
    if not names:
        return []
    return [
        server for server in McpServer.objects.all() if names & {server.name, *(tool["name"] for tool in server.tools)}
    ]
