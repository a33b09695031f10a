import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="event",
            name="stage",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="runs.stage",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="reused",
            field=models.IntegerField(default=0, help_text="The steps up to this one are copies, and cost nothing."),
        ),
        migrations.AddField(
            model_name="run",
            name="source",
            field=models.ForeignKey(
                help_text="What it copies.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="runs.run",
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="mode",
            field=models.CharField(
                choices=[("agent", "Agent Mode"), ("chat", "Chat turn"), ("copy", "Copy for Ask why")], max_length=10
            ),
        ),
        migrations.CreateModel(
            name="StartKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=255)),
                ("digest", models.CharField(max_length=64)),
                (
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runs.run"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("user", "key"), name="start_key_per_user")],
            },
        ),
    ]
