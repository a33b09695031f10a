"""The typed stream of a run's events, and the notifications that wake its consumers."""
