"""Pages for agents, models and MCP servers."""
