"""The ledger of wallets."""

from django.db import models
from django.utils import timezone

from runs.models.runs import ZERO, Run
from runsite.accounts.models import USD_FIELD_OPTIONS, User, Wallet


class LedgerEntry(models.Model):
    """Money given to a wallet, or what one attempt took from it. Each attempt has an entry in two wallets."""

    class Kind(models.TextChoices):
        LIMIT = "limit", "Limit set"
        TOP_UP = "top_up", "Top-up"
        ALLOWANCE = "allowance", "Allowance set"
        RENEWAL = "renewal", "Month's allowance"
        ATTEMPT = "attempt"

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="entries")
    kind = models.CharField(max_length=10, choices=Kind)
    amount_usd = models.DecimalField("amount ($)", **USD_FIELD_OPTIONS, null=True)
    assumed_usd = models.DecimalField(
        "of which assumed ($)", **USD_FIELD_OPTIONS, default=ZERO, help_text="For calls without cost data."
    )
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="ledger", db_index=False)
    attempt = models.SmallIntegerField(null=True)
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "ledger"
        constraints = [models.UniqueConstraint(fields=["run", "attempt", "wallet"], name="attempt_paid_once")]

    def __str__(self) -> str:
        return f"{self.get_kind_display()} in {self.wallet}"
