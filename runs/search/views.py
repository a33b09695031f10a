"""The search page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from runs.search import queries
from runsite.accounts.permissions import get_request_user


@require_GET
def search_runs(request: HttpRequest) -> HttpResponse:
    form = queries.SearchFilters(request.GET)
    has_query = form.is_valid() and any(value not in (None, "") for value in form.cleaned_data.values())
    matches, next_cursor = (
        queries.search_runs(get_request_user(request), form.cleaned_data) if has_query else ([], None)
    )
    filter_fields = [form[name] for name in form.fields if name not in ("q", "after")]
    context = {
        "form": form,
        "filter_fields": filter_fields,
        "has_filters": any(field.value() for field in filter_fields),
        "has_query": has_query,
        "matches": matches,
        "next_cursor": next_cursor,
    }
    return render(request, "search/results.html", context)
