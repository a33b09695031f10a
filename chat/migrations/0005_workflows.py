from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("chat", "0004_own_code"),
    ]

    operations = [
        migrations.AddField(
            model_name="evaluation",
            name="on_own_model",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="evaluation",
            name="tag",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.AlterField(
            model_name="outcome",
            name="passed_before",
            field=models.BooleanField(help_text="In any earlier evaluation with this case and scorer.", null=True),
        ),
    ]
