"""The page that compares two runs."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from agents.presenters import build_revision_diff
from runs.permissions import Permission, get_run_or_404, list_visible_runs
from runs.presenters import comparison
from runs.views.forms import ComparisonForm
from runsite.accounts.permissions import get_request_user
from runsite.lib.htmx import HtmxRequest

MAX_SUGGESTED_RUNS = 30


@require_GET
def compare_runs(request: HtmxRequest) -> HttpResponse:
    """Without a second run, suggest other runs of the same agent."""
    user = get_request_user(request)
    data = ComparisonForm.parse(request.GET)
    left = get_run_or_404(user, Permission.VIEW, ref=data["left_ref"])
    if not data["right_ref"]:
        other_runs = list_visible_runs(user).filter(agent=left.agent).exclude(pk=left.pk).order_by("-pk")
        return render(
            request, "runs/compare_select.html", {"left": left, "other_runs": other_runs[:MAX_SUGGESTED_RUNS]}
        )
    right = get_run_or_404(user, Permission.VIEW, ref=data["right_ref"])
    context = {
        "runs": (left, right),
        "answer_diff": comparison.build_text_diff(left.answer or left.reason, right.answer or right.reason),
        "instructions_diff": comparison.build_instructions_diff(left, right),
        "revision_diff": build_revision_diff(left.revision, right.revision),
        "call_rows": comparison.build_call_rows(left, right),
        "is_active": left.active or right.active,
    }
    return render(request, "runs/compare.html#comparison" if request.htmx else "runs/compare.html", context)
