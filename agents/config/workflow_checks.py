"""Checks of a workflow's nodes and of the connections between them."""

import fnmatch
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from agents.config.kinds import AgentKind
from agents.config.validation_context import (
    ConfigPath,
    Problems,
    RawConfig,
    ValidationContext,
    get_typed,
    prefix_paths,
)
from agents.config.workflow_nodes import AGENT_OUTPUT, MAX_NODE_COUNT, PORT_PATTERN, RUN_NODE_NAME, RUN_OUTPUTS
from runsite.lib.validation import suggest_alternative

GOAL_PLACEHOLDER_PATTERN = re.compile(r"\{([A-Za-z0-9_-]+)\}")
WORKFLOW_KEYS = ("nodes", "result", "present")


def check_workflow(data: RawConfig, context: ValidationContext) -> Problems:
    if data.get("kind") != AgentKind.WORKFLOW:
        for key in WORKFLOW_KEYS:
            if key in data:
                yield (key,), f"`{key}` goes with `kind: workflow`."
        return
    if not data.get("nodes"):
        yield ("kind",), "A workflow lists its `nodes`."
    entries = get_typed(data, "nodes", list)[:MAX_NODE_COUNT]
    nodes = {index: node for index, node in enumerate(entries) if isinstance(node, dict)}

    outputs_by_node = {RUN_NODE_NAME: list(RUN_OUTPUTS)}
    for index, node in nodes.items():
        name = _get_node_name(node)
        if name in outputs_by_node and "name" in node:
            yield ("nodes", index, "name"), f"`{name}` is taken. Give the node another name."
        outputs = [AGENT_OUTPUT] if node.get("agent") else get_typed(node, "outputs", list)
        outputs_by_node.setdefault(name, [str(output) for output in outputs])

    dependencies = {}
    for index, node in nodes.items():
        ports = _get_referenced_ports(node)
        dependencies[_get_node_name(node)] = {str(port).partition(".")[0] for port in ports.values()}
        for path, port in ports.items():
            yield from _check_port(("nodes", index, *path), port, outputs_by_node)
        yield from prefix_paths(("nodes", index), _check_node(node, data, context))

    for cycle in _find_cycles(dependencies):
        index = next(index for index, node in nodes.items() if _get_node_name(node) == cycle[0])
        yield ("nodes", index), f"These nodes form a cycle: {' → '.join(cycle)}."

    yield from _check_port(("result",), data.get("result"), outputs_by_node)
    if data.get("present") and not data.get("result"):
        yield ("present",), "`present` needs a `result` to present."
    yield from context.check_entry_point(("present",), data.get("present"), must_be_defined=True)


def _get_node_name(node: RawConfig) -> str:
    return str(node.get("name"))


def _get_referenced_ports(node: RawConfig) -> dict[ConfigPath, object]:
    """Return the ports that the node's inputs and its condition read, by their path within the node."""
    ports: dict[ConfigPath, object] = {
        ("inputs", str(name)): port for name, port in get_typed(node, "inputs", dict).items()
    }
    ports[("when",)] = get_typed(node, "when", str).removeprefix("not ")
    return ports


def _check_port(path: ConfigPath, port: object, outputs_by_node: dict[str, list[str]]) -> Problems:
    match = re.fullmatch(PORT_PATTERN, port) if isinstance(port, str) else None
    if match is None:
        return
    node_name, output = match.groups()
    if node_name not in outputs_by_node:
        yield path, f"There is no node `{node_name}`. {suggest_alternative(node_name, outputs_by_node)}"
    elif output not in outputs_by_node[node_name]:
        remedy = suggest_alternative(output, outputs_by_node[node_name]) or "List its `outputs`."
        yield path, f"`{node_name}` has no output `{output}`. {remedy}"


def _check_node(node: RawConfig, data: RawConfig, context: ValidationContext) -> Problems:
    if bool(node.get("run")) == bool(node.get("agent")):
        yield (), "A node has either `run`, such as nodes:fetch, or an `agent` with a `goal`."
    if bool(node.get("agent")) != bool(node.get("goal")):
        yield (), "`agent` and `goal` go together."
    if get_typed(node, "agent", str):
        yield from _check_agent_node(node, data, context)
    yield from _check_input_references(node)
    if node.get("model"):
        yield from context.check_model(("model",), node["model"])
    yield from _check_node_tools(node, context)
    for index, pattern in enumerate(get_typed(node, "files", list)):
        if isinstance(pattern, str) and not fnmatch.filter(context.files or (), pattern[:255]):
            yield ("files", index), f"The agent has no file `{pattern}`."
    yield from context.check_entry_point(("run",), node.get("run"), must_be_defined=True)


def _check_agent_node(node: RawConfig, data: RawConfig, context: ValidationContext) -> Problems:
    agent = node["agent"]
    if agent not in context.agents or agent == data.get("name"):
        yield ("agent",), f"This project has no other agent `{agent}`. {suggest_alternative(agent, context.agents)}"
    for key in ("outputs", "tools", "files"):
        if node.get(key) and node[key] != [AGENT_OUTPUT]:
            yield (key,), f"An agent node has no `{key}` of its own, and its one output is `{AGENT_OUTPUT}`."


def _check_input_references(node: RawConfig) -> Problems:
    input_names = [str(name) for name in get_typed(node, "inputs", dict)]
    field_names = input_names + [str(name) for name in get_typed(node, "params", dict)]
    for name in set(GOAL_PLACEHOLDER_PATTERN.findall(get_typed(node, "goal", str))) - set(field_names):
        yield ("goal",), f"The node has no input or param `{name}`. {suggest_alternative(name, field_names)}"
    each = get_typed(node, "each", str)
    if each and each not in input_names:
        yield ("each",), f"`each` names one of the node's inputs. {suggest_alternative(each, input_names)}"


def _check_node_tools(node: RawConfig, context: ValidationContext) -> Problems:
    listable_tools = {name: tool for name, tool in context.tools.items() if not tool.waits}
    valid_names = {*listable_tools, *(tool.group for tool in listable_tools.values() if tool.group)}
    for index, name in enumerate(get_typed(node, "tools", list)):
        if isinstance(name, str) and name not in valid_names:
            yield ("tools", index), f"There is no tool `{name}`. {suggest_alternative(name, valid_names)}"


def _find_cycles(dependencies: dict[str, set[str]]) -> Iterator[list[str]]:
    """Yield cycles that share no node, until the rest of the graph is acyclic."""
    while True:
        try:
            TopologicalSorter(dependencies).prepare()
            return
        except CycleError as error:
            cycle = error.args[1]
        yield cycle
        dependencies = {name: upstream for name, upstream in dependencies.items() if name not in cycle}
