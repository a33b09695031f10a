"""Launchers in the admin console."""

from django.contrib import admin

from agents.models import Launcher
from runsite.accounts.admin_site import AuditedAdmin


@admin.register(Launcher)
class LauncherAdmin(AuditedAdmin):
    list_display = ["name", "command"]
