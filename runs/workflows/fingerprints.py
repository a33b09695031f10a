"""A node's fingerprint: a hash of everything known to Runsite that can change the node's result.

Fingerprints are stored, so any change to what is hashed makes `--reuse` miss every node cached before it.
"""

import fnmatch
import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import orjson

from agents.config import source_analysis
from agents.config.schema import AgentConfig
from agents.config.workflow_nodes import NodeConfig
from agents.llm.catalog import lookup_model
from agents.models import McpServer, Model, Revision
from agents.tools.registry import Tool


@dataclass(frozen=True)
class NodeSources:
    """The parts of a revision's files that a node can use."""

    texts: dict[str, str]
    data_file_names: set[str]  # The data files that the node names in full.

    @classmethod
    def from_node(cls, node: NodeConfig, revision: Revision, inputs: dict[str, Any] | None) -> Self:
        files = revision.files
        if not node.run:
            return cls(files, set())
        usage = source_analysis.analyze_usage([node.run, *revision.config.code.values()], files)
        named, reachable = source_analysis.find_data_files(usage, _iter_strings([node.params, inputs]), files)
        declared = {name for pattern in node.files for name in fnmatch.filter(files, pattern)}
        return cls(usage.code | {name: files[name] for name in sorted(reachable | declared)}, named | declared)


def compute_fingerprint(
    node: NodeConfig,
    revision: Revision,
    config: AgentConfig,
    tools: Mapping[str, Tool],
    mcp_servers: Collection[McpServer],
    inputs: dict[str, Any],
    file_digests: dict[str, str],
) -> tuple[str, NodeSources]:
    """`revision` and `config` are those that the node runs with. `file_digests` has the run's files, by name."""
    sources = NodeSources.from_node(node, revision, inputs)
    model_name = node.model or config.model
    parts = [
        node.model_dump(include={"name", "run", "agent", "goal", "params", "each", "outputs"}),
        [sources.texts, None if node.run else revision.local],
        [revision.lock, revision.trusted, revision.agent.hosts],
        list(revision.agent.secrets.order_by("name").values_list("name", "encrypted_key")),
        inputs,
        config.model_dump(include={"instructions", "tools"}),
        describe_models([model_name] if model_name else []),
        [tool.schema for tool in tools.values()],
        [[server.command, server.url, server.tools] for server in mcp_servers],
        file_digests if node.agent or any(tool.capabilities.reads_files for tool in tools.values()) else None,
    ]
    return hashlib.sha256(orjson.dumps(parts)).hexdigest(), sources


def describe_models(names: Iterable[str]) -> dict[str, list[object] | None]:
    """Return the current settings of each model. An empty name is the server's default model.

    Code can request any model, so a node's result stores this for the models that it used, and reuse compares it.
    """
    return {name: _describe_model(lookup_model(name)) for name in names}


def _describe_model(model: Model | None) -> list[object] | None:
    if model is None:
        return None
    return [model.name, model.provider, model.base_url, model.model_id, model.max_output_tokens, model.takes]


def _iter_strings(value: object) -> Iterator[str]:
    """Yield every string in a JSON value, including the keys of objects."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _iter_strings([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _iter_strings(item)
