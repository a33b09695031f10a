from django.db import migrations


class Migration(migrations.Migration):
    """So that the content of files that are already deleted is collected too."""

    dependencies = [("runs", "0006_teams")]
    operations = [migrations.RunSQL("INSERT INTO runs_doubt SELECT DISTINCT digest, now() FROM runs_chunk", "")]
