"""Runs in the admin console."""

from django.contrib import admin
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from runs.admin.base import RecordAdmin
from runs.models import Run
from runs.presenters import event_log
from runsite.lib.formatting import format_cost, format_count, truncate_line

MAX_LOG_LINES = 200


@admin.register(Run)
class RunAdmin(RecordAdmin):
    list_display = ["ref", "status", "mode", "goal_excerpt", "owner", "project", "cards", "cost", "created_at"]
    list_filter = ["status", "mode", "project", "created_at"]
    list_select_related = ["owner", "project"]
    search_fields = ["ref", "goal", "answer", "reason", "model", "owner__username"]
    fieldsets = [
        (None, {"fields": ["ref", "status", "reason", "goal", "answer", "steps_link"]}),
        ("Who and what", {"fields": ["owner", "project", "revision", "model", "mode", "conversation", "attempt"]}),
        ("Totals", {"fields": ["cost", "assumed_usd", "input_tokens", "output_tokens", "created_at", "ended_at"]}),
        ("Limits", {"fields": ["limit_steps", "limit_tool_calls", "limit_usd", "limit_seconds"]}),
        ("Log", {"fields": ["latest_events"]}),
    ]

    @admin.display(description="Goal")
    def goal_excerpt(self, run: Run) -> str:
        return truncate_line(run.goal, 70)

    @admin.display(ordering="cost_usd")
    def cost(self, run: Run) -> str:
        return format_cost(run.cost_usd, run.unpriced_calls, run.assumed_usd)

    @admin.display(description="Steps")
    def steps_link(self, run: Run) -> str:
        url = reverse("admin:runs_step_changelist", query={"run__id__exact": run.pk})
        return format_html('<a href="{}">{}</a>', url, format_count(run.last_step, "agent step"))

    def latest_events(self, run: Run) -> str:
        events = event_log.describe_events(
            run, list(run.events.filter(seq__gt=run.seq - MAX_LOG_LINES).order_by("seq"))
        )
        lines = ((event.seq, f"{event.at:%H:%M:%S}", event.text) for event in events)
        return format_html('<pre class="json" tabindex="0">{}</pre>', format_html_join("\n", "@e{}  {}  {}", lines))
