"""What the checks of a config compare it with, and the helpers that they share.

The checks read the raw YAML data and not an `AgentConfig`, so that they also run when the schema rejects the config,
and all problems are reported together.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from agents.config.name_patterns import ENTRY_POINT_PATTERN
from agents.config.source_analysis import find_entry_point_problems
from runsite.lib.validation import suggest_alternative

type RawConfig = dict[str, Any]
type ConfigPath = tuple[str | int, ...]
type Problems = Iterator[tuple[ConfigPath, str]]


class ToolInfo(Protocol):
    """The part of a `Tool` that the checks read."""

    @property
    def group(self) -> str: ...

    @property
    def waits(self) -> bool: ...

    @property
    def repeatable(self) -> bool: ...

    @property
    def read_only(self) -> bool: ...


@dataclass(frozen=True)
class ValidationContext:
    """The names that a config may refer to. `files` is None if the code is not among the agent's files."""

    models: Collection[str] = ()
    agents: Collection[str] = ()
    tools: Mapping[str, ToolInfo] = field(default_factory=dict)
    files: Mapping[str, str] | None = None
    launchers: Collection[str] = ()

    def check_model(self, path: ConfigPath, name: object) -> Problems:
        if isinstance(name, str) and name not in self.models:
            yield path, f"This server has no model `{name}`. {suggest_alternative(name, self.models)}"

    def check_entry_point(self, path: ConfigPath, entry_point: object, *, must_be_defined: bool = False) -> Problems:
        if self.files is not None and isinstance(entry_point, str) and re.fullmatch(ENTRY_POINT_PATTERN, entry_point):
            for message in find_entry_point_problems(entry_point, self.files, must_be_defined=must_be_defined):
                yield path, message


def get_typed(data: RawConfig, key: str, expected_type: type) -> Any:
    """Return `data[key]`, or an empty value if it is missing or has another type, which the schema reports."""
    value = data.get(key)
    return value if isinstance(value, expected_type) else expected_type()


def prefix_paths(prefix: ConfigPath, problems: Problems) -> Problems:
    for path, message in problems:
        yield (*prefix, *path), message
