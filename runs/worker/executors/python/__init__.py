"""Executing a Python agent. Its code runs in a host, and each of its requests goes through the journal."""
