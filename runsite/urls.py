from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.urls import include, path, re_path, register_converter
from django.urls.converters import StringConverter
from django.views.generic import RedirectView

from runsite.api.errors import handle_unknown_path
from runsite.lib.formatting import RUN_REF_PATTERN
from runsite.views.health import check_health
from runsite.views.manual import show_manual
from runsite.views.metrics import serve_metrics


class RunRefConverter(StringConverter):
    regex = RUN_REF_PATTERN


register_converter(RunRefConverter, "ref")  # Before any module whose routes use it is included.

api_urlpatterns = [
    path("", include("chat.api.urls")),
    path("", include("runs.api.urls")),
    path("", include("runs.reports.api")),
    path("", include("runs.search.api")),
    path("", include("runs.studies.api")),
    path("", include("runs.evals.api")),
    path("", include("runs.usage.api")),
    path("", include("agents.api.urls")),
    path("", include("runsite.api.urls")),
]

urlpatterns = [
    path("healthz", check_health),
    path("metrics", serve_metrics),
    path("favicon.ico", login_not_required(RedirectView.as_view(url="/static/logo.svg"))),
    path("admin/", admin.site.urls),
    path("api/v1/", include(api_urlpatterns)),
    re_path("^api/", handle_unknown_path),
    path("", include("runsite.accounts.urls")),
    path("docs/", show_manual, name="docs"),
    path("", include("agents.urls")),
    path("", include("chat.urls")),
    path("", include("runs.urls")),
    path("", include("runs.evals.urls")),
    path("", include("runs.notifications.urls")),
    path("", include("runs.reports.urls")),
    path("", include("runs.search.urls")),
    path("", include("runs.studies.urls")),
    path("", include("runs.usage.urls")),
    path("", include("runs.workflows.urls")),
]
handler400 = "runsite.views.errors.handle_bad_request"
handler500 = "runsite.views.errors.handle_server_error"
