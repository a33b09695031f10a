"""The engine inside a Celery worker: one event loop that executes many runs.

Its layers, from the top: `runtime`, `executors`, `steps`, `context`, `journal`.
"""
