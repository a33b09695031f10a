"""Pages for projects, their members and invitations, and the audit log."""

from django.contrib import messages
from django.db.models import Count
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from runsite.accounts import members
from runsite.accounts.forms import InvitationForm, MembershipForm, ProjectForm
from runsite.accounts.models import AuditEntry, Project, Role
from runsite.accounts.permissions import (
    get_request_user,
    get_role,
    get_user_projects,
    require_server_admin,
    resolve_project,
)
from runsite.lib.forms import CursorForm

AUDIT_ENTRIES_PER_PAGE = 100


@require_http_methods(["GET", "POST"])
def manage_projects(request: HttpRequest) -> HttpResponse:
    """List the user's projects. POST creates one."""
    user = get_request_user(request)
    if request.method == "POST":
        require_server_admin(user)
        project = members.create_project(ProjectForm.parse(request.POST)["name"], user=user)
        return HttpResponseClientRedirect(project.get_absolute_url())
    projects = Project.objects.filter(pk__in=get_user_projects(user)).annotate(member_count=Count("memberships"))
    role_labels = {membership.project_id: membership.get_role_display() for membership in user.memberships.all()}
    rows = [(project, role_labels.get(project.pk)) for project in projects.order_by("name")]
    return render(request, "accounts/project_list.html", {"projects": rows})


@require_GET
def show_project(request: HttpRequest, name: str) -> HttpResponse:
    user = get_request_user(request)
    project = resolve_project(user, name, Role.VIEWER)
    context = {
        "project": project,
        "is_admin": get_role(user, project.pk) == Role.ADMIN,
        "memberships": project.memberships.select_related("user").order_by("user__username"),
        "invitations": project.invitations.filter(expires_at__gt=Now()).select_related("inviter").order_by("pk"),
        "roles": Role.choices,
        "default_role": Role.MEMBER,
    }
    return render(request, "accounts/project_detail.html", context)


@require_POST
def update_membership(request: HttpRequest, name: str, pk: int) -> HttpResponse:
    """Change a member's role, or remove the member."""
    user = get_request_user(request)
    membership = get_object_or_404(resolve_project(user, name, Role.ADMIN).memberships, pk=pk)
    role = MembershipForm.parse(request.POST)["role"]
    members.set_role(membership, role, user=user)
    if role is not None:
        messages.success(request, f"Saved: {membership}.")
        return HttpResponseClientRefresh()
    messages.success(request, f"Removed {membership.user}.")
    if membership.user == user:
        return HttpResponseClientRedirect(reverse("projects"))
    return HttpResponseClientRefresh()


@require_POST
def update_invitations(request: HttpRequest, name: str) -> HttpResponse:
    """Create an invitation and show its link, or revoke one."""
    user = get_request_user(request)
    project = resolve_project(user, name, Role.ADMIN)
    data = InvitationForm.parse(request.POST)
    if data["revoked_id"]:
        members.revoke_invitation(get_object_or_404(project.invitations, pk=data["revoked_id"]), user=user)
        return HttpResponseClientRefresh()
    path = members.create_invitation(project, data["role"], data["note"], user=user)
    days = members.INVITATION_LIFETIME_DAYS
    context = {
        "message": f"Send this link to one person. It works once, for {days} days, and is not shown again.",
        "secret": request.build_absolute_uri(path),
    }
    return render(request, "_one_time_secret.html", context)


@require_GET
def show_audit_log(request: HttpRequest, name: str | None = None) -> HttpResponse:
    """Show the log of the project `name`, or of the whole server."""
    user = get_request_user(request)
    entries = AuditEntry.objects.select_related("user").order_by("-pk")
    if name:
        entries = entries.filter(project=resolve_project(user, name, Role.ADMIN))
    else:
        require_server_admin(user)
    before = CursorForm.parse(request.GET)["before"]
    if before:
        entries = entries.filter(pk__lt=before)
    loaded_entries = list(entries[: AUDIT_ENTRIES_PER_PAGE + 1])
    page = loaded_entries[:AUDIT_ENTRIES_PER_PAGE]
    context = {
        "project_name": name,
        "entries": page,
        "next_cursor": page[-1].pk if len(loaded_entries) > len(page) else None,
    }
    return render(request, "accounts/audit_log.html", context)
