import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import agents.models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0002_own_code"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Launcher",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(max_length=64, unique=True)),
                (
                    "command",
                    models.TextField(
                        help_text="Split like a shell's line, but run without one. {run} and {queue} are filled in. It must lead to: runsite worker --run {run}",
                        validators=[agents.models.check_command],
                    ),
                ),
                (
                    "job_pattern",
                    models.CharField(
                        default="\\d+",
                        help_text="A regular expression. Its last match in the output, or that match's first group, is the job id.",
                        max_length=200,
                        validators=[agents.models.check_pattern],
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="revision",
            name="message",
            field=models.TextField(blank=True, help_text="Why its author made it."),
        ),
        migrations.CreateModel(
            name="FileDraft",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.CharField(max_length=255)),
                ("text", models.TextField(blank=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="file_drafts",
                        to="agents.agent",
                    ),
                ),
                (
                    "base",
                    models.ForeignKey(
                        help_text="What was edited.",
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="agents.revision",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "user", "path"), name="one_draft_of_a_file")],
            },
        ),
    ]
