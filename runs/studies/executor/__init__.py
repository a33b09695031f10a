"""Executing a study's agents and its notebook, in a worker. Importing this package registers both executors."""

from runs.studies.executor.notebook import NotebookExecutor
from runs.studies.executor.study import StudyExecutor

__all__ = ["NotebookExecutor", "StudyExecutor"]
