"""Services for projects, memberships and invitations. Each change is recorded in the audit log."""

import secrets
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.urls import reverse
from django.utils import timezone

from runsite.accounts.credentials import hash_secret
from runsite.accounts.models import Invitation, Membership, Project, Role, User
from runsite.accounts.permissions import has_role, record_audit_entry
from runsite.lib.errors import ConflictError, InvalidRequestError, NotFoundError

INVITATION_LIFETIME_DAYS = 7
INVALID_INVITATION_MESSAGE = "This invitation is used, withdrawn or has expired. Ask for a new one."


def create_project(name: str, *, user: User) -> Project:
    try:
        with transaction.atomic():
            project = Project(name=name)
            project.clean_fields(exclude=["tool_rules"])
            if Project.objects.filter(name__iexact=name).exists():
                raise IntegrityError
            project.save()
            project.memberships.create(user=user, role=Role.ADMIN)
            record_audit_entry(user, "made the project", project, project_id=project.pk)
            return project
    except ValidationError:
        raise InvalidRequestError("A project's name has up to 50 letters, digits, hyphens and underscores.") from None
    except IntegrityError:
        raise ConflictError(f"There is a project named {name} already.") from None


@transaction.atomic
def set_role(membership: Membership, role: Role | None, *, user: User) -> None:
    """Change the role of `membership` on behalf of `user`. A `role` of None removes the member."""
    project = Project.objects.select_for_update(no_key=True).get(pk=membership.project_id)
    admins = project.memberships.filter(role=Role.ADMIN, user__is_active=True)
    if role != Role.ADMIN and list(admins) == [membership] and not user.is_superuser:
        raise ConflictError(f"{membership.user} is the project's only admin. Make someone else one first.")
    membership_row = project.memberships.filter(pk=membership.pk)
    if role is None:
        membership_row.delete()
        record_audit_entry(user, "removed the member", membership, project_id=project.pk)
    elif membership_row.exclude(role=role).update(role=role):
        membership.role = role
        record_audit_entry(user, "set the role of", membership, project_id=project.pk)


def create_invitation(project: Project, role: Role, note: str, *, user: User) -> str:
    """Create an invitation and return its URL path. Only the hash of its secret is stored."""
    secret = secrets.token_urlsafe(32)
    expires_at = timezone.now() + timedelta(days=INVITATION_LIFETIME_DAYS)
    invitation = project.invitations.create(
        role=role, note=note, inviter=user, digest=hash_secret(secret), expires_at=expires_at
    )
    record_audit_entry(user, "invited", invitation, project_id=project.pk)
    return reverse("invitation", args=[secret])


def revoke_invitation(invitation: Invitation, *, user: User) -> None:
    record_audit_entry(user, "withdrew the invitation of", invitation, project_id=invitation.project_id)
    invitation.delete()


def find_invitation(digest: str) -> Invitation | None:
    """Return the unexpired invitation with `digest`, if its inviter is still an active admin of the project."""
    invitation = Invitation.objects.filter(
        digest=digest, expires_at__gt=timezone.now(), inviter__is_active=True
    ).first()
    return invitation if invitation and has_role(invitation.inviter, invitation.project_id, Role.ADMIN) else None


@transaction.atomic
def accept_invitation(invitation: Invitation, user: User) -> None:
    """Add `user` to the project, without lowering an existing role. An unsaved `user` is saved."""
    deleted_count, _ = Invitation.objects.filter(pk=invitation.pk).delete()
    if not deleted_count:  # A concurrent request used the link first.
        raise NotFoundError(INVALID_INVITATION_MESSAGE)
    if user.pk is None:
        user.save()
    membership, _ = invitation.project.memberships.get_or_create(user=user, defaults={"role": invitation.role})
    membership.role = max(membership.role, invitation.role)
    membership.save()
    record_audit_entry(
        user, "accepted an invitation", f"{membership}, from {invitation.inviter}", project_id=invitation.project_id
    )
