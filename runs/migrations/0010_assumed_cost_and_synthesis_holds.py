from decimal import Decimal

from django.db import migrations, models

BACKFILL = """
UPDATE agent_steps SET assumed_usd = reserved_usd
WHERE cost_usd IS NULL AND reserved_usd IS NOT NULL AND status != 'running';

UPDATE accounts_wallet wallet SET assumed_usd = total.amount FROM (
    SELECT unnest(ARRAY[owner_wallet_id, project_wallet_id]) AS wallet_id, sum(assumed_usd) AS amount
    FROM runs_run WHERE assumed_usd > 0 GROUP BY 1
) total WHERE wallet.id = total.wallet_id;

UPDATE runs_usage usage SET assumed_usd = total.amount FROM (
    SELECT run_id, (started_at AT TIME ZONE 'UTC')::date AS day, name, sum(assumed_usd) AS amount
    FROM agent_steps WHERE assumed_usd > 0 GROUP BY 1, 2, 3
) total WHERE (usage.run_id, usage.day, usage.model) = (total.run_id, total.day, total.name);

-- A deleted run has no steps, so its total goes to its first row with an unpriced call.
UPDATE runs_usage usage SET assumed_usd = run.assumed_usd FROM runs_run run
WHERE run.mode = 'deleted' AND run.assumed_usd > 0
    AND usage.id = (SELECT min(id) FROM runs_usage WHERE run_id = run.id AND unpriced_calls > 0);

-- The audit log records the deletion of a run only if the project could see it.
UPDATE runs_usage usage SET visible_to_project = true FROM runs_run run
WHERE run.id = usage.run_id AND (
    run.mode IN ('agent', 'eval')
    OR run.ref IN (SELECT target FROM accounts_auditentry WHERE action = 'deleted the run')
);
"""


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0006_assumed_cost_and_synthesis_holds"),
        ("runs", "0009_form_requests"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="synthesis_held_usd",
            field=models.DecimalField(
                decimal_places=10,
                default=Decimal("0"),
                help_text="Part of `held_usd` in both of its wallets.",
                max_digits=22,
                verbose_name="held for its synthesis ($)",
            ),
        ),
        migrations.AddField(
            model_name="step",
            name="assumed_usd",
            field=models.DecimalField(
                decimal_places=10,
                help_text="Charged if the cost is unknown.",
                max_digits=22,
                null=True,
                verbose_name="assumed ($)",
            ),
        ),
        migrations.AddField(
            model_name="usage",
            name="assumed_usd",
            field=models.DecimalField(decimal_places=10, default=0, max_digits=22),
        ),
        migrations.AddField(
            model_name="usage",
            name="visible_to_project",
            field=models.BooleanField(default=False, help_text="From the run's mode, which deletion erases."),
        ),
        migrations.AlterField(
            model_name="run",
            name="assumed_usd",
            field=models.DecimalField(
                decimal_places=10,
                default=Decimal("0"),
                help_text="Charged for calls without cost data.",
                max_digits=22,
                verbose_name="assumed ($)",
            ),
        ),
        migrations.RunSQL(BACKFILL, migrations.RunSQL.noop),
    ]
