import django.contrib.postgres.indexes
import django.contrib.postgres.search
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_teams"),
        ("agents", "0004_teams"),
        ("runs", "0005_studies"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Bookmark",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="bookmark",
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("seq", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tries", models.SmallIntegerField(default=0)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now, null=True)),
                ("error", models.CharField(blank=True, help_text="Of the last try.", max_length=300)),
            ],
        ),
        migrations.CreateModel(
            name="Doubt",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("since", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(choices=[("needs", "Needs"), ("ended", "Ended")], max_length=5)),
                ("status", models.CharField(help_text="How the run ended, or the kind of ask.", max_length=12)),
                ("text", models.TextField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("posted", models.BooleanField(default=False, help_text="It has its deliveries.")),
            ],
        ),
        migrations.CreateModel(
            name="SearchEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "part",
                    models.CharField(
                        choices=[
                            ("goal", "Goal"),
                            ("answer", "Answer"),
                            ("note", "Note"),
                            ("report", "Report"),
                            ("step", "Step"),
                            ("reply", "Reply"),
                        ],
                        max_length=6,
                    ),
                ),
                ("number", models.BigIntegerField()),
                ("tool", models.CharField(blank=True, max_length=200)),
                ("words", django.contrib.postgres.search.SearchVectorField()),
            ],
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField(db_index=True)),
                ("model", models.CharField(blank=True, max_length=200)),
                ("calls", models.IntegerField(default=0)),
                ("failed_calls", models.IntegerField(default=0)),
                ("unpriced_calls", models.IntegerField(default=0)),
                ("cost_usd", models.DecimalField(decimal_places=10, default=0, max_digits=22)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("seconds", models.FloatField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("host", models.CharField(max_length=300)),
                ("encrypted_url", models.TextField()),
                ("encrypted_secret", models.TextField()),
                ("format", models.CharField(choices=[("json", "JSON"), ("slack", "Slack")], max_length=5)),
                ("kinds", models.JSONField()),
            ],
        ),
        migrations.AddField(
            model_name="ask",
            name="editors",
            field=models.JSONField(default=list, help_text="The ids of those whose edit waits for a second person."),
        ),
        migrations.AddField(
            model_name="run",
            name="catalogued",
            field=models.BooleanField(default=False, help_text="It has ended, and search and usage have all of it."),
        ),
        migrations.AlterField(
            model_name="artifact",
            name="digest",
            field=models.CharField(db_index=True, max_length=64),
        ),
        migrations.AlterField(
            model_name="ledgerentry",
            name="by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AlterField(
            model_name="ledgerentry",
            name="kind",
            field=models.CharField(
                choices=[
                    ("limit", "Limit set"),
                    ("top_up", "Top-up"),
                    ("allowance", "Allowance set"),
                    ("renewal", "Month's allowance"),
                    ("attempt", "Attempt"),
                ],
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("catalogued", False)), fields=["id"], name="runs_to_catalogue"),
        ),
        migrations.AddField(
            model_name="notice",
            name="run",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="notices", to="runs.run"),
        ),
        migrations.AddField(
            model_name="notice",
            name="user",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="notices",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="notice",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="runs.notice"
            ),
        ),
        migrations.AddField(
            model_name="searchentry",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="search_entries",
                to="runs.run",
            ),
        ),
        migrations.AddField(
            model_name="usage",
            name="run",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="usage", to="runs.run"),
        ),
        migrations.AddField(
            model_name="webhook",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="webhooks", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="webhook",
            field=models.ForeignKey(
                help_text="Else by email.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="deliveries",
                to="runs.webhook",
            ),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(fields=["user", "-id"], name="notices_by_user"),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(condition=models.Q(("posted", False)), fields=["id"], name="notices_to_post"),
        ),
        migrations.AddIndex(
            model_name="searchentry",
            index=django.contrib.postgres.indexes.GinIndex(fields=["words"], name="search_words"),
        ),
        migrations.AddConstraint(
            model_name="searchentry",
            constraint=models.UniqueConstraint(fields=("run", "part", "number"), name="text_indexed_once"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="deliveries_due"),
        ),
    ]
