import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import runs.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0002_own_code"),
        ("chat", "0003_terminal"),
        ("runs", "0003_own_code"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="conversation",
            name="edited_state",
            field=runs.fields.OrderedJSONField(
                help_text="For the next turn, instead of what the last one left.", null=True
            ),
        ),
        migrations.AddField(
            model_name="conversation",
            name="layout",
            field=models.IntegerField(default=0, help_text="Rises when pages must draw it all again."),
        ),
        migrations.AddField(
            model_name="conversation",
            name="shared",
            field=models.BooleanField(default=False, help_text="Its project can read it."),
        ),
        migrations.CreateModel(
            name="Evaluation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("model", models.CharField(blank=True, max_length=64)),
                (
                    "scorer",
                    models.CharField(
                        choices=[
                            ("contains", "Contains the expected text"),
                            ("exact", "Is exactly the expected text"),
                            ("judge", "Judged by a model"),
                        ],
                        max_length=10,
                    ),
                ),
                ("judge", models.CharField(blank=True, help_text="The model that judges.", max_length=64)),
                ("stopped", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "revision",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agents.revision"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Outcome",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=100)),
                ("input", models.TextField()),
                ("expected", models.TextField()),
                ("passed", models.BooleanField(null=True)),
                ("why", models.TextField(blank=True)),
                (
                    "passed_before",
                    models.BooleanField(help_text="In the last evaluation that had this case and scorer.", null=True),
                ),
                (
                    "evaluation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="outcomes", to="chat.evaluation"
                    ),
                ),
                (
                    "judge_run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.run"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.run"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Case",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=100)),
                ("input", models.TextField()),
                ("expected", models.TextField()),
                ("tags", models.JSONField(default=list)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cases",
                        to="agents.agent",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "key"), name="case_key_per_agent")],
            },
        ),
    ]
