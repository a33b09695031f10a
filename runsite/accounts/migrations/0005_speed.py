import django.db.models.lookups
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_throttle"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="wallet",
            name="wallet_has_one_owner",
        ),
        migrations.AddConstraint(
            model_name="wallet",
            constraint=models.CheckConstraint(
                condition=django.db.models.lookups.Exact(
                    django.db.models.lookups.IsNull(models.F("user"), True),
                    django.db.models.lookups.IsNull(models.F("project"), False),
                ),
                name="wallet_has_one_owner",
            ),
        ),
    ]
