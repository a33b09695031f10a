"""What a server admin grants to an agent's code: network hosts, and execution outside the sandbox."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from agents.forms import GrantsForm
from agents.permissions import get_revision_or_404
from agents.services import grants
from runsite.accounts.models import Role
from runsite.accounts.permissions import get_request_user, restrict_to_server_admins


@require_POST
@restrict_to_server_admins
def update_grants(request: HttpRequest, project: str, name: str) -> HttpResponse:
    user = get_request_user(request)
    data = GrantsForm.parse(request.POST)
    revision = get_revision_or_404(user, name, project, Role.ADMIN, data["revision"])
    if data["hosts"] is not None:
        grants.grant_hosts(revision.agent, data["hosts"], user=user)
    grants.set_revision_trust(revision, data["trusted"], user=user)
    messages.success(request, "Saved.")
    return HttpResponseClientRefresh()
