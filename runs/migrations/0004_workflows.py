import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0002_own_code"),
        ("runs", "0003_own_code"),
    ]

    operations = [
        migrations.CreateModel(
            name="Score",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="score",
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("value", models.FloatField()),
            ],
        ),
        migrations.AddField(
            model_name="stage",
            name="fingerprint",
            field=models.CharField(blank=True, help_text="Of all that can change a node's result.", max_length=64),
        ),
        migrations.AlterField(
            model_name="artifact",
            name="origin",
            field=models.CharField(
                choices=[
                    ("upload", "Attached to the goal"),
                    ("context", "From earlier in the conversation"),
                    ("made", "Made by the run"),
                    ("result", "A tool's large result"),
                    ("dataset", "A node's large value"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="ask",
            name="kind",
            field=models.CharField(
                choices=[("approval", "Approval"), ("question", "Question"), ("event", "Event"), ("timer", "Timer")],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="ask",
            name="text",
            field=models.TextField(
                blank=True, help_text="The question, the event's name, or why the call needs approval."
            ),
        ),
        migrations.AddIndex(
            model_name="stage",
            index=models.Index(
                condition=models.Q(("fingerprint", ""), _negated=True), fields=["fingerprint"], name="reusable_nodes"
            ),
        ),
        migrations.AddField(
            model_name="score",
            name="audit",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="runs.run"
            ),
        ),
    ]
