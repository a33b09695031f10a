"""Changing a project's tool rules, which also apply to its active runs."""

from django.db import transaction
from django.db.models import F

from runs import signals
from runs.models import Interrupt, Run, Status
from runs.services import lifecycle
from runsite.accounts.models import Project, ToolRule, User
from runsite.accounts.permissions import record_audit_entry


@transaction.atomic
def set_tool_rules(project: Project, rules: dict[str, str], *, user: User) -> None:
    """Replace the project's rules, by tool name. `project.tool_rules` must still hold the previous ones."""
    changes = {
        name: ToolRule.get_for_tool(rules, name)
        for name in sorted({*rules, *project.tool_rules})
        if ToolRule.get_for_tool(rules, name) != ToolRule.get_for_tool(project.tool_rules, name)
    }
    # A new inbox version makes each worker read the rules again before it starts another call.
    active_runs = project.runs.filter(status__in=[Status.QUEUED, Status.RUNNING])
    locked_ids = list(active_runs.select_for_update(no_key=True).order_by("pk").values_list("pk", flat=True))
    Run.objects.filter(pk__in=locked_ids).update(inbox_version=F("inbox_version") + 1)
    Project.objects.filter(pk=project.pk).update(tool_rules=rules)
    lifecycle.notify_workers()

    pending_approvals = Interrupt.objects.filter(
        run__project=project, kind=Interrupt.Kind.APPROVAL, status=Interrupt.Status.PENDING
    )
    for approval in pending_approvals.select_related("run"):
        old_rule = ToolRule.get_for_tool(project.tool_rules, approval.tool)
        new_rule = ToolRule.get_for_tool(rules, approval.tool)
        if new_rule == ToolRule.SECOND and old_rule != new_rule:
            signals.decision_required.send(Run, run=approval.run, interrupt=approval)
    if changes:
        description = ", ".join(f"{name}: {rule}" for name, rule in changes.items())
        record_audit_entry(user, "set the rules for tools", description, project_id=project.pk)
