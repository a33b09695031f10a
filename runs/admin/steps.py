"""Steps in the admin console, with full-text search and the rebuilt request of a model step."""

import re
from typing import Any

from django.contrib import admin
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html, format_html_join

from runs.admin.base import RecordAdmin, render_admin_link
from runs.models import Step
from runs.presenters.model_requests import rebuild_model_request
from runs.search import documents, queries, tokenizer
from runs.services.history import expand_step_input
from runs.templatetags.runs import render_json
from runsite.lib.formatting import RUN_REF_PATTERN, format_usd
from runsite.lib.secrets import mask_credentials

MAX_SEARCH_RESULTS = 500
MAX_QUERY_LENGTH = 300
TOKEN_FIELDS = [f"{kind}_tokens" for kind in ("input", "cached", "cache_write", "output", "reasoning")]


@admin.register(Step)
class StepAdmin(RecordAdmin):
    list_display = ["step", "run_link", "kind", "status", "cost", "tokens", "result"]
    list_filter = ["kind", "status", "started_at"]
    list_select_related = ["run"]
    search_fields = ["name"]
    sortable_by = ()
    fieldsets = [
        (None, {"fields": ["run_link", "neighbours", "kind", "status", "full_input", "full_output"]}),
        ("Measured", {"fields": ["started_at", "seconds", "reserved_usd", "cost", *TOKEN_FIELDS]}),
        ("Place", {"fields": ["stage", "attempt", "position", "index", "card"]}),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Step]:
        return super().get_queryset(request).defer("input", "output", "run__goal", "run__answer")

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Step], search_term: str
    ) -> tuple[QuerySet[Step], bool]:
        query = search_term.strip()
        if not query:
            return queryset, False
        if re.fullmatch(RUN_REF_PATTERN, query):
            return queryset.filter(run__ref=query), False
        terms = tokenizer.extract_terms(query[:MAX_QUERY_LENGTH])
        return queryset.filter(pk__in=_search_step_ids(terms) if terms else []), False

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        return lookup == "run__id__exact" or super().lookup_allowed(lookup, value, request)

    def get_urls(self) -> list[URLPattern]:
        request_route = path(
            "<int:pk>/request/", self.admin_site.admin_view(self.show_model_request), name="runs_step_request"
        )
        return [request_route, *super().get_urls()]

    def show_model_request(self, request: HttpRequest, pk: int) -> HttpResponse:
        step = self.get_object(request, str(pk))
        if step is None or step.kind == Step.Kind.TOOL:
            raise Http404
        context = {"title": f"The request of step {step.number}", "step": step, "body": rebuild_model_request(step)}
        return render(request, "admin/request.html", {**self.admin_site.each_context(request), **context})

    def step(self, step: Step) -> str:
        return f"{step.number} · {step.name}"

    def tokens(self, step: Step) -> str | None:
        return f"{step.input_tokens:,} in, {step.output_tokens:,} out" if step.input_tokens else None

    def result(self, step: Step) -> str:
        return mask_credentials(step.summary)[:80]

    @admin.display(ordering="cost_usd")
    def cost(self, step: Step) -> str | None:
        if step.cost_usd is not None:
            return format_usd(step.cost_usd)
        return None if step.kind == Step.Kind.TOOL else "No cost data"

    def neighbours(self, step: Step) -> str:
        adjacent_steps = step.run.steps.filter(number__in=[step.number - 1, step.number + 1]).order_by("number")
        links = (
            render_admin_link(other, f"← {other}" if other.number < step.number else f"{other} →")
            for other in adjacent_steps
        )
        return format_html_join(" · ", "{}", ([link] for link in links)) or "None"

    @admin.display(description="Input")
    def full_input(self, step: Step) -> str:
        if step.kind == Step.Kind.TOOL:
            return render_json(step.input)
        url = reverse("admin:runs_step_request", args=[step.pk])
        return format_html(
            '<a class="button" href="{}">Rebuild the exact request</a>{}', url, render_json(expand_step_input(step))
        )

    @admin.display(description="Output")
    def full_output(self, step: Step) -> str:
        file_links = ((file.get_absolute_url(), file.name) for file in step.run.artifacts.filter(step=step.number))
        return render_json(step.output) + format_html_join("", '<p><a href="{}">{}</a></p>', file_links)


def _search_step_ids(terms: set[str]) -> list[int]:
    """Return the ids of the newest steps whose indexed text has all `terms`."""
    entries = queries.find_entries(terms).filter(part__in=[documents.Part.STEP, documents.Part.REPLY]).order_by("-pk")
    step_id = Step.objects.filter(run=OuterRef("run"), number=OuterRef("number")).values("pk")
    step_ids = list(entries.values_list(Subquery(step_id), flat=True)[:MAX_SEARCH_RESULTS])
    if not tokenizer.select_multigram_terms(terms):
        return step_ids
    # The index cannot tell whether a term's n-grams are adjacent, so each candidate's text is checked.
    candidates = Step.objects.filter(pk__in=step_ids).iterator(chunk_size=20)
    return [step.pk for step in candidates if tokenizer.has_contiguous_terms(documents.get_step_text(step)[1], terms)]
