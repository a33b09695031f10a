from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("chat", "0008_outcome_errored")]

    operations = [
        migrations.RenameField("evaluation", "by", "user"),
    ]
