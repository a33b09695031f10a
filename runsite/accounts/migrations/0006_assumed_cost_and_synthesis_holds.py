from decimal import Decimal

from django.db import migrations, models

BACKFILL = """
UPDATE accounts_wallet SET
    period_ends_on = renews_on, period_base_usd = least(limit_usd - topped_up_usd - allowance_usd, spent_usd)
WHERE allowance_usd IS NOT NULL;
"""


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_speed"),
    ]

    operations = [
        migrations.AddField(
            model_name="wallet",
            name="assumed_usd",
            field=models.DecimalField(
                decimal_places=10,
                default=Decimal("0"),
                help_text="The part of `spent_usd` for calls without cost data.",
                max_digits=22,
                verbose_name="assumed ($)",
            ),
        ),
        migrations.AddField(
            model_name="wallet",
            name="period_base_usd",
            field=models.DecimalField(
                decimal_places=10,
                default=Decimal("0"),
                help_text="The part of `spent_usd` that this month's allowance did not pay for.",
                max_digits=22,
            ),
        ),
        migrations.AddField(
            model_name="wallet",
            name="period_ends_on",
            field=models.DateField(help_text="The last `renews_on`. It is kept if the allowance is not.", null=True),
        ),
        migrations.AddField(
            model_name="wallet",
            name="synthesis_held_usd",
            field=models.DecimalField(
                decimal_places=10,
                default=Decimal("0"),
                help_text="The part of `held_usd` for the final answers of active runs.",
                max_digits=22,
            ),
        ),
        migrations.RunSQL(BACKFILL, migrations.RunSQL.noop),
    ]
