"""Funding wallets. Every change adjusts the one limit that the journal checks, and is entered in the ledger."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from decimal import Decimal

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from runs.models import ZERO, LedgerEntry
from runsite.accounts.models import User, Wallet
from runsite.accounts.permissions import get_user_projects, record_audit_entry
from runsite.lib import periodic
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_usd

MAX_AMOUNT_USD = Decimal(10**11)
LIMIT_FIELDS = ["limit_usd", "allowance_usd", "renews_on", "topped_up_usd", "period_ends_on", "period_base_usd"]


def list_visible_wallets(user: User) -> QuerySet[Wallet]:
    rows = Wallet.objects.select_related("user", "project")
    return rows if user.is_superuser else rows.filter(Q(user=user) | Q(project__in=get_user_projects(user)))


@contextmanager
def _lock_wallet(wallet_id: int) -> Iterator[Wallet]:
    """Lock the wallet, bring its top-ups and its month up to date, and save it after the block."""
    with transaction.atomic():
        wallet = Wallet.objects.select_for_update(no_key=True).get(pk=wallet_id)
        _deduct_spent_top_ups(wallet)
        if wallet.renews_on and wallet.renews_on <= _get_today():
            _begin_month(wallet)
            _add_ledger_entry(wallet, LedgerEntry.Kind.RENEWAL, wallet.allowance_usd, "", None)
        yield wallet
        if (wallet.limit_usd or ZERO) > MAX_AMOUNT_USD:
            raise InvalidRequestError(f"A wallet holds at most ${MAX_AMOUNT_USD:,}.")
        wallet.save(update_fields=LIMIT_FIELDS)


def _add_ledger_entry(
    wallet: Wallet, kind: LedgerEntry.Kind, amount: Decimal | None, action: str, user: User | None
) -> None:
    LedgerEntry.objects.create(wallet=wallet, kind=kind, amount_usd=amount, user=user)
    if user:
        record_audit_entry(
            user, action, f"{wallet}: {'none' if amount is None else format_usd(amount)}", project_id=wallet.project_id
        )


def set_limit(wallet_id: int, limit: Decimal | None, *, user: User) -> Wallet:
    """Set a fixed limit, which replaces the allowance and the top-ups."""
    with _lock_wallet(wallet_id) as wallet:
        if (wallet.limit_usd, wallet.allowance_usd) != (limit, None):
            wallet.limit_usd, wallet.allowance_usd, wallet.renews_on, wallet.topped_up_usd = limit, None, None, ZERO
            _add_ledger_entry(wallet, LedgerEntry.Kind.LIMIT, limit, "set the limit of", user)
    return wallet


def top_up(wallet_id: int, amount: Decimal, *, user: User) -> Wallet:
    """Add `amount`. In a wallet that had no limit, only this amount is then available."""
    if amount <= 0:
        raise InvalidRequestError("A top-up is more than $0.")
    with _lock_wallet(wallet_id) as wallet:
        wallet.topped_up_usd += amount
        wallet.limit_usd = max(wallet.limit_usd or ZERO, wallet.spent_usd) + amount
        _add_ledger_entry(wallet, LedgerEntry.Kind.TOP_UP, amount, "topped up", user)
    return wallet


def set_allowance(wallet_id: int, amount: Decimal | None, *, user: User) -> Wallet:
    """A change counts for this month too. Without an allowance, the wallet keeps what it has left."""
    with _lock_wallet(wallet_id) as wallet:
        if amount == wallet.allowance_usd:
            return wallet
        wallet.allowance_usd = amount
        if amount is None:
            wallet.renews_on = None
        elif wallet.period_ends_on and wallet.period_ends_on > _get_today():
            _apply_allowance(wallet)
        else:
            _begin_month(wallet)
        _add_ledger_entry(wallet, LedgerEntry.Kind.ALLOWANCE, amount, "set the monthly allowance of", user)
    return wallet


def _deduct_spent_top_ups(wallet: Wallet) -> None:
    """The journal only raises `spent_usd`. The allowance is spent first, so top-ups paid for what exceeded it."""
    unspent_top_ups = min(wallet.topped_up_usd, max((wallet.limit_usd or ZERO) - wallet.spent_usd, ZERO))
    wallet.period_base_usd += wallet.topped_up_usd - unspent_top_ups
    wallet.topped_up_usd = unspent_top_ups


def _get_today() -> date:
    return timezone.now().date()


def _begin_month(wallet: Wallet) -> None:
    wallet.period_base_usd = wallet.spent_usd
    wallet.period_ends_on = (_get_today().replace(day=1) + timedelta(days=32)).replace(day=1)
    _apply_allowance(wallet)


def _apply_allowance(wallet: Wallet) -> None:
    """Set `limit_usd` so that the rest of this month's allowance, if any, and the top-ups are available."""
    allowance_limit = wallet.period_base_usd + (wallet.allowance_usd or ZERO)
    wallet.limit_usd = max(allowance_limit, wallet.spent_usd) + wallet.topped_up_usd
    wallet.renews_on = wallet.period_ends_on


@periodic.register_job(periodic.MAINTENANCE)
def renew_due_allowances() -> None:
    for wallet_id in Wallet.objects.filter(renews_on__lte=_get_today()).values_list("pk", flat=True):
        with _lock_wallet(wallet_id):
            pass  # Locking a wallet renews it.
