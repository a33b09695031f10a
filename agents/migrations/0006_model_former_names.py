from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0005_draft_editor_id"),
    ]

    operations = [
        migrations.AddField(
            model_name="model",
            name="former_names",
            field=models.JSONField(default=list, editable=False, help_text="Runs and revisions may still use them."),
        ),
    ]
