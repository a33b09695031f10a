"""Page routes for agents, models, MCP servers and memories."""

from django.urls import path

from agents.views import agents, grants, mcp_servers, memories, models, secrets, setup

AGENT_PREFIX = "agents/<slug:project>/<slug:name>/"

urlpatterns = [
    path("agents/", agents.list_agents, name="agents"),
    path("agents/new/", agents.edit_agent, name="new-agent"),
    path("agents/new-study/", agents.create_study, name="new-study"),
    path("agents/check/", agents.validate_config, name="check-agent"),
    path(AGENT_PREFIX, agents.edit_agent, name="agent"),
    path(f"{AGENT_PREFIX}setup/", setup.show_setup, name="agent-setup"),
    path(f"{AGENT_PREFIX}draft/", setup.update_draft, name="draft"),
    path(f"{AGENT_PREFIX}secrets/", secrets.update_secret, name="secret"),
    path(f"{AGENT_PREFIX}grants/", grants.update_grants, name="grant"),
    path("memories/", memories.manage_memories, name="memories"),
    path("models/", models.list_models, name="models"),
    path("models/new/", models.edit_model, name="new-model"),
    path("models/test/", models.check_model, name="test-new-model"),
    path("models/local/", models.manage_local_model, name="local-model"),
    path("models/search/", models.edit_search_service, name="search-service"),
    path("models/mcp/", mcp_servers.manage_mcp_servers, name="mcp-servers"),
    path("models/<int:pk>/", models.edit_model, name="model"),
    path("models/<int:pk>/test/", models.check_model, name="test-model"),
    path("models/<int:pk>/remove/", models.delete_model, name="remove-model"),
]
