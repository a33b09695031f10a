from decimal import Decimal

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_terminal"),
    ]

    operations = [
        migrations.AddField(
            model_name="auditentry",
            name="project",
            field=models.ForeignKey(
                help_text="Whose admins can read this entry.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                to="accounts.project",
            ),
        ),
        migrations.AddField(
            model_name="project",
            name="most_runs",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="Further runs stay queued. Empty means as many as the workers have room for.",
                null=True,
                verbose_name="runs at once",
            ),
        ),
        migrations.AddField(
            model_name="project",
            name="tool_rules",
            field=models.JSONField(default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="user",
            name="emails_ends",
            field=models.BooleanField(default=False, help_text="Email them when a run of theirs ends."),
        ),
        migrations.AddField(
            model_name="user",
            name="emails_needs",
            field=models.BooleanField(default=True, help_text="Email them when a run needs them."),
        ),
        migrations.AddField(
            model_name="user",
            name="most_runs",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="Further runs stay queued. Empty means as many as the workers have room for.",
                null=True,
                verbose_name="runs at once",
            ),
        ),
        migrations.AddField(
            model_name="wallet",
            name="allowance_usd",
            field=models.DecimalField(
                decimal_places=10, max_digits=22, null=True, verbose_name="monthly allowance ($)"
            ),
        ),
        migrations.AddField(
            model_name="wallet",
            name="renews_on",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="wallet",
            name="topped_up_usd",
            field=models.DecimalField(
                decimal_places=10,
                default=Decimal("0"),
                help_text="Outlasts the month, if it is unspent.",
                max_digits=22,
            ),
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("role", models.PositiveSmallIntegerField(choices=[(1, "Viewer"), (2, "Member"), (3, "Admin")])),
                ("note", models.CharField(blank=True, help_text="Whom it is for.", max_length=100)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="invitations", to="accounts.project"
                    ),
                ),
            ],
        ),
    ]
