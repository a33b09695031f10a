import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import runs.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0005_studies"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Study",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="study",
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("rows", models.IntegerField(default=0)),
                ("counted", models.IntegerField(default=0)),
                ("best", models.IntegerField(help_text="The number of the best counted row.", null=True)),
                ("best_value", models.FloatField(null=True)),
                ("inputs", runs.fields.OrderedJSONField(default=list)),
                (
                    "outputs",
                    runs.fields.OrderedJSONField(
                        default=dict, help_text="For each, how many rows have 1. Null if it is not 0/1."
                    ),
                ),
                ("namespaces", runs.fields.OrderedJSONField(default=dict, help_text="How many rows each has.")),
                (
                    "funnel",
                    runs.fields.OrderedJSONField(
                        default=list, help_text="How many rows passed each stage, and all before it."
                    ),
                ),
                (
                    "root",
                    models.OneToOneField(
                        help_text="It is erased with its stages.",
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runs.stage",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "studies",
            },
        ),
        migrations.CreateModel(
            name="Hypothesis",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.IntegerField()),
                ("statement", models.TextField()),
                ("criterion", models.TextField(help_text="What would falsify it.")),
                ("prediction", models.TextField()),
                (
                    "study",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="hypotheses",
                        to="studies.study",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "hypotheses",
            },
        ),
        migrations.CreateModel(
            name="Execution",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(help_text="Of the notebook that it was given.", max_length=64)),
                ("rows", models.IntegerField()),
                ("verdicts", models.IntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[("running", "Running"), ("passed", "Passed"), ("failed", "Failed")],
                        default="running",
                        max_length=10,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("log", models.TextField(blank=True)),
                ("notebook", models.TextField(blank=True, help_text="With the outputs that it gave this time.")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "gate",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="execution",
                        to="runs.stage",
                    ),
                ),
                (
                    "run",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="execution", to="runs.run"
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="executions", to="studies.study"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Evaluation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.IntegerField()),
                ("step", models.IntegerField(help_text="The `evaluate` call that made it.")),
                ("namespace", models.CharField(max_length=64)),
                ("inputs", runs.fields.OrderedJSONField()),
                ("outputs", runs.fields.OrderedJSONField()),
                ("notes", models.TextField(blank=True)),
                ("error", models.TextField(blank=True)),
                ("value", models.FloatField(help_text="Of the objective, if it is finite.", null=True)),
                ("counts", models.BooleanField()),
                ("digest", models.BigIntegerField(help_text="Of its inputs.")),
                ("duplicate_of", models.IntegerField(null=True)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seconds", models.FloatField(help_text="The run's running time by then.")),
                (
                    "stage",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="evaluations", to="runs.stage"
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="evaluations",
                        to="studies.study",
                    ),
                ),
            ],
            options={
                "verbose_name": "store row",
            },
        ),
        migrations.CreateModel(
            name="Verdict",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "key",
                    models.CharField(help_text="Names the call that made it, so that it is made once.", max_length=100),
                ),
                (
                    "verdict",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("supported", "Supported"),
                            ("falsified", "Falsified"),
                            ("inconclusive", "Inconclusive"),
                        ],
                        max_length=12,
                    ),
                ),
                ("belief", models.FloatField()),
                ("evidence", models.TextField(blank=True)),
                (
                    "delegations",
                    models.JSONField(default=list, help_text="The names of those that the evidence cites."),
                ),
                ("retracts", models.BooleanField(default=False)),
                (
                    "claimed",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("open", "Open"),
                            ("supported", "Supported"),
                            ("falsified", "Falsified"),
                            ("inconclusive", "Inconclusive"),
                        ],
                        max_length=12,
                    ),
                ),
                ("claimed_belief", models.FloatField(null=True)),
                (
                    "ruling",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("upheld", "Upheld"),
                            ("weakened", "Weakened"),
                            ("rejected", "Rejected"),
                            ("none", "Not validated"),
                        ],
                        max_length=10,
                    ),
                ),
                ("note", models.TextField(blank=True, help_text="The validator's.")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "hypothesis",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="history", to="studies.hypothesis"
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddConstraint(
            model_name="hypothesis",
            constraint=models.UniqueConstraint(fields=("study", "number"), name="hypothesis_number_per_study"),
        ),
        migrations.AddIndex(
            model_name="evaluation",
            index=models.Index(fields=["study", "digest"], name="rows_by_inputs"),
        ),
        migrations.AddConstraint(
            model_name="evaluation",
            constraint=models.UniqueConstraint(fields=("study", "number"), name="row_number_per_study"),
        ),
        migrations.AddConstraint(
            model_name="verdict",
            constraint=models.UniqueConstraint(fields=("hypothesis", "key"), name="verdict_made_once"),
        ),
        migrations.AddConstraint(
            model_name="verdict",
            constraint=models.CheckConstraint(
                condition=models.Q(("belief__range", (0, 1))), name="belief_is_a_probability"
            ),
        ),
    ]
