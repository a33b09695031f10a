"""The OpenAI-compatible HTTP endpoint inside a host."""
