"""An agent's secrets."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from agents.forms import SecretForm
from agents.permissions import get_agent_or_404
from agents.services import grants
from runsite.accounts.models import Role
from runsite.accounts.permissions import get_request_user


@require_POST
def update_secret(request: HttpRequest, project: str, name: str) -> HttpResponse:
    """Set a secret, or delete the one that `remove` names."""
    user = get_request_user(request)
    agent = get_agent_or_404(user, name, project, Role.ADMIN)
    data = SecretForm.parse(request.POST)
    if data["remove"] is not None:
        grants.delete_secret(agent, data["remove"], user=user)
    else:
        grants.set_secret(agent, data["name"], data["value"], user=user)
    return HttpResponseClientRefresh()
