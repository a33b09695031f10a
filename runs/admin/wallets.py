"""Wallets and their ledger in the admin console."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from runs.admin.base import RecordAdmin
from runs.models import LedgerEntry
from runs.usage import wallets
from runsite.accounts.admin_site import ReadOnlyAdmin
from runsite.accounts.models import Wallet
from runsite.accounts.permissions import get_request_user
from runsite.lib.formatting import format_usd


@admin.register(LedgerEntry)
class LedgerAdmin(RecordAdmin):
    list_display = ["at", "kind", "wallet", "amount", "assumed", "run_link", "user"]
    list_filter = ["kind", ("wallet__project", admin.RelatedOnlyFieldListFilter), "at"]
    list_select_related = ["wallet__user", "wallet__project", "run", "user"]
    search_fields = ["run__ref", "user__username", "wallet__user__username", "wallet__project__name"]

    @admin.display(ordering="amount_usd")
    def amount(self, entry: LedgerEntry) -> str:
        return "No limit" if entry.amount_usd is None else format_usd(entry.amount_usd)

    @admin.display(description="Of which assumed")
    def assumed(self, entry: LedgerEntry) -> str | None:
        return format_usd(entry.assumed_usd) if entry.assumed_usd else None


@admin.register(Wallet)
class WalletAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "limit", "spent", "held"]
    list_select_related = ["user", "project"]
    search_fields = ["user__username", "project__name"]
    fields = ["limit_usd", "spent", "held"]
    readonly_fields = ["spent", "held"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def save_model(self, request: HttpRequest, obj: Wallet, form: Any, change: bool) -> None:
        if form.changed_data:  # Saving `obj` would overwrite any spending since it was loaded.
            wallets.set_limit(obj.pk, obj.limit_usd, user=get_request_user(request))

    def limit(self, wallet: Wallet) -> str:
        return "No limit" if wallet.limit_usd is None else format_usd(wallet.limit_usd)

    def spent(self, wallet: Wallet) -> str:
        return format_usd(wallet.spent_usd)

    def held(self, wallet: Wallet) -> str:
        return format_usd(wallet.held_usd)
