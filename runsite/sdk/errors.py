"""The exceptions that users' code raises and catches. The worker refers to them by class name."""


class AgentError(Exception):
    """An error whose message is shown in the chat. For any other exception, chat users see only the type."""


class ToolFailed(AgentError):
    """A tool call did not return a result."""


class Denied(ToolFailed):
    """The call was not approved."""


class ModelFailed(AgentError):
    """The model returned no reply, even after retries."""
