"""The Usage page, its CSV export, and the list of the runs behind a total."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_GET

from runs.models import Run, Usage
from runs.permissions import PROJECT_MODES
from runs.search import indexer
from runs.usage import aggregation
from runs.usage.aggregation import UsageTotals
from runs.usage.forms import METRIC_ATTRIBUTES, UsageFilterForm
from runsite.accounts.permissions import get_request_user, get_user_projects
from runsite.lib.csv.export import write_csv
from runsite.lib.forms import OffsetForm

MAX_GROUPS = 100
RUNS_PER_PAGE = 50
INDEX_UPDATE_SECONDS = 0.1
BAR_WIDTH_PERCENT = 85  # Of the width of one day.
# Maps each CSV header to its attribute of `UsageTotals`.
CSV_COLUMNS = {
    "runs": "runs",
    "failed_runs": "failed_runs",
    "calls": "calls",
    "failed_calls": "failed_calls",
    "unpriced_calls": "unpriced_calls",
    "cost_usd": "cost_usd",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "mean_call_seconds": "latency",
    "assumed_usd": "assumed_usd",
    "total_usd": "total_usd",
}


class _FixedPointDecimal(Decimal):
    """Prints without an exponent, unlike a `Decimal` such as `0E-10`. A string would be quoted in the CSV."""

    def __str__(self) -> str:
        return f"{self:f}"


@dataclass(frozen=True)
class Bar:
    """One group in the chart and the table. Lengths are in percent."""

    totals: UsageTotals
    query: str  # The query string that selects the group.
    left: float
    height: float

    @property
    def top(self) -> float:
        return 100 - self.height


@require_GET
def show_usage(request: HttpRequest) -> HttpResponse:
    filters = UsageFilterForm.parse(request.GET)
    rows = _filter_usage(request, filters)
    group_by = filters["group_by"]
    is_by_day = group_by == "day"
    groups = aggregation.compute_group_totals(rows, aggregation.GROUPS[group_by], 0, None if is_by_day else MAX_GROUPS)
    values = [float(getattr(group, METRIC_ATTRIBUTES[filters["metric"]])) for group in groups]
    max_value = max(values, default=0)
    day_count = (filters["until"] - filters["since"]).days + 1
    bars = []
    for group, value in zip(groups, values, strict=True):
        query = request.GET.copy()
        query[group_by] = str(group.label)
        left = round(100 * (group.label - filters["since"]).days / day_count, 3) if is_by_day else 0
        bars.append(Bar(group, query.urlencode(), left, round(100 * value / (max_value or 1), 2)))
    context = {
        **filters,
        "projects": get_user_projects(get_request_user(request)).order_by("name"),
        "groupings": list(aggregation.GROUPS),
        "metrics": list(METRIC_ATTRIBUTES),
        "total": aggregation.compute_total(rows),
        "bars": bars,
        "bar_width": round(BAR_WIDTH_PERCENT / day_count, 3),
        "highest_group": groups[values.index(max_value)] if groups else None,
    }
    return render(request, "usage/dashboard.html", context)


@require_GET
def download_usage(request: HttpRequest) -> HttpResponse:
    filters = UsageFilterForm.parse(request.GET)
    group_by = filters["group_by"]
    groups = aggregation.compute_group_totals(_filter_usage(request, filters), aggregation.GROUPS[group_by])
    file_name = f"usage-by-{group_by}-{filters['since']}-to-{filters['until']}.csv"
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, file_name) or ""
    write_csv(response, [[group_by, *CSV_COLUMNS], *map(_build_csv_row, groups)])
    return response


def _build_csv_row(totals: UsageTotals) -> list[object]:
    values = (getattr(totals, attribute) for attribute in CSV_COLUMNS.values())
    return [
        str(totals.label),
        *(_FixedPointDecimal(value) if isinstance(value, Decimal) else value for value in values),
    ]


@require_GET
def list_runs_by_cost(request: HttpRequest) -> HttpResponse:
    """A private or deleted run is listed without its goal and link, even for a server admin."""
    user = get_request_user(request)
    filters = UsageFilterForm.parse(request.GET)
    offset = OffsetForm.parse(request.GET)["offset"]
    groups = aggregation.compute_group_totals(_filter_usage(request, filters), "run", offset, RUNS_PER_PAGE + 1)
    runs_by_id = Run.objects.select_related("owner", "agent").defer("answer").in_bulk([group.label for group in groups])
    project_ids = set(get_user_projects(user).values_list("pk", flat=True))
    rows = []
    for totals in groups[:RUNS_PER_PAGE]:
        run = runs_by_id[totals.label]
        is_private = run.mode not in PROJECT_MODES and run.owner_id != user.pk and not run.shared
        is_visible = not is_private and run.mode != Run.Mode.DELETED and run.project_id in project_ids
        rows.append((run, totals, is_visible))
    context = {**filters, "rows": rows, "next_offset": offset + RUNS_PER_PAGE if len(groups) > RUNS_PER_PAGE else None}
    return render(request, "usage/runs.html", context)


def _filter_usage(request: HttpRequest, filters: dict[str, Any]) -> QuerySet[Usage]:
    """`filters` is the cleaned data of a `UsageFilterForm`."""
    indexer.update_index(INDEX_UPDATE_SECONDS)
    rows = aggregation.list_visible_usage(get_request_user(request), filters["since"], filters["until"])
    if filters["failed"]:
        rows = rows.filter(aggregation.IS_FAILED_RUN)
    for name, field in {**aggregation.GROUPS, "project": "run__project__name"}.items():
        # An empty `model` is a filter too: it selects the runs that called no model.
        if filters[name] or (name == "model" and name in request.GET):
            rows = rows.filter(**{field: filters[name]})
    return rows
