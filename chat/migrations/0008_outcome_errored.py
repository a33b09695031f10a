from django.db import migrations, models

# Errors used to be recorded as failures, and only `why` tells them apart.
BACKFILL = """
UPDATE chat_outcome SET passed = NULL, errored = true WHERE NOT passed AND (
    run_id IS NULL
    OR why ~ '^(It could not be judged|The judge ended|The run ended (stopped|cancelled|interrupted))'
    OR why ~ '^[^ ]+ gave no verdict'
    OR (why LIKE 'The run ended failed%' AND run_id IN (SELECT id FROM runs_run WHERE kind = 'loop'))
);
"""


class Migration(migrations.Migration):
    dependencies = [
        ("chat", "0007_history_references"),
    ]

    operations = [
        migrations.AddField(
            model_name="outcome",
            name="errored",
            field=models.BooleanField(default=False, help_text="It finished with no result, so `passed` is null."),
        ),
        migrations.RunSQL(BACKFILL, migrations.RunSQL.noop),
    ]
