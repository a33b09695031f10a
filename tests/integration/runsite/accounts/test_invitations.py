"""Invitation expiry and the last project admin."""

import httpx2
from django.utils import timezone

from runsite.accounts.models import Role
from tests.support.scenarios.invitations import create_invitation_url


def test_invitation_expires_or_ends_with_inviter_role_and_last_admin_cannot_be_demoted(tenant):
    expired_url = create_invitation_url(tenant)
    orphaned_url = create_invitation_url(tenant)
    first_invitation, second_invitation = tenant.project.invitations.order_by("pk")
    tenant.project.invitations.filter(pk=first_invitation.pk).update(expires_at=timezone.now())
    second_invitation.inviter.memberships.update(role=Role.MEMBER)
    assert [httpx2.get(url, trust_env=False).status_code for url in (expired_url, orphaned_url)] == [404, 404]
    first_invitation.inviter.memberships.all().delete()
    last_admin = tenant.create_user(Role.ADMIN)
    rejected = last_admin.create_page_client().post(
        f"/projects/{tenant.project}/members/{last_admin.user.memberships.get().pk}/", data={"role": 1}
    )
    assert rejected.status_code == 409
    assert "only admin" in rejected.text
