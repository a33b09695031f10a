from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("evals", "0001_initial")]

    operations = [
        migrations.RenameField("evaluation", "on_own_model", "uses_agent_model"),
        migrations.RenameField("outcome", "why", "reason"),
    ]
