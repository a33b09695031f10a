"""The REST API for starting runs and for conversations."""
