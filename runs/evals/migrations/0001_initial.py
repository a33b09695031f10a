from django.conf import settings
from django.db import migrations, models
from django.utils import timezone


def build_primary_key() -> models.BigAutoField:
    return models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


class Migration(migrations.Migration):
    """Declare the models whose tables the chat app created and renamed."""

    initial = True
    dependencies = [("chat", "0010_move_eval_models")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    "Case",
                    [
                        ("id", build_primary_key()),
                        (
                            "agent",
                            models.ForeignKey("agents.agent", models.CASCADE, related_name="cases", db_index=False),
                        ),
                        ("key", models.CharField(max_length=100)),
                        ("input", models.TextField()),
                        ("expected", models.TextField()),
                        ("tags", models.JSONField(default=list)),
                    ],
                    options={
                        "constraints": [models.UniqueConstraint(fields=("agent", "key"), name="case_key_per_agent")]
                    },
                ),
                migrations.CreateModel(
                    "Evaluation",
                    [
                        ("id", build_primary_key()),
                        ("revision", models.ForeignKey("agents.revision", models.PROTECT, related_name="+")),
                        ("model", models.CharField(blank=True, max_length=64)),
                        ("on_own_model", models.BooleanField(default=True)),
                        ("tag", models.CharField(blank=True, max_length=100)),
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
                        (
                            "judge",
                            models.CharField(
                                blank=True, help_text="The name of the model that grades the answers.", max_length=64
                            ),
                        ),
                        ("user", models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")),
                        ("stopped", models.BooleanField(default=False)),
                        ("created_at", models.DateTimeField(default=timezone.now)),
                        ("ended_at", models.DateTimeField(null=True)),
                    ],
                ),
                migrations.CreateModel(
                    "Outcome",
                    [
                        ("id", build_primary_key()),
                        ("evaluation", models.ForeignKey("evals.evaluation", models.CASCADE, related_name="outcomes")),
                        ("key", models.CharField(max_length=100)),
                        ("input", models.TextField()),
                        ("expected", models.TextField()),
                        ("run", models.ForeignKey("runs.run", models.PROTECT, null=True, related_name="+")),
                        ("judge_run", models.ForeignKey("runs.run", models.PROTECT, null=True, related_name="+")),
                        ("passed", models.BooleanField(null=True)),
                        (
                            "errored",
                            models.BooleanField(
                                default=False, help_text="It finished with no result, so `passed` is null."
                            ),
                        ),
                        ("why", models.TextField(blank=True)),
                        (
                            "passed_before",
                            models.BooleanField(
                                help_text="In any earlier evaluation with this case and scorer.", null=True
                            ),
                        ),
                    ],
                ),
            ],
        ),
    ]
