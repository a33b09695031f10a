"""The tool rule that a call be approved by someone who neither started the run nor edited the call."""

from django.core.exceptions import PermissionDenied

from runs.models import Interrupt
from runsite.accounts.models import Project, ToolRule, User


def needs_second_approver(interrupt: Interrupt) -> bool:
    if interrupt.kind != Interrupt.Kind.APPROVAL:
        return False
    rules = Project.objects.values_list("tool_rules", flat=True).get(pk=interrupt.run.project_id)
    return ToolRule.get_for_tool(rules, interrupt.tool) == ToolRule.SECOND


def describe_ineligibility(interrupt: Interrupt, user: User) -> str:
    """Return why `user` cannot be the second approver, or an empty string if they can."""
    if user.pk == interrupt.run.owner_id:
        involvement = "started the run"
    elif user.pk in interrupt.editors:
        involvement = "edited the call"
    else:
        return ""
    return f"This project needs a second person to approve {interrupt.tool}, and you {involvement}."


def require_second_approver(interrupt: Interrupt, user: User) -> None:
    if reason := describe_ineligibility(interrupt, user):
        raise PermissionDenied(reason)
