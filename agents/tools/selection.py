"""Selecting the tools that an agent is offered, and applying its config's restrictions to them."""

from collections.abc import Mapping
from dataclasses import replace

from agents.config.kinds import AgentKind
from agents.config.schema import AgentConfig
from agents.tools.registry import TOOLS, Tool

# The SDK's own methods call these, so code has them without listing them.
IMPLICIT_TOOL_NAMES = {
    AgentKind.LOOP: [],
    AgentKind.STUDY: [],
    AgentKind.PYTHON: ["wait_for_event", "sleep", "remember", "recall", "forget"],
    AgentKind.WORKFLOW: ["wait_for_event", "sleep", "fetch_url"],
}


def get_file_reader() -> Tool:
    """Return the tool with which a model reads a result that was saved as a file."""
    return TOOLS["artifact_read"]


def apply_tool_config(tool: Tool, config: AgentConfig) -> Tool:
    """Return `tool` with the flags that `config` sets for it or its group. They can only make it more restricted."""
    for entry in config.tools:
        if entry.name in (tool.name, tool.group):
            repeatable = tool.repeatable and entry.repeatable is not False
            read_only = tool.read_only and entry.read_only is not False and repeatable
            confirm = tool.confirm or bool(entry.confirm)
            tool = replace(tool, read_only=read_only, repeatable=repeatable, confirm=confirm)
    return tool


def select_tools(
    config: AgentConfig, *, delegates: Mapping[str, str] | None = None, in_team: bool = False
) -> dict[str, Tool]:
    """Return the built-in tools of an agent.

    `delegates` has the description of each agent that it may delegate to. With `in_team`, it can exchange messages
    with the run's other agents even if it has no delegates.
    """
    names = [entry.name for entry in config.tools] + IMPLICIT_TOOL_NAMES[config.kind]
    tools = {
        name: apply_tool_config(TOOLS[name], config) for name in names if name in TOOLS and TOOLS[name].is_available()
    }
    if config.max_questions:
        tools["ask_person"] = TOOLS["ask_person"]
    if delegates:
        agents = "; ".join(f"{name} ({summary})" if summary else name for name, summary in delegates.items())
        delegate = TOOLS["delegate"]
        tools["delegate"] = replace(delegate, description=f"{delegate.description} Agents: {agents}")
    if delegates or in_team:
        tools |= {name: TOOLS[name] for name in ("send_message", "check_in")}
    return tools


def restrict_tools_for_copy(tools: Mapping[str, Tool]) -> dict[str, Tool]:
    """A copied run only answers questions: it cannot wait or delegate, and a call with side effects needs approval."""
    file_reader = get_file_reader()
    return {
        name: replace(tool, confirm=tool.confirm or not tool.read_only)
        for name, tool in {file_reader.name: file_reader, **tools}.items()
        if not tool.waits
    }
