"""Creating project invitations."""

from runsite.accounts import members
from runsite.accounts.models import Role


def create_invitation_url(tenant, role=Role.MEMBER):
    return tenant.url + members.create_invitation(tenant.project, role, "", user=tenant.create_user(Role.ADMIN).user)
