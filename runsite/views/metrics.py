"""Prometheus metrics. They are read from Postgres, so every web process reports the whole server."""

from collections.abc import Iterator
from datetime import timedelta
from statistics import quantiles

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db.models import Count, Max, Min, OuterRef, Subquery
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_GET
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from runs.models import ACTIVE_STATUSES, DEFAULT_QUEUE, Event, Run, Status, Step, Worker
from runsite.accounts.credentials import get_token_user
from runsite.accounts.models import Wallet

MAX_SAMPLED_STEPS = 10_000
LATENCY_WINDOW = timedelta(minutes=5)
LATENCY_PERCENTILES = (50, 95, 99)


class DatabaseCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        yield _collect_run_counts()
        yield _collect_queue_ages()
        yield _collect_step_latencies()
        yield from _collect_spending()
        yield GaugeMetricFamily("runsite_workers", "Workers on the default queue.", Worker.filter_listening().count())
        yield GaugeMetricFamily(
            "runsite_uncatalogued_runs",
            "Ended runs that are not yet indexed for search and usage.",
            Run.objects.filter(indexed=False).exclude(ended_at=None).count(),
        )


def _collect_run_counts() -> Metric:
    family = GaugeMetricFamily("runsite_runs", "Runs that have not ended. `waiting` is parked.", labels=["status"])
    active_runs = Run.objects.filter(indexed=False, status__in=ACTIVE_STATUSES)
    counts = dict(active_runs.values_list("status").annotate(run_count=Count("*")))
    for status in ACTIVE_STATUSES:
        family.add_metric([status.value], counts.get(status, 0))
    return family


def _collect_queue_ages() -> Metric:
    family = GaugeMetricFamily(
        "runsite_queue_age_seconds", "How long the oldest queued run has waited.", labels=["queue"]
    )
    queued_at = Event.objects.filter(run=OuterRef("pk"), kind="queued").order_by("-seq").values("at")[:1]
    queued_runs = Run.objects.filter(status=Status.QUEUED)
    now = timezone.now()
    oldest_by_queue = dict(queued_runs.values_list("queue").annotate(oldest=Min(Subquery(queued_at))))
    for queue, oldest in {DEFAULT_QUEUE: now, **oldest_by_queue}.items():
        family.add_metric([queue], max((now - oldest).total_seconds(), 0))
    return family


def _collect_step_latencies() -> Metric:
    description = f"Durations of the steps that started in the last five minutes, at most {MAX_SAMPLED_STEPS:,}."
    family = GaugeMetricFamily("runsite_step_seconds", description, labels=["kind", "quantile"])
    max_id = Step.objects.aggregate(max_id=Max("pk", default=0))["max_id"]
    min_id = max_id - 2 * MAX_SAMPLED_STEPS  # Committing a step may consume two ids.
    steps = Step.objects.filter(pk__gt=min_id, started_at__gt=Now() - LATENCY_WINDOW, attempt__gt=0)
    samples = list(steps.exclude(seconds=None).order_by("-pk").values_list("kind", "seconds")[:MAX_SAMPLED_STEPS])
    for kind in Step.Kind.values:
        durations = [seconds for step_kind, seconds in samples if step_kind == kind and seconds is not None]
        if durations:
            cut_points = quantiles(durations * 2, n=100, method="inclusive")
            for percentile in LATENCY_PERCENTILES:
                family.add_metric([kind, str(percentile / 100)], cut_points[percentile - 1])
    return family


def _collect_spending() -> tuple[Metric, Metric]:
    spent = CounterMetricFamily("runsite_spent_usd", "Dollars spent, assumed costs included.", labels=["project"])
    held = GaugeMetricFamily("runsite_held_usd", "Dollars reserved for calls in flight.", labels=["project"])
    wallets = Wallet.objects.exclude(project=None)
    for project_name, spent_usd, held_usd in wallets.values_list("project__name", "spent_usd", "held_usd"):
        spent.add_metric([project_name], float(spent_usd))
        held.add_metric([project_name], float(held_usd))
    return spent, held


@login_not_required
@require_GET
def serve_metrics(request: HttpRequest) -> HttpResponse:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not (settings.METRICS_TOKEN and constant_time_compare(token, settings.METRICS_TOKEN)):
        user = get_token_user(token) or request.user
        if not user.is_superuser:
            message = "Send RUNSITE_METRICS_TOKEN, or a server admin's token, as a bearer token.\n"
            return HttpResponse(message, "text/plain", 403 if user.is_authenticated else 401)
    return HttpResponse(generate_latest(DatabaseCollector()), CONTENT_TYPE_PLAIN_0_0_4)
