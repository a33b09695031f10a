"""App configurations and system checks of the project package."""

import os
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import django_stubs_ext
from django.apps import AppConfig
from django.conf import settings
from django.contrib.admin import apps as admin_apps
from django.core import checks

django_stubs_ext.monkeypatch()  # Lets generic classes such as ModelAdmin[Run] be subscripted.


class RunsiteConfig(AppConfig):
    name = "runsite"

    def ready(self) -> None:
        import_module("runsite.celery")
        checks.register(check_import_names, "runsite")
        checks.register(check_authentication_settings, "runsite")
        for plugin in settings.PLUGINS:
            import_module(plugin)


class DaphneConfig(AppConfig):
    """Provides `runserver`. Daphne's own configuration would import Twisted in every process."""

    name = "daphne"


class AdminConfig(admin_apps.AdminConfig):
    default_site = "runsite.accounts.admin_site.AdminConsole"


def check_import_names(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        version("openai-agents")
    except PackageNotFoundError:
        return []
    return [
        checks.Error(
            "The openai-agents package is installed here, and it also owns the import name `agents`.",
            hint="Install Runsite in an environment of its own, with `uv tool install`.",
            id="runsite.E001",
        )
    ]


def check_authentication_settings(**kwargs: Any) -> list[checks.CheckMessage]:
    errors: list[checks.CheckMessage] = []
    if settings.SENDS_EMAIL and (not settings.PUBLIC_URL or "*" in settings.ALLOWED_HOSTS):
        message = "Emails contain password reset links, so the server must know its own host name."
        hint = "Set RUNSITE_PUBLIC_URL, and remove `*` from RUNSITE_ALLOWED_HOSTS."
        errors.append(checks.Error(message, hint=hint, id="runsite.E002"))
    if settings.OIDC_ISSUER and not os.environ.get("RUNSITE_OIDC_CLIENT_ID"):
        message = "Single sign-on needs a client id."
        errors.append(checks.Error(message, hint="Set RUNSITE_OIDC_CLIENT_ID.", id="runsite.E003"))
    return errors
