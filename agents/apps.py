"""Registers the built-in tools and the signal receivers when Django starts."""

from importlib import import_module

from django.apps import AppConfig

BUILTIN_TOOL_MODULES = (
    "calculator",
    "python",
    "fetch_url",
    "web_search",
    "query_table",
    "chart",
    "artifacts",
    "collaboration",
    "memories",
)


class AgentsConfig(AppConfig):
    name = "agents"

    def ready(self) -> None:
        for module in BUILTIN_TOOL_MODULES:
            import_module(f"agents.tools.builtin.{module}")
        import_module("agents.services.starter_agents")
