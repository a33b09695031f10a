import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0008_speed"),
    ]

    operations = [
        migrations.CreateModel(
            name="FormRequest",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("encrypted_response", models.BinaryField(help_text="Null while the view is running.", null=True)),
            ],
        ),
    ]
