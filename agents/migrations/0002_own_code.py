import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="McpServer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("encrypted_key", models.TextField(blank=True, editable=False)),
                ("name", models.CharField(max_length=24, unique=True)),
                ("command", models.TextField(blank=True)),
                ("url", models.TextField(blank=True)),
                (
                    "confirm",
                    models.BooleanField(
                        default=True, help_text="Tools that are not marked read-only ask for approval."
                    ),
                ),
                (
                    "tools",
                    models.JSONField(default=list, editable=False, help_text="As they were when it was last saved."),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="agent",
            name="hosts",
            field=models.JSONField(default=list, help_text="The `host:port` pairs that its sandbox may reach."),
        ),
        migrations.AddField(
            model_name="model",
            name="takes",
            field=models.CharField(
                blank=True,
                choices=[("text", "Only text"), ("images", "Text and images"), ("pdfs", "Text, images and PDFs")],
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="revision",
            name="local",
            field=models.JSONField(help_text="The `folder` and `python` of code that the operator named.", null=True),
        ),
        migrations.AddField(
            model_name="revision",
            name="lock",
            field=models.TextField(blank=True, help_text="Its requirements, pinned with their hashes."),
        ),
        migrations.AddField(
            model_name="revision",
            name="trusted",
            field=models.BooleanField(default=False, help_text="Its code runs outside the sandbox."),
        ),
        migrations.CreateModel(
            name="Memory",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=100)),
                ("text", models.TextField()),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "agent",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="agents.agent"),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memories",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("user", "agent", "key"), name="memory_key_per_user")],
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("encrypted_key", models.TextField(blank=True, editable=False)),
                ("name", models.CharField(max_length=100)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="secrets",
                        to="agents.agent",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "name"), name="secret_name_per_agent")],
            },
        ),
    ]
