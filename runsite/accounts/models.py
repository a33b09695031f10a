"""Users, projects, memberships, credentials, wallets and the audit log."""

from decimal import Decimal
from typing import Any

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models.lookups import Exact, IsNull
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.urls import reverse

USD_FIELD_OPTIONS: dict[str, Any] = {"max_digits": 22, "decimal_places": 10}
DEFAULT_RULE_KEY = "*"  # In `Project.tool_rules`, the rule for tools that are not listed.
MAX_CONCURRENT_RUNS_HELP = "Further runs stay queued. Empty means as many as the workers have room for."


class User(AbstractUser):
    """A user account. A superuser is a server admin."""

    max_concurrent_runs = models.PositiveIntegerField(
        "runs at once", null=True, blank=True, help_text=MAX_CONCURRENT_RUNS_HELP
    )
    email_on_interrupt = models.BooleanField(default=True, help_text="Email them when a run needs them.")
    email_on_run_end = models.BooleanField(default=False, help_text="Email them when a run of theirs ends.")


class ToolRule(models.TextChoices):
    """The minimum restriction that a project applies to a tool's calls."""

    ON = "on", "Allowed"
    APPROVE = "approve", "Needs approval"
    SECOND = "second", "Needs a second person"
    OFF = "off", "Off"

    @classmethod
    def get_for_tool(cls, rules: dict[str, str], tool: str) -> str:
        return rules.get(tool) or rules.get(DEFAULT_RULE_KEY, cls.ON)


class Project(models.Model):
    name = models.SlugField(unique=True)
    max_concurrent_runs = models.PositiveIntegerField(
        "runs at once", null=True, blank=True, help_text=MAX_CONCURRENT_RUNS_HELP
    )
    tool_rules = models.JSONField(default=dict, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("project", args=[self.name])


class Role(models.IntegerChoices):
    """Each role includes the permissions of the lower ones."""

    VIEWER = 1
    MEMBER = 2
    ADMIN = 3


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.PositiveSmallIntegerField(choices=Role, default=Role.MEMBER)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_role_per_project")]

    def __str__(self) -> str:
        return f"{self.user} as {self.get_role_display().lower()} in {self.project}"


class Invitation(models.Model):
    """A single-use link that adds a user to a project, and creates their account if they have none."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="invitations")
    role = models.PositiveSmallIntegerField(choices=Role)
    note = models.CharField(max_length=100, blank=True, help_text="Whom it is for.")
    inviter = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.note or 'someone'} as {self.get_role_display().lower()} in {self.project}"


class Token(models.Model):
    """An API token. Only its hash is stored."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class LoginLink(models.Model):
    user = models.ForeignKey(User, models.CASCADE)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"


class Wallet(models.Model):
    """The budget of one user or one project. Every model call reserves its cost in one wallet of each kind."""

    user = models.OneToOneField(User, models.CASCADE, null=True, blank=True)
    project = models.OneToOneField(Project, models.CASCADE, null=True, blank=True)
    limit_usd = models.DecimalField(
        "limit ($)",
        **USD_FIELD_OPTIONS,
        null=True,
        blank=True,
        help_text="The most this wallet may ever spend, what it has spent included. Empty means no limit.",
    )
    spent_usd = models.DecimalField("spent ($)", **USD_FIELD_OPTIONS, default=Decimal(0))
    assumed_usd = models.DecimalField(
        "assumed ($)",
        **USD_FIELD_OPTIONS,
        default=Decimal(0),
        help_text="The part of `spent_usd` for calls without cost data.",
    )
    held_usd = models.DecimalField("held ($)", **USD_FIELD_OPTIONS, default=Decimal(0))
    synthesis_held_usd = models.DecimalField(
        **USD_FIELD_OPTIONS,
        default=Decimal(0),
        help_text="The part of `held_usd` for the final answers of active runs.",
    )
    allowance_usd = models.DecimalField("monthly allowance ($)", **USD_FIELD_OPTIONS, null=True)
    renews_on = models.DateField(null=True)
    topped_up_usd = models.DecimalField(
        **USD_FIELD_OPTIONS, default=Decimal(0), help_text="Outlasts the month, if it is unspent."
    )
    period_ends_on = models.DateField(null=True, help_text="The last `renews_on`. It is kept if the allowance is not.")
    period_base_usd = models.DecimalField(
        **USD_FIELD_OPTIONS,
        default=Decimal(0),
        help_text="The part of `spent_usd` that this month's allowance did not pay for.",
    )

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Exact(IsNull(models.F("user"), True), IsNull(models.F("project"), False)),
                name="wallet_has_one_owner",
            ),
            models.CheckConstraint(condition=models.Q(held_usd__gte=0), name="wallet_holds_no_debt"),
            models.CheckConstraint(
                condition=models.Q(limit_usd__gte=0),
                name="wallet_limit_not_negative",
                violation_error_message="A limit cannot be negative.",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.user}'s wallet" if self.user_id else f"the wallet of project {self.project}"

    @property
    def available_usd(self) -> Decimal | None:
        return None if self.limit_usd is None else max(self.limit_usd - self.spent_usd - self.held_usd, Decimal(0))


class AuditEntry(models.Model):
    """Records a change to access, a model, a secret or a wallet, or a read of another user's private data."""

    user = models.ForeignKey(User, models.PROTECT)
    project = models.ForeignKey(Project, models.PROTECT, null=True, help_text="Whose admins can read this entry.")
    action = models.CharField(max_length=60)
    target = models.CharField(max_length=300)
    at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.user} {self.action} {self.target}"


@receiver(post_save, sender=User)
@receiver(post_save, sender=Project)
def create_wallet(instance: User | Project, created: bool, raw: bool, **kwargs: Any) -> None:
    if created and not raw:
        owner_field = "user" if isinstance(instance, User) else "project"
        Wallet.objects.create(**{owner_field: instance})
