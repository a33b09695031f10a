"""The evals app, which scores each case when its run ends."""

from django.apps import AppConfig


class EvalsConfig(AppConfig):
    name = "runs.evals"

    def ready(self) -> None:
        from runs import signals
        from runs.evals.services import record_case_outcome

        signals.run_ended.connect(record_case_outcome)
