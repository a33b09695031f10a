import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0001_initial"),
        ("chat", "0002_initial"),
        ("runs", "0002_terminal"),
    ]

    operations = [
        migrations.AddField(
            model_name="conversation",
            name="copy",
            field=models.ForeignKey(
                help_text="Whom it asks why.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="runs.stage",
            ),
        ),
        migrations.AddField(
            model_name="conversation",
            name="draft",
            field=models.ForeignKey(
                help_text="What it is trying out.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="agents.revision",
            ),
        ),
        migrations.AddField(
            model_name="conversation",
            name="feeds_attempt",
            field=models.SmallIntegerField(help_text="Its turns go to this attempt of the copied run.", null=True),
        ),
    ]
