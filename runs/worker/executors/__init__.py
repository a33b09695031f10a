"""`StageExecutor`, its implementations for the `loop` and `python` kinds, and what all executors share."""
