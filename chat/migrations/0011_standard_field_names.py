from django.db import migrations, models

from runs.fields import OrderedJSONField


class Migration(migrations.Migration):
    dependencies = [("chat", "0010_move_eval_models")]

    operations = [
        migrations.RenameField("conversation", "layout", "render_version"),
        migrations.RenameField("conversation", "feeds_attempt", "target_attempt"),
        # Renaming the constraint in place avoids rebuilding its index.
        migrations.RunSQL(
            "ALTER TABLE chat_message RENAME CONSTRAINT said_once TO message_role_per_attempt",
            "ALTER TABLE chat_message RENAME CONSTRAINT message_role_per_attempt TO said_once",
            state_operations=[
                migrations.RemoveConstraint("message", "said_once"),
                migrations.AddConstraint(
                    "message",
                    models.UniqueConstraint(
                        fields=("conversation", "run", "attempt", "role"), name="message_role_per_attempt"
                    ),
                ),
            ],
        ),
        migrations.AlterField(
            "conversation",
            "render_version",
            models.IntegerField(default=0, help_text="Incremented when open pages must render it again."),
        ),
        migrations.AlterField(
            "conversation",
            "target_attempt",
            models.SmallIntegerField(
                null=True, help_text="The attempt of the copied run that receives its turns as notes."
            ),
        ),
        migrations.AlterField(
            "conversation",
            "shared",
            models.BooleanField(default=False, help_text="Whether the project's members can read it."),
        ),
        migrations.AlterField(
            "conversation",
            "edited_state",
            OrderedJSONField(null=True, help_text="Overrides the session state of the next turn."),
        ),
        migrations.AlterField(
            "conversation",
            "draft",
            models.ForeignKey(
                "agents.revision",
                models.PROTECT,
                null=True,
                related_name="+",
                help_text="The draft revision that its turns run.",
            ),
        ),
        migrations.AlterField(
            "conversation",
            "copy",
            models.ForeignKey(
                "runs.stage",
                models.PROTECT,
                null=True,
                related_name="+",
                help_text="The copied stage of an Ask why conversation.",
            ),
        ),
        migrations.AlterField(
            "message",
            "is_reason",
            models.BooleanField(default=False, help_text="`text` is the run's `reason`, because it has no answer."),
        ),
    ]
