"""The REST API for agents, secrets, grants, memories, models and MCP servers."""
