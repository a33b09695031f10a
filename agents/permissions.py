"""Look up the agents and revisions that a user may see."""

from django.db.models import QuerySet

from agents.models import Agent, Revision
from runsite.accounts.models import Role, User
from runsite.accounts.permissions import get_user_projects, resolve_project
from runsite.lib.errors import NotFoundError
from runsite.lib.validation import suggest_alternative


def list_visible_agents(user: User, role: Role = Role.VIEWER) -> QuerySet[Agent]:
    """Return the published agents of the projects in which `user` has at least `role`."""
    agents = Agent.objects.filter(project__in=get_user_projects(user, role)).exclude(published=None)
    return agents.select_related("project", "published")


def get_agent_or_404(user: User, name: str, project: str | None, role: Role, *, drafts: bool = False) -> Agent:
    """`project` is a project's name. With `drafts`, also find an agent that was never published."""
    resolved_project = resolve_project(user, project, role)
    agents = resolved_project.agents.all() if drafts else resolved_project.agents.filter(published__isnull=False)
    agent = agents.select_related("published").filter(name=name).first()
    if agent is None:
        suggestion = suggest_alternative(name, list(agents.values_list("name", flat=True)))
        raise NotFoundError(f"Project {resolved_project} has no agent named {name}. {suggestion}")
    if agent.published:
        agent.published.agent = agent  # Saves a query when the revision's agent is read.
    return agent


def get_revision_or_404(user: User, name: str, project: str | None, role: Role, number: int | None = None) -> Revision:
    """Return the agent's revision `number`, or its published revision if `number` is None."""
    agent = get_agent_or_404(user, name, project, role, drafts=number is not None)
    revision = agent.published if number is None else agent.revisions.filter(number=number).first()
    if revision is None:
        raise NotFoundError(f"Agent {agent} has no revision {number}.")
    return revision
