from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("chat", "0005_workflows"),
    ]

    operations = [
        migrations.AlterField(
            model_name="attachment",
            name="digest",
            field=models.CharField(db_index=True, max_length=64),
        ),
    ]
