from django.db import migrations, models

import runs.fields


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0002_terminal"),
    ]

    operations = [
        migrations.AddField(
            model_name="ask",
            name="schema",
            field=runs.fields.OrderedJSONField(help_text="Of the arguments, if the tool is not built in.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="kind",
            field=models.CharField(default="loop", max_length=10),
        ),
        migrations.AddField(
            model_name="run",
            name="shared",
            field=models.BooleanField(default=False, help_text="Its conversation is open to the project, to read."),
        ),
        migrations.AddField(
            model_name="stage",
            name="data",
            field=runs.fields.OrderedJSONField(
                help_text="The session's state at its end. `input` has that at its start.", null=True
            ),
        ),
        migrations.AddField(
            model_name="stage",
            name="trace",
            field=models.TextField(blank=True, help_text="Its code's traceback and last output."),
        ),
        migrations.AddField(
            model_name="step",
            name="emoji",
            field=models.CharField(help_text="For a tool that is not built in.", max_length=16, null=True),
        ),
        migrations.AlterField(
            model_name="run",
            name="mode",
            field=models.CharField(
                choices=[
                    ("agent", "Agent Mode"),
                    ("chat", "Chat turn"),
                    ("eval", "Eval case"),
                    ("copy", "Copy for Ask why"),
                    ("deleted", "Deleted with its chat"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="stage",
            name="path",
            field=models.CharField(blank=True, max_length=700),
        ),
    ]
