from importlib import import_module

from django.apps import AppConfig

# Importing these registers run kinds, periodic jobs and socket subscriptions.
REGISTERING_MODULES = (
    "runs.services.sweeps",
    "runs.services.launchers",
    "runs.services.deletion",
    "runs.services.files",
    "runs.usage.wallets",
    "runs.search.indexer",
    "runs.notifications.delivery",
    "runs.consumers.subscriptions",
)


class RunsConfig(AppConfig):
    name = "runs"

    def ready(self) -> None:
        from runs import signals
        from runs.notifications import services
        from runs.reports import scoring
        from runs.usage import aggregation

        signals.run_ended.connect(scoring.score_ended_run)
        signals.run_ended.connect(services.notify_run_ended)
        signals.run_continuing.connect(scoring.delete_score)
        signals.decision_required.connect(services.notify_decision_required)
        signals.run_indexed.connect(aggregation.recount_usage)
        signals.run_erasing.connect(aggregation.recount_usage)
        for module in REGISTERING_MODULES:
            import_module(module)
