"""Notifying users that a run needs a decision or has ended."""
