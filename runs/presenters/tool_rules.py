"""A project's tool rules, as its page lists them."""

from agents.tools.mcp.client import get_available_tools
from runsite.accounts.models import DEFAULT_RULE_KEY, Project, ToolRule


def list_rule_names() -> list[str]:
    """Return the names of the tools that can have a rule, followed by the key of the default rule."""
    names = [name for name, tool in get_available_tools().items() if not tool.waits]
    return [*names, DEFAULT_RULE_KEY]


def build_tool_rules_context(project: Project, can_edit: bool) -> dict[str, object]:
    """Return the context of `runs/_tool_rules.html`."""
    return {
        "project": project,
        "can_edit": can_edit,
        "rule_choices": ToolRule.choices,
        "tool_rules": [(name, ToolRule(ToolRule.get_for_tool(project.tool_rules, name))) for name in list_rule_names()],
    }
