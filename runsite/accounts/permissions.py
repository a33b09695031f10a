"""Project roles and the audit log. An object that a user may not see returns 404, as if it did not exist."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import cast

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.http import Http404, HttpRequest, HttpResponse

from runsite.accounts.models import AuditEntry, Membership, Project, Role, User
from runsite.lib.errors import InvalidRequestError, NotFoundError


def get_request_user(request: HttpRequest) -> User:
    """Return the authenticated user. Middleware and API authentication have rejected anonymous requests."""
    return cast(User, request.user)


def get_user_projects(user: User, role: Role = Role.VIEWER) -> QuerySet[Project]:
    """Return the projects in which `user` has at least `role`."""
    if user.is_superuser:
        return Project.objects.all()
    return Project.objects.filter(memberships__user=user, memberships__role__gte=role)


def get_role(user: User, project_id: int) -> Role | None:
    if user.is_superuser:
        return Role.ADMIN
    role = Membership.objects.filter(user=user, project_id=project_id).values_list("role", flat=True).first()
    return None if role is None else Role(role)


def has_role(user: User, project_id: int, role: Role) -> bool:
    return (get_role(user, project_id) or 0) >= role


def require_role(user: User, project_id: int, role: Role) -> None:
    user_role = get_role(user, project_id)
    if user_role is None:
        raise Http404
    if user_role < role:
        raise PermissionDenied(f"This needs the {role.label.lower()} role in the project. Ask an admin for it.")


def require_server_admin(user: User) -> None:
    if not user.is_superuser:
        raise PermissionDenied("Only a server admin may do this.")


def restrict_to_server_admins(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def call_view(request: HttpRequest, **kwargs: object) -> HttpResponse:
        require_server_admin(get_request_user(request))
        return view(request, **kwargs)

    return call_view


def resolve_project(user: User, name: str | None, role: Role) -> Project:
    """Return the project called `name`, by default the user's only one. `user` must have at least `role` in it."""
    projects = get_user_projects(user)
    if name:
        matches = list(projects.filter(name=name))
    else:  # A server admin can access every project, but usually means one that they are a member of.
        matches = list(Project.objects.filter(memberships__user=user)[:2]) or list(projects[:2])
    if not matches:
        qualifier = f"named {name}" if name else "yet"
        raise NotFoundError(f"You are in no project {qualifier}. Ask an admin to add you.")
    if len(matches) > 1:
        raise InvalidRequestError("You are in several projects. Specify one with `project`.")
    require_role(user, matches[0].pk, role)
    return matches[0]


def record_audit_entry(
    user: User, action: str, target: object, *, project_id: int | None = None, deduplicate: bool = False
) -> None:
    """Record that `user` performed `action` on `target`. The admins of `project_id` can read the entry.

    With `deduplicate`, an identical entry is recorded at most once a minute. Use it for reads that a live page repeats.
    """
    fields = {"user": user, "action": action, "target": str(target)[:300]}
    if deduplicate and AuditEntry.objects.filter(**fields, at__gt=Now() - timedelta(minutes=1)).exists():
        return
    AuditEntry.objects.create(**fields, project_id=project_id)
