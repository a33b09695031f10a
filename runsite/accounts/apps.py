"""The app configuration, which connects the signal receivers."""

from importlib import import_module

from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "runsite.accounts"

    def ready(self) -> None:
        import_module("runsite.accounts.signals")
