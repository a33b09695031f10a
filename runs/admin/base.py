"""The base class of the admin console's read-only pages for runs and their rows."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from runsite.accounts.admin_site import ReadOnlyAdmin
from runsite.accounts.permissions import get_request_user, record_audit_entry

MAX_PRESELECTED_ROWS = 1000


class SingleScanChangeList(ChangeList):
    """A selective filter scans the whole table. Selecting the ids first avoids one scan to count and one to list."""

    def get_results(self, request: HttpRequest) -> None:
        matching_ids = list(self.queryset.order_by().values_list("pk", flat=True)[:MAX_PRESELECTED_ROWS])
        if len(matching_ids) < MAX_PRESELECTED_ROWS:
            self.queryset = self.queryset.filter(pk__in=matching_ids)
        super().get_results(request)


class RecordAdmin(ReadOnlyAdmin):
    """These pages show other users' private text, so opening them is audited."""

    ordering = ["-id"]
    show_facets = admin.ShowFacets.NEVER

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return SingleScanChangeList

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        record_audit_entry(get_request_user(request), "listed in the console", request.get_full_path())
        return super().changelist_view(request, extra_context)

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        row = super().get_object(request, object_id, from_field)
        if row:
            record_audit_entry(get_request_user(request), "opened in the console", request.path)
        return row

    @admin.display(description="Run")
    def run_link(self, row: Any) -> str | None:
        return render_admin_link(row.run)


def render_admin_link(row: Model | None, text: object = None) -> SafeString | None:
    if row is None:
        return None
    url = reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])
    return format_html('<a href="{}">{}</a>', url, text or row)
