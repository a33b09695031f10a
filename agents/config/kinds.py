"""The kinds of agent. The properties of `AgentConfig` say what differs between them."""

from enum import StrEnum


class AgentKind(StrEnum):
    """The values of `kind` in `config.yaml`."""

    LOOP = "loop"
    PYTHON = "python"
    WORKFLOW = "workflow"
    STUDY = "study"
