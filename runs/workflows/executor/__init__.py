"""Executing a workflow in a worker. Each node is a stage, and a node that has passed never runs again.

Importing this package registers its executor.
"""

from runs.workflows.executor.workflow import WorkflowExecutor

__all__ = ["WorkflowExecutor"]
