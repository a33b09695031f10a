"""The admin console's site, and base classes for audited and read-only models."""

from functools import cached_property
from typing import Any, cast

from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.utils.decorators import method_decorator

from runsite.accounts.permissions import get_request_user, record_audit_entry

MAX_COUNTED_ROWS = 10_000


class AdminConsole(admin.AdminSite):
    site_header = site_title = "Runsite admin console"
    enable_nav_sidebar = False
    index_title = "The record and its people"

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active and getattr(request.user, "is_superuser", False)

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if request.user.is_authenticated and not self.has_permission(request):
            raise PermissionDenied("Only a server admin may open the admin console.")
        return redirect_to_login(request.GET.get("next", "/admin/"))


class AuditedAdmin(admin.ModelAdmin):
    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        return self._audit_log_entry(request, "added", super().log_addition(request, obj, message))

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        return self._audit_log_entry(request, "changed", super().log_change(request, obj, message))

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for row in queryset:
            record_audit_entry(get_request_user(request), f"deleted the {self.opts.verbose_name}", row)
        return super().log_deletions(request, queryset)

    def _audit_log_entry(self, request: HttpRequest, verb: str, entry: Any) -> Any:
        record_audit_entry(
            get_request_user(request),
            f"{verb} the {self.opts.verbose_name}",
            f"{entry.object_repr}: {entry.get_change_message()}",
        )
        return entry


class CappedPaginator(Paginator[Any]):
    """Counts at most `MAX_COUNTED_ROWS`, because counting a large table is slow. Filters and search find the rest."""

    @cached_property
    def count(self) -> int:
        return cast(Any, self.object_list).order_by().values("pk")[:MAX_COUNTED_ROWS].count()


class ReadOnlyAdmin(AuditedAdmin):
    show_full_result_count = False
    paginator = CappedPaginator
    list_per_page = 50

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
