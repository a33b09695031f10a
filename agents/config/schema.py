"""The schema of an agent's `config.yaml`."""

from functools import lru_cache
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from agents.config.kinds import AgentKind
from agents.config.name_patterns import EntryPoint, Name
from agents.config.sections import AgentLimits, LaunchConfig, Limits, Seconds, ToolConfig
from agents.config.studies import Column, Objective, ReviewerConfig, RoleConfig
from agents.config.workflow_nodes import MAX_NODE_COUNT, NodeConfig, Port
from runsite.lib.errors import InvalidRequestError
from runsite.lib.validation import StrictModel, WholeNumber, YamlDocument, format_validation_error

ENTRY_POINT_KEYS = ("entry", "toolbox", "model_function", "evaluator")
# A model tends to ask too often, whereas code asks only where its author intended.
DEFAULT_MAX_LOOP_QUESTIONS = 1
DEFAULT_MAX_CODE_QUESTIONS = 50


def _convert_null_to_empty(value: Any) -> Any:
    return {} if value is None else value


def _convert_boolean_to_section(value: Any) -> Any:
    """`true` enables a section with its defaults, and `false` disables it."""
    if isinstance(value, bool):
        return {} if value else None
    return value


class AgentConfig(StrictModel):
    name: Name | None = None
    kind: AgentKind = AgentKind.LOOP
    entry: EntryPoint | None = None
    toolbox: EntryPoint | None = None
    model_function: EntryPoint | None = None
    replay: bool = True
    nodes: Annotated[list[NodeConfig], Field(max_length=MAX_NODE_COUNT)] = []
    result: Port | None = None
    present: EntryPoint | None = None
    roles: Annotated[
        dict[Name, Annotated[RoleConfig, BeforeValidator(_convert_null_to_empty)]], Field(max_length=50)
    ] = {}
    critic: ReviewerConfig = ReviewerConfig()
    validator: Annotated[ReviewerConfig | None, BeforeValidator(_convert_boolean_to_section)] = ReviewerConfig()
    evaluator: EntryPoint | None = None
    evaluation_timeout: Seconds = 3600
    objective: Objective | None = None
    funnel: Annotated[list[Column], Field(max_length=20)] = []
    stall_after: Seconds = 600
    launch: LaunchConfig = LaunchConfig()
    description: str = ""
    model: str | None = None
    instructions: str = ""
    tools: list[ToolConfig] = []
    limits: AgentLimits = AgentLimits()
    delegates: list[str] = []
    slots: Annotated[WholeNumber, Field(ge=1, le=64)] = 4
    interactive: bool = True
    approval_timeout: Seconds = 600
    question_timeout: Seconds = 600

    @property
    def code(self) -> dict[str, str]:
        """The entry points that the host loads at start, by config key. A node's function is loaded when it runs."""
        return {key: getattr(self, key) for key in ENTRY_POINT_KEYS if getattr(self, key)}

    @property
    def has_code(self) -> bool:
        return bool(self.code) or self.kind is AgentKind.WORKFLOW

    @property
    def uses_requirements(self) -> bool:
        """Whether it runs anything that can import packages. A study always does, in its notebook."""
        return self.has_code or self.kind is AgentKind.STUDY

    @property
    def is_loop(self) -> bool:
        """Whether its agents run the built-in loop, and not users' code."""
        return self.kind in (AgentKind.LOOP, AgentKind.STUDY)

    @property
    def accepts_tasks(self) -> bool:
        """Whether another agent or a workflow node can delegate a task to it."""
        return self.kind in (AgentKind.LOOP, AgentKind.PYTHON)

    @property
    def max_questions(self) -> int:
        if not self.interactive:
            return 0
        if self.limits.questions is not None:
            return self.limits.questions
        return DEFAULT_MAX_LOOP_QUESTIONS if self.is_loop else DEFAULT_MAX_CODE_QUESTIONS


@lru_cache(maxsize=256)
def parse_config(text: str) -> AgentConfig:
    return YamlDocument(text).parse(AgentConfig)


def parse_limits(data: dict[str, Any]) -> Limits:
    try:
        return Limits.model_validate(data)
    except ValidationError as error:
        messages = [format_validation_error(details, Limits) for details in error.errors()]
        raise InvalidRequestError(" ".join(messages)) from None
