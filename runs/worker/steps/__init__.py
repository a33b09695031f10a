"""Executing and replaying model requests and tool calls."""
