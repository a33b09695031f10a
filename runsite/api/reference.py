"""The views of the OpenAPI schema and of its reference page."""

from functools import cache
from typing import Any

from django.contrib.auth.decorators import login_not_required, login_required
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_GET
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.views import SpectacularSwaggerSplitView


@cache
def _generate_schema() -> dict[str, Any]:
    return SchemaGenerator().get_schema(public=True)


@login_not_required
@require_GET
def serve_schema(request: HttpRequest) -> JsonResponse:
    """The schema is public, so it is generated once. `SpectacularAPIView` would generate it for every request."""
    return JsonResponse(_generate_schema())


# The split view serves Swagger UI's startup script separately, because the content security policy forbids inline
# scripts. The page requires a session and not a token, and DRF's views are exempt from `LoginRequiredMiddleware`.
show_reference = login_required(
    SpectacularSwaggerSplitView.as_view(url_name="api-schema", template_name="api.html", authentication_classes=[])
)
