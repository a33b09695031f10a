"""Each agent's latest run, best score and suggested next action, for `runsite status`."""

from dataclasses import dataclass

from django.db.models import Max

from agents.models import Agent
from runs.models import Run, Score, Status
from runs.reports.scoring import compute_score
from runs.reports.trace import build_trace
from runs.services.kinds import get_kind
from runsite.accounts.models import User
from runsite.accounts.permissions import get_user_projects


@dataclass
class AgentStatus:
    agent: Agent
    run: Run | None
    score: Score | None
    best: Score | None

    @property
    def advice(self) -> tuple[str, str]:
        """The suggested next action: its description and its command."""
        run = self.run
        if run is None:
            published = self.agent.published
            has_default_goal = published and get_kind(published.config.kind).get_default_goal(published)
            return "Run it", f"runsite run {self.agent}" if has_default_goal else f"runsite run {self.agent} GOAL"
        if run.open_interrupts:
            interrupt = run.open_interrupts[0]
            return f"{interrupt.stage} {interrupt.wanted}", f"runsite runs {run}"
        if run.active:
            return "Follow it", f"runsite logs {run} --follow"
        if run.status == Status.FAILED:
            return "Read why it failed", f"runsite logs {run}"
        if run.can_continue:
            return "Continue it", f"runsite run --continue {run}"
        if self.score and not self.score.value:
            return "See which gate it failed", f"runsite score {run}"
        if self.score and self.score.audit_id:
            return "Read its report", f"runsite report {run}"
        return "Have it audited", f"runsite audit {run}"


def list_agent_statuses(user: User) -> list[AgentStatus]:
    projects = get_user_projects(user)
    runs = Run.objects.filter(mode=Run.Mode.AGENT, project__in=projects)
    latest_runs = Run.objects.filter(pk__in=runs.values("agent").annotate(last=Max("pk")).values("last"))
    latest_by_agent = {
        run.agent_id: run for run in latest_runs.select_related("agent", "revision", "project", "owner", "score")
    }
    for run in Run.with_open_interrupts(list(latest_by_agent.values())):
        if not run.active and not hasattr(run, "score"):  # Only a workflow is scored as it ends.
            compute_score(run, build_trace(run, include_tracebacks=False))
    scores = Score.objects.filter(run__in=runs).select_related("run")
    best_by_agent = {
        score.run.agent_id: score for score in scores.order_by("run__agent", "-value", "-run").distinct("run__agent")
    }
    scores_by_run = scores.in_bulk([run.pk for run in latest_by_agent.values()])
    agents = (
        Agent.objects.filter(project__in=projects)
        .select_related("project", "published")
        .order_by("project__name", "name")
    )
    agents_with_runs = [
        (agent, latest_by_agent.get(agent.pk)) for agent in agents if agent.published or agent.pk in latest_by_agent
    ]
    return [
        AgentStatus(agent, run, scores_by_run.get(run.pk) if run else None, best_by_agent.get(agent.pk))
        for agent, run in agents_with_runs
    ]
