"""Registers the `workflow` run kind. Workers also import the app's `executor` package."""

from importlib import import_module

from django.apps import AppConfig


class WorkflowsConfig(AppConfig):
    name = "runs.workflows"

    def ready(self) -> None:
        import_module("runs.workflows.kind")
