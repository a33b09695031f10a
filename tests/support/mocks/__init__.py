"""Local stand-ins for the external services that the server calls."""
