from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0004_teams"),
    ]

    operations = [
        migrations.AddField(
            model_name="filedraft",
            name="editor_id",
            field=models.CharField(blank=True, help_text="Identifies the open page that saved it last.", max_length=32),
        ),
    ]
