"""Registers the study run kinds and inspector views. Workers also import the app's `executor` package."""

from importlib import import_module

from django.apps import AppConfig


class StudiesConfig(AppConfig):
    name = "runs.studies"

    def ready(self) -> None:
        from runs.studies import inspector
        from runs.views.inspector import DETAIL_BUILDERS

        import_module("runs.studies.kinds")
        DETAIL_BUILDERS.update(hypothesis=inspector.build_hypothesis_context, row=inspector.build_row_context)
