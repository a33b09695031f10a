"""The state that all stages of a run share while a worker holds its lease."""
