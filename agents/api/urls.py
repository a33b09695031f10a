"""The REST routes of the agents app."""

from django.urls import path

from agents.api.agents import AgentViewSet
from agents.api.grants import GrantViewSet
from agents.api.mcp_servers import McpServerViewSet
from agents.api.memories import MemoryViewSet
from agents.api.models import LanguageModelViewSet
from agents.api.secrets import SecretViewSet

urlpatterns = [
    path("agents/", AgentViewSet.as_view({"get": "list_agents", "post": "add_revision"})),
    path("agents/<slug:name>/", AgentViewSet.as_view({"get": "get_agent"})),
    path("agents/<slug:name>/revisions/", AgentViewSet.as_view({"get": "list_revisions"})),
    path("agents/<slug:name>/revisions/<int:number>/", AgentViewSet.as_view({"get": "get_revision"})),
    path("agents/<slug:name>/secrets/", SecretViewSet.as_view({"get": "list_secrets", "post": "set_secret"})),
    path("agents/<slug:name>/secrets/<slug:secret>/", SecretViewSet.as_view({"delete": "remove_secret"})),
    path("agents/<slug:name>/grants/", GrantViewSet.as_view({"post": "set_grants"})),
    path("mcp-servers/", McpServerViewSet.as_view({"get": "list_mcp_servers", "post": "save_mcp_server"})),
    path("mcp-servers/<int:pk>/", McpServerViewSet.as_view({"delete": "remove_mcp_server"})),
    path("memories/", MemoryViewSet.as_view({"get": "list_memories"})),
    path("memories/<int:pk>/", MemoryViewSet.as_view({"delete": "remove_memory"})),
    path("models/", LanguageModelViewSet.as_view({"get": "list_models", "post": "add_model"})),
    path(
        "models/<int:pk>/",
        LanguageModelViewSet.as_view({"get": "get_model", "patch": "change_model", "delete": "remove_model"}),
    ),
    path("models/<int:pk>/test/", LanguageModelViewSet.as_view({"post": "test_model"})),
]
