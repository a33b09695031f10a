"""The tool rules on a project's page. They are handled here because a change also applies to active runs."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from runs.presenters.tool_rules import list_rule_names
from runs.services.tool_rules import set_tool_rules
from runs.views.forms import ToolRulesForm
from runsite.accounts.models import Role
from runsite.accounts.permissions import get_request_user, resolve_project


@require_POST
def update_tool_rules(request: HttpRequest, name: str) -> HttpResponse:
    user = get_request_user(request)
    project = resolve_project(user, name, Role.ADMIN)
    rules = ToolRulesForm.parse(request.POST, tool_names=list_rule_names())
    set_tool_rules(project, project.tool_rules | rules, user=user)
    messages.success(request, "Saved the rules. They also hold for runs that are going.")
    return HttpResponseClientRefresh()
