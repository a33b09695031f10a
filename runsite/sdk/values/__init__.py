"""Serializing a workflow node's inputs and outputs."""
