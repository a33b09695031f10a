"""The REST routes for accounts, the schema and the reference page."""

from django.urls import path

from runsite.api.accounts import AccountViewSet
from runsite.api.reference import serve_schema, show_reference

urlpatterns = [
    path("projects/", AccountViewSet.as_view({"get": "list_projects"})),
    path("me/", AccountViewSet.as_view({"get": "get_me"})),
    path("schema/", serve_schema, name="api-schema"),
    path("docs/", show_reference, name="api-reference"),
]
