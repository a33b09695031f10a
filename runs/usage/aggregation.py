"""Totals of what runs have used, by day, user, agent and model."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from django.db.models import Count, F, Q, QuerySet, Sum
from django.db.models.functions import TruncDate

from runs.models import ZERO, Run, Status, Step, Usage
from runs.permissions import PROJECT_MODES
from runsite.accounts.models import Role, User
from runsite.accounts.permissions import get_user_projects

GROUPS = {"day": "day", "person": "run__owner__username", "agent": "run__agent__name", "model": "model"}
SUMMED_FIELDS = (
    "calls",
    "failed_calls",
    "unpriced_calls",
    "cost_usd",
    "assumed_usd",
    "input_tokens",
    "output_tokens",
    "seconds",
)
IS_FAILED_RUN = Q(run__status__in=[Status.FAILED, Status.INTERRUPTED])


def recount_usage(run: Run, **kwargs: object) -> None:
    """Rebuild the run's `Usage` rows, under its search-index lock. A fork's copied steps are free, and are left out."""
    finished_requests = (
        run.steps.exclude(kind=Step.Kind.TOOL).exclude(status=Step.Status.RUNNING).filter(number__gt=run.reused)
    )
    totals = finished_requests.values_list(TruncDate("started_at"), "name").annotate(
        made=Count("*"),
        failed=Count("number", filter=Q(status=Step.Status.FAILED)),
        unpriced=Count("number", filter=Q(cost_usd=None) & ~Q(reserved_usd=0)),
        **{f"all_{name}": Sum(name, default=0) for name in SUMMED_FIELDS[3:]},
    )
    rows = [
        Usage(run=run, day=day, model=model, **dict(zip(SUMMED_FIELDS, sums, strict=True)))
        for day, model, *sums in totals
    ]
    rows = rows or [Usage(run=run, day=run.created_at.date())]
    for row in rows:
        row.visible_to_project = run.mode in PROJECT_MODES
    run.usage.all().delete()
    Usage.objects.bulk_create(rows)


@dataclass(frozen=True)
class UsageTotals:
    label: Any
    runs: int
    failed_runs: int
    calls: int
    failed_calls: int
    unpriced_calls: int
    cost_usd: Decimal
    assumed_usd: Decimal
    input_tokens: int
    output_tokens: int
    seconds: float

    @property
    def total_usd(self) -> Decimal:
        """What the wallets were charged."""
        return self.cost_usd + self.assumed_usd

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def latency(self) -> float:
        """The mean time of a model call."""
        return self.seconds / self.calls if self.calls else 0


def list_visible_usage(user: User, since: date, until: date) -> QuerySet[Usage]:
    """A project's admins see the cost of everything in it. Deleting a run changes nobody's totals."""
    rows = Usage.objects.filter(day__range=(since, until))
    if user.is_superuser:
        return rows
    project_ids, admin_project_ids = (
        list(get_user_projects(user, role).values_list("pk", flat=True)) for role in (Role.VIEWER, Role.ADMIN)
    )
    return rows.filter(
        Q(run__owner=user)
        | Q(run__project__in=admin_project_ids)
        | Q(run__project__in=project_ids, visible_to_project=True)
    )


def _build_aggregates() -> dict[str, Any]:
    runs = {"runs": Count("run", distinct=True), "failed_runs": Count("run", distinct=True, filter=IS_FAILED_RUN)}
    return runs | {f"all_{name}": Sum(name, default=ZERO if name.endswith("_usd") else 0) for name in SUMMED_FIELDS}


def compute_total(rows: QuerySet[Usage]) -> UsageTotals:
    return UsageTotals("All", *rows.aggregate(**_build_aggregates()).values())


def compute_group_totals(
    rows: QuerySet[Usage], field: str, start: int = 0, most: int | None = None
) -> list[UsageTotals]:
    """Return up to `most` groups from index `start`: days in date order, and any other `field` by cost."""
    total_usd = F("all_cost_usd") + F("all_assumed_usd")
    order: list[Any] = ["day"] if field == "day" else [total_usd.desc(), "-all_calls", field]
    groups = rows.values_list(field).annotate(**_build_aggregates()).order_by(*order)
    return [UsageTotals(*row) for row in groups[start : most and start + most]]
