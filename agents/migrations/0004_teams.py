from django.db import migrations, models

import agents.models


class Migration(migrations.Migration):
    dependencies = [
        ("agents", "0003_studies"),
    ]

    operations = [
        migrations.AlterField(
            model_name="launcher",
            name="job_pattern",
            field=models.CharField(
                default="(?im)(?:^|job\\D{0,12})(\\d+)",
                help_text="A regular expression. Its first match in the output, or that match's first group, is the job id.",
                max_length=200,
                validators=[agents.models.check_pattern],
            ),
        ),
    ]
