"""Who may see and control a run. Every entry point turns an id or a reference into a row here."""

from enum import Flag, auto
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404

from runs.models import Artifact, Interrupt, Notification, Run
from runs.models.interrupts import USER_DECIDED_KINDS
from runsite.accounts.models import Role, User
from runsite.accounts.permissions import get_user_projects, has_role, record_audit_entry, require_role

PROJECT_MODES = (Run.Mode.AGENT, Run.Mode.EVAL)
# The runs that all members of their project can see. Any other run is private to its owner.
IS_SHARED = Q(mode__in=PROJECT_MODES) | Q(shared=True)
# The files that can be seen without access to full steps.
SHARED_ORIGINS = [Artifact.Origin.UPLOAD, Artifact.Origin.MADE, Artifact.Origin.DATASET]


class Permission(Flag):
    VIEW = auto()
    CONTROL = auto()
    FULL_STEPS = auto()
    DELETE = auto()
    COPY = CONTROL | FULL_STEPS


def list_visible_runs(user: User) -> QuerySet[Run]:
    """Agent Mode runs belong to the project. A chat turn is as private as its conversation."""
    is_visible = Q(mode=Run.Mode.CHAT, owner=user)
    return Run.objects.filter(Q(mode=Run.Mode.AGENT) | is_visible, project__in=get_user_projects(user))


def get_run_or_404(user: User, permission: Permission, **lookup: Any) -> Run:
    """Return the run that matches `lookup`. Raise Http404 if it is hidden, and PermissionDenied without `permission`.

    Access to another user's full steps or private turn is recorded in the audit log.
    """
    visible = Run.objects.exclude(mode=Run.Mode.DELETED)
    if not user.is_superuser:
        visible = visible.filter(IS_SHARED | Q(owner=user), project__in=get_user_projects(user))
    run = get_object_or_404(visible.select_related("agent", "revision", "owner", "project"), **lookup)
    if Permission.CONTROL in permission:
        require_role(user, run.project_id, Role.MEMBER)
        if not _is_controllable_by(user, run):
            raise PermissionDenied("A shared conversation is only for reading.")
    if Permission.DELETE in permission and not can_delete_run(user, run):
        raise PermissionDenied("Only its owner or an admin can delete a run, and a chat turn only its owner.")
    if Permission.FULL_STEPS in permission and not can_view_full_steps(user, run):
        raise PermissionDenied("Full steps are for the run's owner and for admins.")
    if run.owner_id != user.pk and Permission.FULL_STEPS in permission:
        record_audit_entry(user, "opened the full steps of", run, project_id=run.project_id, deduplicate=True)
    elif run.owner_id != user.pk and run.mode not in PROJECT_MODES and not run.shared:
        record_audit_entry(user, "opened the private turn", run, deduplicate=True)
    return run


def _is_controllable_by(user: User, run: Run) -> bool:
    return run.mode in PROJECT_MODES or run.owner_id == user.pk or user.is_superuser


def can_control_run(user: User, run: Run) -> bool:
    return _is_controllable_by(user, run) and has_role(user, run.project_id, Role.MEMBER)


def can_view_full_steps(user: User, run: Run) -> bool:
    return run.owner_id == user.pk or has_role(user, run.project_id, Role.ADMIN)


def can_delete_run(user: User, run: Run) -> bool:
    return run.owner_id == user.pk or (run.mode in PROJECT_MODES and has_role(user, run.project_id, Role.ADMIN))


def get_interrupt_or_404(user: User, permission: Permission, **lookup: Any) -> Interrupt:
    interrupt = get_object_or_404(Interrupt, **lookup)
    interrupt.run = get_run_or_404(user, permission, pk=interrupt.run_id)
    return interrupt


def list_inbox_interrupts(user: User) -> QuerySet[Interrupt]:
    """Return the pending approvals and questions that `user` may decide."""
    is_visible = Q(run__mode__in=PROJECT_MODES) | Q(run__owner=user)
    return Interrupt.objects.filter(
        is_visible,
        kind__in=USER_DECIDED_KINDS,
        status=Interrupt.Status.PENDING,
        run__project__in=get_user_projects(user, Role.MEMBER),
    )


def get_artifact_or_404(user: User, pk: int) -> Artifact:
    artifact = get_object_or_404(Artifact, pk=pk)
    try:
        get_run_or_404(
            user, Permission.VIEW if artifact.origin in SHARED_ORIGINS else Permission.FULL_STEPS, pk=artifact.run_id
        )
    except PermissionDenied:
        raise Http404 from None
    return artifact


def list_notifications(user: User) -> QuerySet[Notification]:
    """Return the user's notifications, newest first, without those of projects that the user has left."""
    return user.notifications.filter(run__project__in=get_user_projects(user)).select_related("run").order_by("-pk")
