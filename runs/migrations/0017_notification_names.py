from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0016_help_texts")]

    operations = [
        migrations.RemoveIndex("notification", "notices_to_post"),
        migrations.RenameField("notification", "posted", "has_deliveries"),
        migrations.RenameField("delivery", "notice", "notification"),
        migrations.RenameField("delivery", "tries", "attempt_count"),
        migrations.AddIndex(
            "notification",
            models.Index(condition=models.Q(("has_deliveries", False)), fields=["id"], name="notifications_to_deliver"),
        ),
    ]
