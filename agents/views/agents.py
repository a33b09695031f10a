"""The list of agents, the config editor, and the New study dialog."""

import re
from typing import Any

import yaml
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect

from agents.config.kinds import AgentKind
from agents.forms import AgentConfigForm, NewStudyForm, RevisionNumberForm
from agents.llm import catalog
from agents.models import Agent, Revision
from agents.permissions import get_agent_or_404, list_visible_agents
from agents.services import revisions, starter_agents
from agents.tools.mcp.client import get_available_tools
from agents.views.setup import CONFIG_FILE, build_error_context
from runsite.accounts.models import Role, User
from runsite.accounts.permissions import get_request_user, get_user_projects, has_role, resolve_project
from runsite.lib.errors import InvalidRequestError

MAX_LISTED_REVISIONS = 20
NAME_LINE_PATTERN = re.compile(r"^\ufeff?name *:.*", re.MULTILINE)
NEW_AGENT_CONFIG = """\
name: analyst
instructions: Answer from the attached data.
tools:
  - calculator
  - query_table
  - chart
limits: {steps: 25, tool_calls: 50, time: 30m}
"""


@require_GET
def list_agents(request: HttpRequest) -> HttpResponse:
    user = get_request_user(request)
    context = {
        "agents": list_visible_agents(user).order_by("project__name", "name"),
        "can_edit": get_user_projects(user, Role.MEMBER).exists(),
    }
    return render(request, "agents/list.html", context)


def edit_agent(request: HttpRequest, project: str | None = None, name: str | None = None) -> HttpResponse:
    """Show the config editor of an agent, or of a new agent if `name` is None. POST publishes a revision."""
    user = get_request_user(request)
    agent = get_agent_or_404(user, name, project, Role.VIEWER) if name else None
    projects = get_user_projects(user, Role.MEMBER).order_by("name")
    if agent is None and not projects:
        raise PermissionDenied("Making an agent needs the member role in a project.")
    published = agent.published if agent else None
    requested_number = RevisionNumberForm.parse(request.GET)["revision"]
    requested_revision = agent.revisions.filter(number=requested_number).first() if agent else None
    revision = requested_revision or published
    files = revision.files if revision else {CONFIG_FILE: NEW_AGENT_CONFIG}
    context = {"text": files[CONFIG_FILE], "base_number": published.number if published else 0}
    if request.method == "POST":
        data = AgentConfigForm.parse(request.POST)
        selected_project = resolve_project(user, project or data["project"], Role.MEMBER)
        new_files = {**files, CONFIG_FILE: data["config"]}
        try:
            created = revisions.publish_revision(selected_project, name, new_files, user=user, base_number=data["base"])
        except InvalidRequestError as error:
            context = {"text": data["config"], "base_number": data["base"], "selected_project": selected_project}
            context |= build_error_context(error)
        else:
            messages.success(request, f"Published revision {created.number} of {created.agent}.")
            return redirect(created.agent)
    context |= _build_editor_context(user, agent)
    context |= {
        "projects": projects,
        "revision": revision,
        "requested_revision": requested_revision,
        "other_files": {path: text for path, text in files.items() if path != CONFIG_FILE},
    }
    return render(request, "agents/edit.html", context, status=400 if request.method == "POST" else 200)


def _build_editor_context(user: User, agent: Agent | None) -> dict[str, Any]:
    context: dict[str, Any] = {
        "agent": agent,
        "can_edit": agent is None or has_role(user, agent.project_id, Role.MEMBER),
        "tools": [tool for tool in get_available_tools().values() if not tool.waits],
        "model_names": catalog.list_model_names(),
    }
    if agent:
        newest_revisions = agent.revisions.select_related("author").defer("files").order_by("-number")
        context["revisions"] = newest_revisions[:MAX_LISTED_REVISIONS]
        context["can_manage_secrets"] = has_role(user, agent.project_id, Role.ADMIN)
    return context


@require_POST
def validate_config(request: HttpRequest) -> HttpResponse:
    """Render the problems of the config in the editor, without saving it."""
    data = AgentConfigForm.parse(request.POST)
    project = resolve_project(get_request_user(request), data["project"], Role.MEMBER)
    name = data["name"] or None
    files = project.agents.filter(name=name).values_list("published__files", flat=True).first() or {}
    try:
        revisions.validate_agent_files(project, name, {**files, CONFIG_FILE: data["config"]})
    except InvalidRequestError as error:
        return render(request, "agents/_problems.html", build_error_context(error))
    return render(request, "agents/_problems.html", {"is_valid": True})


@require_http_methods(["GET", "POST"])
def create_study(request: HttpRequest) -> HttpResponse:
    """GET renders the dialog. POST publishes a blank study, or a copy of the revision whose id is `source`."""
    user = get_request_user(request)
    agents = list_visible_agents(user).order_by("name")
    studies = [agent for agent in agents if agent.published and agent.published.config.kind is AgentKind.STUDY]
    if request.method == "GET":
        context = {"studies": studies, "projects": get_user_projects(user, Role.MEMBER).order_by("name")}
        return render(request, "agents/_new_study_dialog.html", context)
    data = NewStudyForm.parse(request.POST)
    project = resolve_project(user, data["project"], Role.MEMBER)
    files = starter_agents.BLANK_STUDY_FILES
    if data["source"]:
        files = get_object_or_404(Revision, pk=data["source"], agent__in=studies).files
    name_line = yaml.safe_dump({"name": data["name"]}).strip()
    # A function as the replacement, because a string's backslashes would be interpreted.
    config = NAME_LINE_PATTERN.sub(lambda match: name_line, files[CONFIG_FILE])
    revisions.publish_revision(project, data["name"], {**files, CONFIG_FILE: config}, user=user, base_number=0)
    return HttpResponseClientRedirect(reverse("agent-setup", args=[project.name, data["name"]]))
