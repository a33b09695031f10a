import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0004_workflows"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("attempt", models.SmallIntegerField()),
                ("output", models.TextField(blank=True)),
                ("job_id", models.CharField(blank=True, max_length=100)),
                ("exit_code", models.IntegerField(null=True)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="note",
            name="note_has_one_author",
        ),
        migrations.AddField(
            model_name="run",
            name="launcher",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="run",
            name="queue",
            field=models.CharField(default="runs", max_length=64),
        ),
        migrations.AddField(
            model_name="run",
            name="verdict",
            field=models.CharField(
                blank=True, help_text="Of a finished study: `gated` or `unapproved`.", max_length=12
            ),
        ),
        migrations.AddField(
            model_name="stage",
            name="queued_at",
            field=models.DateTimeField(help_text="When it began to wait for a slot, if it needs one.", null=True),
        ),
        migrations.AddField(
            model_name="worker",
            name="queues",
            field=models.JSONField(default=list, help_text="Those from which it takes any run."),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=models.CheckConstraint(
                condition=models.Q(("by", None), ("sender", None), _connector="OR"), name="note_has_one_author"
            ),
        ),
        migrations.AddField(
            model_name="submission",
            name="run",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="submissions", to="runs.run"
            ),
        ),
        migrations.AddConstraint(
            model_name="submission",
            constraint=models.UniqueConstraint(fields=("run", "attempt"), name="attempt_submitted_once"),
        ),
    ]
