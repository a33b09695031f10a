"""What decides whether a tool call may run without approval."""

from agents.tools.registry import Tool
from agents.tools.trusted_urls import TrustedUrls
from runsite.accounts.models import ToolRule


class ToolPolicy:
    """The project's tool rules, and the URLs that the run may fetch. `RunInbox.refresh` updates both."""

    def __init__(self, rules: dict[str, str]) -> None:
        self.rules = rules
        self.trusted_urls = TrustedUrls()

    def get_rule(self, tool: Tool) -> str:
        if not self.rules or tool.waits or tool.is_internal:
            return ToolRule.ON
        return ToolRule.get_for_tool(self.rules, tool.name)

    def is_disabled(self, tool: Tool) -> bool:
        return self.get_rule(tool) == ToolRule.OFF

    def requires_approval(self, tool: Tool) -> bool:
        """Whether every call of `tool` needs approval, whatever its arguments."""
        return tool.confirm or self.get_rule(tool) in (ToolRule.APPROVE, ToolRule.SECOND)
