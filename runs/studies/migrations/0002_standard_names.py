from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("studies", "0001_studies")]

    operations = [
        migrations.RenameField("execution", "by", "user"),
    ]
