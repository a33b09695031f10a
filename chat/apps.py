"""The chat app, which takes part in each run's life cycle through `runs.signals`."""

from importlib import import_module

from django.apps import AppConfig


class ChatConfig(AppConfig):
    name = "chat"

    def ready(self) -> None:
        from chat.services.conversations import remove_run_messages
        from chat.services.copies import describe_copies
        from chat.services.history import load_messages
        from chat.services.turns import add_answer, prepare_continuation
        from runs import signals

        signals.run_ended.connect(add_answer)
        signals.run_continuing.connect(prepare_continuation)
        signals.run_deleting.connect(remove_run_messages)
        signals.copies_requested.connect(describe_copies)
        signals.messages_requested.connect(load_messages)
        import_module("chat.consumers")  # Registers the websocket subscriptions.
