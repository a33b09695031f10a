"""A workflow's nodes, as `config.yaml` lists them."""

import re
from collections.abc import Collection, Sequence
from graphlib import TopologicalSorter
from typing import Annotated

from pydantic import AfterValidator, Field, JsonValue

from agents.config.name_patterns import NAME_PATTERN, EntryPoint, Name
from runsite.lib.validation import StrictModel, WholeNumber

MAX_NODE_COUNT = 200
PORT_PATTERN = rf"({NAME_PATTERN})\.({NAME_PATTERN})"
AGENT_OUTPUT = "answer"
# A pseudo-node whose outputs are the run's inputs.
RUN_NODE_NAME = "run"
RUN_OUTPUTS = ("goal", "files")


def _validate_port(value: str) -> str:
    if not re.fullmatch(PORT_PATTERN, value):
        raise ValueError("Write a node and one of its outputs, such as fetch.table.")
    return value


def _validate_condition(value: str) -> str:
    _validate_port(value.removeprefix("not "))
    return value


Port = Annotated[str, AfterValidator(_validate_port)]
Condition = Annotated[str, AfterValidator(_validate_condition)]


class NodeConfig(StrictModel):
    name: Name
    run: EntryPoint | None = None
    agent: str | None = None
    goal: str = ""
    inputs: dict[Name, Port] = {}
    outputs: list[Name] = []
    params: dict[str, JsonValue] = {}
    when: Condition | None = None
    each: str | None = None
    concurrency: Annotated[WholeNumber, Field(ge=1, le=32)] = 4
    model: str | None = None
    tools: list[str] = []
    files: list[str] = []

    @property
    def ports(self) -> list[str]:
        """The names of the node's outputs."""
        return [AGENT_OUTPUT] if self.agent else self.outputs

    @property
    def condition(self) -> str | None:
        """The port that `when` reads."""
        return self.when and self.when.removeprefix("not ")

    @property
    def dependencies(self) -> set[str]:
        """The names of the nodes whose outputs it reads."""
        ports = (*self.inputs.values(), self.condition)
        return {port.partition(".")[0] for port in ports if port} - {RUN_NODE_NAME}


def sort_nodes(nodes: Sequence[NodeConfig]) -> list[NodeConfig]:
    """Return `nodes` in a deterministic topological order."""
    nodes_by_name = {node.name: node for node in nodes}
    sorter = TopologicalSorter({node.name: sorted(node.dependencies) for node in nodes})
    return [nodes_by_name[name] for name in sorter.static_order()]


def include_downstream(nodes: Sequence[NodeConfig], names: Collection[str]) -> set[str]:
    """Return `names` and the names of all nodes that depend on them, directly or not."""
    selected = set(names)
    for node in sort_nodes(nodes):
        if node.dependencies & selected:
            selected.add(node.name)
    return selected


def include_upstream(nodes: Sequence[NodeConfig], names: Collection[str]) -> set[str]:
    """Return `names` and the names of all nodes that they depend on, directly or not."""
    selected = set(names)
    for node in reversed(sort_nodes(nodes)):
        if node.name in selected:
            selected |= node.dependencies
    return selected
